// `selector` and `metadataOnly` on real servers, and in a replay. test/timing/filters.test.ts has the cases.
import { join } from "node:path";
import { expect, it } from "vitest";
import { eventsOf } from "../support/events.js";
import { admin, ConfigMap, functionFile, sluice, system, tempDir, Widget } from "../support/index.js";

const FUNCTION = `
export default defineFunction({
  name: "echo",
  for: Widget,
  selector: "tier=gold",
  watches: [{ kind: ConfigMap, selector: "app=db" }],
  async reconcile(_, ctx) {
    const texts = await Promise.all(["input", "outside"].map((name) => ctx.get(ConfigMap, { name })));
    return { status: { text: texts.map((one) => one?.data.text).join() } };
  },
});`;

it("keeps what no function wants out of the account, and a replay matches the runs that read it", async () => {
  const sys = await system();
  const events = await eventsOf(sys.nats.url);
  const put = (name: string, text: string, labels = {}) =>
    admin.apply({ ...ConfigMap, metadata: { name, namespace: sys.ns, labels }, data: { text } });
  await Promise.all([put("outside", "unsent"), sys.widget("other")]);
  const file = functionFile(FUNCTION);
  const { worker } = await sys.start(file);
  const out = join(tempDir(), "capture.jsonl");
  const recorder = sluice(["record", "--out", out], { NATS_URL: sys.nats.url });
  await recorder.waitForOutput(/recording to/);

  async function causes(change: Promise<any>, text: string) {
    await change;
    const status = async () => (await admin.get({ ...Widget, namespace: sys.ns, name: "a" })).status?.text;
    await expect.poll(status, { timeout: 60_000 }).toBe(text);
    await sys.drained();
  }
  await causes(sys.widget("a", {}, { labels: { tier: "gold" } }), ",unsent");
  await causes(put("input", "entered", { app: "db" }), "entered,unsent");
  await causes(put("input", "left"), "left,unsent");
  await sys.widget("a", {}, { labels: {} });
  await expect.poll(() => events.published.filter(({ left }) => left), { timeout: 60_000 }).toHaveLength(2);
  await sys.drained();
  await worker.stop();
  await recorder.stop("SIGINT");
  expect(new Set(events.published.map(({ object }) => object.metadata.name))).toEqual(
    new Set(["a", "input"]),
  );
  expect(events.buried()).toEqual([]);

  const replay = sluice(["replay", out, file]);
  expect((await replay.exited).code).toBe(0);
  expect(replay.stdout).toMatch(/([1-9]) of \1 recorded runs matched/);
  expect(replay.stdout).toContain('"left,unsent"');
  expect(replay.stdout).not.toContain("deleted");
});
