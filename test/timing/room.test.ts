// Room in an account: no function or kind can take it all, and an account that is full anyway heals by itself.
import { expect, it } from "vitest";
import { readExplanation } from "../../shared/inspect/explain.js";
import { readStatus } from "../../shared/inspect/status.js";
import { ConfigMap, ECHO, HOME, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const MIB = 2 ** 20;
const HEALTHY = { ...ECHO, owns: [] as object[], reconcile: ({ spec: { text } }) => ({ status: { text } }) };
/** Counts the ConfigMaps that name its Widget in their data, which metadata alone does not tell. */
const COUNTER = {
  name: "counter",
  for: Widget,
  watches: [{ kind: ConfigMap, map: ({ data }) => (data?.for ? [{ name: data.for }] : []) }],
  async reconcile({ metadata: { name } }, ctx) {
    const count = (await ctx.list(ConfigMap)).filter(({ data }) => data.for === name).length;
    return { status: { count } };
  },
};

const configMap = (sys, name, bytes, data = {}) =>
  sys.apply({
    ...ConfigMap,
    metadata: { name, namespace: HOME },
    data: { ...data, filler: "x".repeat(bytes) },
  });

async function isServed(sys, text, withinMs = 2 * SECOND, namespace = HOME) {
  await sys.widget("healthy", { text }, { namespace });
  await sys.until(() => expect(sys.find(Widget, "healthy", namespace).status.text).toBe(text), withinMs);
}

it.each([
  { count: 240, bytes: 100_000, limit: 24 * MIB },
  { count: 1200, bytes: 10, limit: MIB / 2 },
])(
  "goes on while $count objects of $bytes bytes come and go unread, and the absent function misses no deletion",
  onVirtualTime(async (sys, { count, bytes, limit }) => {
    sys.account().limit = limit;
    const forwarder = sys.forwarder();
    sys.worker(HEALTHY);
    const absent = sys.worker(COUNTER);
    const [first, last] = await Promise.all(
      ["first", "last"].map((name) => configMap(sys, name, 5000, { for: name })),
    );
    for (const name of ["first", "last"]) await sys.widget(name, { text: "" });
    const counts = () => ["first", "last"].map((name) => sys.find(Widget, name).status?.count);
    await sys.until(() => expect(counts()).toEqual([1, 1]));
    await sys.pass(5 * SECOND);
    await sys.stop(absent);

    await sys.delete(first);
    for (let index = 0; index < count; index++) {
      const object = await configMap(sys, `passing-${index}`, bytes);
      await sys.pass(25);
      await sys.delete(object);
      if (index % 100 === 0) await isServed(sys, `${index}`);
    }
    await sys.delete(last);
    await sys.pass(10 * SECOND);
    expect(sys.account().bytes).toBeLessThan(limit / 3);
    expect(sys.subjects("work.>").length + sys.subjects("timers.>").length).toBeLessThan(5);
    expect(forwarder.logsMatching(/^active$/)).toHaveLength(1);

    sys.worker(COUNTER);
    await sys.until(() => expect(counts()).toEqual([0, 0]));
    await sys.until(() => expect(sys.subjects("events.*.core.ConfigMap.*")).toEqual([]));
  }),
);

it(
  "warns as live objects fill the account, and goes on with their metadata",
  onVirtualTime(async (sys) => {
    sys.account().limit = 4 * MIB;
    const forwarder = sys.forwarder();
    sys.worker([HEALTHY, COUNTER]);
    await isServed(sys, "before");
    await sys.widget("counted", { text: "" });
    for (let index = 0; index < 60; index++)
      await configMap(sys, `big-${index}`, 100_000, { for: "counted" });
    await sys.until(() => sys.find(Widget, "counted").status?.count === 60);
    await isServed(sys, "after");

    await sys.until(() => forwarder.logsMatching(/^the NATS account is 8\d% full/).length === 1, 4 * SECOND);
    expect((await readStatus(sys.bus())).warnings).toEqual([
      expect.stringMatching(/8\d% full, with 3.\d of 4.0 MiB/),
    ]);
    expect(forwarder.logsMatching(/^active$/)).toHaveLength(1);
  }),
);

it.each(["a running forwarder", "a new forwarder"])(
  "says that an account is full, serves other teams, and is healed by %s once objects go",
  onVirtualTime(async (sys, healer) => {
    await Promise.all([sys.bind("a", HOME), sys.bind("b", "other")]);
    sys.account("a").limit = MIB / 4;
    const forwarder = sys.forwarder({ teams: ["a", "b"] });
    sys.worker([HEALTHY, COUNTER], { team: "a" });
    sys.worker(HEALTHY, { team: "b" });
    await isServed(sys, "before");
    const counted = await configMap(sys, "counted", 10, { for: "healthy" });
    await sys.until(() => sys.find(Widget, "healthy").status.count === 1);

    const objects = await Promise.all(
      Array.from({ length: 300 }, (_, n) => configMap(sys, `live-${n}`, 1000)),
    );
    await sys.pass(10 * SECOND);
    const words = expect.stringMatching(/is full: .* resource limits exceeded for account/);
    for (let look = 0; look < 6; look++) {
      const status = await readStatus(sys.bus("a"));
      expect(status.warnings).toEqual([words]);
      expect(JSON.stringify(status)).not.toContain("synced");
      await isServed(sys, `${look}`, 2 * SECOND, "other");
      await sys.pass(MINUTE / 10);
    }
    const asked = { kind: "widget", namespace: HOME, name: "healthy" };
    expect((await readExplanation(sys.bus("a"), asked)).warnings).toEqual([words]);

    if (healer === "a new forwarder") forwarder.kill();
    for (const object of [counted, ...objects]) await sys.delete(object);
    if (healer === "a new forwarder") sys.forwarder({ teams: ["a", "b"] });
    await isServed(sys, "after", 15 * SECOND);
    await sys.until(() => sys.find(Widget, "healthy").status.count === 0, 10 * SECOND);
    expect((await readStatus(sys.bus("a"))).warnings).toEqual([]);
  }),
);

it(
  "heals an account that is full of work, which cannot drain with no room for leases",
  onVirtualTime(async (sys) => {
    const account = sys.account();
    sys.forwarder();
    const worker = sys.worker(HEALTHY);
    await isServed(sys, "before");
    await sys.stop(worker);
    for (let index = 0; index < 200; index++) {
      const work = { v: 1, key: { namespace: HOME, name: `k${index}` }, trigger: { why: "resync" } };
      account.publish(`work.echo_all.bulk.${HOME}.k${index}.resync`, JSON.stringify(work));
    }
    account.limit = account.bytes;
    sys.worker(HEALTHY);
    await isServed(sys, "after", 15 * SECOND);
  }),
);
