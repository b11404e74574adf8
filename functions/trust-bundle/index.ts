// A Bundle gathers certificates, and keeps a ConfigMap of them in every namespace that its selector matches.
// It never polls: a change to anything that it has read or listed wakes it.
import { ApiError, childName, defineFunction } from "kube-sluice";
import { Bundle } from "./kind.js";
import { ConfigMap, COPY_OF, gather, Secret } from "./sources.js";

const Namespace = { apiVersion: "v1", kind: "Namespace" } as const;

export default defineFunction({
  name: "trust-bundle",
  for: Bundle,
  owns: [ConfigMap],
  watches: [{ kind: Namespace }, { kind: ConfigMap }, { kind: Secret }],
  rights: [{ kind: ConfigMap, verbs: ["delete"] }],

  async reconcile({ metadata: { name, uid }, spec }, ctx) {
    const failing = (reason: string) => (error: Error) => {
      ctx.condition({ type: "Ready", status: false, reason, message: error.message });
      throw error;
    };
    // With a bad source, the copies stay as they are: a bundle that lacks a CA would break its clients.
    const certificates = await gather(ctx, spec.sources).catch(failing("BadSource"));
    const selected = await ctx
      .list(Namespace, { selector: spec.namespaceSelector, cached: true })
      .catch(failing("CannotSelect"));
    const wanted = new Set(
      selected.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name)),
    );

    const labels = { [COPY_OF]: childName(name) };
    const data = { [spec.key]: certificates.join("") };
    const taken: string[] = [];
    async function copyTo(namespace: string): Promise<void> {
      try {
        await ctx.apply(
          { ...ConfigMap, metadata: { name, namespace, labels }, data },
          { existing: "refuse" },
        );
      } catch (error) {
        const isTaken = error instanceof ApiError && error.reason === "AlreadyExists";
        // Having read the other ConfigMap, the Bundle wakes when it goes.
        if (!isTaken || !(await ctx.get(ConfigMap, { name, namespace }))) throw error;
        taken.push(namespace);
      }
    }
    const applied = await Promise.allSettled([...wanted].map(copyTo));

    // `prune` would wait for a run in which no namespace refuses its copy.
    const copies = await ctx.list(ConfigMap, { namespace: "*", selector: labels, cached: true });
    const unwanted = copies.filter(
      ({ metadata }) =>
        metadata.name === name &&
        metadata.ownerReferences?.some((owner) => owner.uid === uid) &&
        !wanted.has(metadata.namespace!),
    );
    const deleted = await Promise.allSettled(unwanted.map((copy) => ctx.delete(copy)));

    const refused = [...applied, ...deleted].find((result) => result.status === "rejected");
    if (refused) failing("CopyRefused")(refused.reason as Error);
    const [first] = taken.sort();
    ctx.condition({
      type: "Ready",
      status: !first,
      reason: first ? "NameTaken" : "Copied",
      message: first && `the ConfigMap ${first}/${name} is not this Bundle's`,
    });
    return { status: { certificates: certificates.length, copies: wanted.size - taken.length } };
  },
});
