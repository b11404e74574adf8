// The main function of the samples. Each field of a Site's spec makes Sluice store one more thing.
import { defineFunction, TerminalError } from "kube-sluice";
import { ConfigMap, Site } from "./kinds.mjs";

export default defineFunction({
  name: "site",
  version: "1",
  for: Site,
  owns: [ConfigMap],
  watches: [{ kind: ConfigMap }],
  prune: true,

  async reconcile({ metadata: { name }, spec }, ctx) {
    const { text, pages = [], mirrorIn, reads, ringAt, refuse, conditionsOnly } = spec;
    if (refuse) {
      ctx.condition({ type: "Ready", status: false, reason: "Refused" });
      throw new TerminalError("the spec asks to be refused");
    }
    for (const page of pages) {
      const metadata = { name: `${name}-${page}` };
      await ctx.apply({ ...ConfigMap, metadata, data: { page, text } });
    }
    if (mirrorIn) {
      const metadata = { name: `${name}-mirror`, namespace: mirrorIn };
      await ctx.apply({ ...ConfigMap, metadata, data: { text } }, { owner: "soft" });
    }
    ctx.event({ reason: "Published", message: `${pages.length} pages` });
    ctx.condition({ type: "Ready", status: true, reason: "Published", message: text });
    // Without a status, the release writes the conditions by a merge patch, and not by an apply.
    if (conditionsOnly) return;

    const read = reads && (await ctx.get(ConfigMap, { name: reads }))?.data.text;
    const status = { text, pages: pages.length, read };
    if (!ringAt) return { status };
    const wait = Date.parse(ringAt) - ctx.now().getTime();
    return wait > 0 ? { status, requeueAfter: wait } : { status: { ...status, rang: true } };
  },

  async finalize({ metadata: { name } }, ctx) {
    await ctx.apply({ ...ConfigMap, metadata: { name: `${name}-farewell` } }, { owner: "none" });
  },
});
