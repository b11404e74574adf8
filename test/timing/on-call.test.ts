// Pauses, retries, and what a primary's owner is told of its failures.
import { describe, expect, it } from "vitest";
import { TerminalError } from "../../shared/api/errors.js";
import { refOf } from "../../shared/api/objects.js";
import { KeyCensus } from "../../shared/inspect/census.js";
import { readExplanation } from "../../shared/inspect/explain.js";
import { readStatus } from "../../shared/inspect/status.js";
import {
  ConfigMap,
  ECHO,
  HOME,
  MINUTE,
  onVirtualTime,
  SECOND,
  Secret,
  type VirtualSystem,
  Widget,
} from "../support/virtual.js";

const PAUSED = "kube-sluice.dev/paused";

const send = async (sys: VirtualSystem, verb: string, body: unknown = {}, fn = "echo") =>
  JSON.parse(
    (await sys
      .bus()
      .ask(`sluice.${verb}.${fn}`, typeof body === "string" ? body : JSON.stringify(body), MINUTE))!,
  );
const statusOf = async (sys: VirtualSystem) => (await readStatus(sys.bus())).functions[0]!;
const obstacles = async (sys: VirtualSystem, name: string) =>
  (await readExplanation(sys.bus(), { kind: "widget", namespace: HOME, name })).functions[0]!.key!.obstacles;
const annotate = (sys: VirtualSystem, name: string, value: string | null) =>
  sys.cluster.patch(
    { ...Widget, namespace: HOME, name },
    { metadata: { annotations: { [PAUSED]: value } } },
    { manager: "kubectl" },
  );
const eventsOf = (sys: VirtualSystem) =>
  sys.cluster
    .objects({ apiVersion: "v1", kind: "Event" })
    .map(({ type, reason, message, count }: any) => ({ type, reason, message, count }));
const conditionOf = (sys: VirtualSystem, name: string) =>
  sys.find(Widget, name).status?.conditions?.find(({ type }) => type === "Reconciled");

/** Has a child for each of `spec.parts`, in another namespace if the part's name starts with "soft". */
const PARTS = {
  ...ECHO,
  prune: true,
  async reconcile({ metadata, spec }, ctx) {
    for (const part of spec.parts) {
      const [name, isSoft] = [`${metadata.name}-${part}`, part.startsWith("soft")];
      const child = {
        ...ConfigMap,
        metadata: { name, ...(isSoft && { namespace: "away" }) },
        data: { part },
      };
      await ctx.apply(child, { owner: isSoft ? "soft" : "controller" });
    }
  },
};
const childrenOf = (sys: VirtualSystem) =>
  sys.cluster
    .objects(ConfigMap)
    .map(({ metadata }) => metadata.name)
    .sort();

/** ECHO, with an outside system that a test can break. */
function breakable(sys: VirtualSystem, options = {}) {
  const outside = { error: undefined as Error | undefined };
  sys.forwarder();
  const worker = sys.worker({
    ...ECHO,
    ...options,
    reconcile: (widget, ctx) =>
      outside.error && !widget.spec.healthy ? Promise.reject(outside.error) : ECHO.reconcile(widget, ctx),
  });
  return Object.assign(outside, { worker });
}

describe("a failure", () => {
  it(
    "is a counted Event and a condition once it lasts 5 s, and its end is too",
    onVirtualTime(async (sys) => {
      const outside = breakable(sys, { condition: "Reconciled" });
      await sys.widget("a", { text: "one" });
      await sys.until(() => conditionOf(sys, "a")?.status === "True");

      outside.error = new Error("the database is down");
      await sys.widget("a", { text: "brief" });
      await sys.pass(SECOND);
      outside.error = undefined;
      await sys.until(() => sys.find(Widget, "a").status.text === "brief");
      expect([eventsOf(sys), conditionOf(sys, "a").status]).toEqual([[], "True"]);

      outside.error = new Error("the database is down");
      await sys.widget("a", { text: "lasting" });
      await sys.pass(5500);
      const failed = { type: "Warning", reason: "RunFailed", message: "the database is down" };
      expect(eventsOf(sys)).toMatchObject([failed]);
      const condition = conditionOf(sys, "a");
      expect(condition).toMatchObject({ status: "False", reason: "RunFailed", message: failed.message });
      const { resourceVersion } = sys.find(Widget, "a").metadata;
      await sys.pass(40 * SECOND);
      expect(eventsOf(sys)).toHaveLength(1);
      expect(eventsOf(sys)[0]!.count).toBeGreaterThan(2);
      expect(sys.find(Widget, "a")).toMatchObject({
        metadata: { resourceVersion },
        status: { text: "brief" },
      });

      outside.error = undefined;
      expect(await send(sys, "retry", { failing: true })).toMatchObject({ keys: 1 });
      await sys.until(() => conditionOf(sys, "a").status === "True" && eventsOf(sys).length === 2, SECOND);
      expect(eventsOf(sys)).toContainEqual({
        type: "Normal",
        reason: "Recovered",
        message: "its runs succeed again",
        count: 1,
      });
      const writes = () =>
        outside.worker.requests.filter(({ verb }) => /apply|patch|create/.test(verb)).length;
      const before = writes();
      await send(sys, "retry");
      await sys.pass(SECOND);
      expect(writes()).toBe(before);
    }),
  );

  it(
    "is told at once if its next attempt is far off or never comes, and past the function's own Events",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      sys.worker({
        ...ECHO,
        backoff: { first: "1m", max: "1h" },
        condition: "Reconciled",
        reconcile({ metadata: { name } }, ctx) {
          for (let id = 0; id < 30; id++) ctx.event({ type: "Warning", reason: `Noise${id}`, message: "" });
          throw name === "slow" ? new Error("later") : new TerminalError("never");
        },
      });
      await Promise.all([sys.widget("slow"), sys.widget("terminal")]);
      await sys.until(() => sys.runs().length === 2);
      expect(
        eventsOf(sys)
          .flatMap(({ reason }) => (/Noise/.test(reason) ? [] : reason))
          .sort(),
      ).toEqual(["RunFailed", "TerminalError"]);
      expect(["slow", "terminal"].map((name) => conditionOf(sys, name).reason)).toEqual([
        "RunFailed",
        "TerminalError",
      ]);
    }),
  );

  it.each([[undefined], [[]]])(
    "is never blamed on the spec that mends it, with %j for returned conditions",
    onVirtualTime(async (sys, conditions) => {
      sys.forwarder();
      sys.worker({
        ...ECHO,
        condition: "Reconciled",
        reconcile({ spec }) {
          if (!spec.text) throw new TerminalError("no text");
          return { status: { text: spec.text, conditions } };
        },
      });
      const stored = new Set<string>();
      sys.cluster.onWrite = ({ after }: any) => {
        if (after.kind !== "Widget" || !after.status) return;
        const { status, observedGeneration } = after.status.conditions[0];
        stored.add(`${status} ${observedGeneration}`);
      };
      for (const text of ["", "mended"]) {
        await sys.widget("a", { text });
        await sys.pass(3 * SECOND);
      }
      expect([...stored]).toEqual(["False 1", "True 2"]);
    }),
  );

  it(
    "in pruning, or in adding the finalizer, is told too, and the condition does not flap",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      const worker = sys.worker({ ...PARTS, condition: "Reconciled", finalize() {} });
      await sys.widget("a", { parts: ["x"] });
      await sys.until(() => conditionOf(sys, "a")?.status === "True");
      worker.intercept = ({ verb, target }) => {
        if (verb === "delete" || (verb === "patch" && target.name === "b"))
          throw new Error("a webhook is down");
      };
      await Promise.all([sys.widget("a", { parts: [] }), sys.widget("b", { parts: [] })]);
      await sys.pass(12 * SECOND);
      const { resourceVersion } = sys.find(Widget, "a").metadata;
      await sys.pass(MINUTE);
      expect([conditionOf(sys, "a").status, sys.find(Widget, "a").metadata.resourceVersion]).toEqual([
        "False",
        resourceVersion,
      ]);
      expect(eventsOf(sys).map(({ reason }) => reason)).toEqual(["RunFailed", "RunFailed"]);
    }),
  );

  it.each(["read", "applied", "an effect's"])(
    "quotes no secret value that was %s",
    onVirtualTime(async (sys, how) => {
      const password = "correct/horse";
      await sys.apply({
        ...Secret,
        metadata: { name: "login", namespace: HOME },
        data: { password: btoa(password) },
      });
      sys.forwarder();
      sys.worker({
        ...ECHO,
        condition: "Reconciled",
        async reconcile({ spec }, ctx) {
          if (how === "read") await ctx.get(Secret, { name: "login" });
          else if (how === "applied")
            await ctx.apply({ ...Secret, metadata: { name: "own" }, stringData: { password } });
          else await ctx.effect("mint", () => ({ password }), { secret: true });
          throw new (spec.isTerminal ? TerminalError : Error)(
            `postgres://app:${spec.isTerminal ? encodeURIComponent(password) : password}@db refused`,
          );
        },
      });
      await sys.widget("a");
      await sys.pass(10 * SECOND);
      await sys.widget("a", { isTerminal: true });
      await sys.pass(SECOND);
      expect(eventsOf(sys).map(({ message }) => message)).toEqual(
        Array(2).fill("postgres://app:***@db refused"),
      );
      expect(JSON.stringify([sys.find(Widget, "a"), sys.published])).not.toContain(password);
    }),
  );

  it(
    "that ends its worker is told once for each crash, and only a forced retry ends its wait",
    onVirtualTime(async (sys) => {
      let isPoison = true;
      let calls = 0;
      function start() {
        const reconcile = () => (calls++, isPoison ? worker.watchdog.exit(`${HOME}/a`) : undefined);
        const worker = sys.worker({ ...ECHO, condition: "Reconciled", reconcile }, { hasWatchdog: true });
        void worker.ended.then(() => sys.pass(SECOND)).then(start);
      }
      sys.forwarder();
      start();
      await sys.widget("a");
      await sys.until(() => eventsOf(sys)[0]?.count === 2, MINUTE);
      await sys.pass(SECOND);
      expect(eventsOf(sys)).toMatchObject([
        { type: "Warning", reason: "CrashBackOff", message: expect.stringContaining("ended its worker") },
      ]);
      expect(conditionOf(sys, "a")).toMatchObject({ status: "False", reason: "CrashBackOff" });

      await send(sys, "retry", { namespace: HOME, name: "a" });
      await sys.pass(SECOND);
      expect(calls).toBe(2);
      // The message of a retry that crashes is delivered again, and must not count a second time.
      await send(sys, "retry", { failing: true });
      await sys.pass(12 * SECOND);
      expect(calls).toBe(3);
      isPoison = false;
      await send(sys, "retry", { namespace: HOME, name: "a", force: true });
      await sys.until(() => conditionOf(sys, "a").status === "True" && eventsOf(sys).length === 2, SECOND);
    }),
  );
});

describe("the annotation", () => {
  it.each(["true", "True", "yes"])(
    "%s holds runs, pruning and finalize, and its removal catches up",
    onVirtualTime(async (sys, value) => {
      sys.forwarder();
      sys.worker({ ...PARTS, finalize() {} });
      for (const name of ["a", "b"]) await sys.widget(name, { parts: ["kept", "dropped"] });
      await sys.until(() => sys.runs().length === 2);
      for (const name of ["a", "b"]) await annotate(sys, name, value);
      await sys.widget("a", { parts: ["kept", "new"] });
      await sys.delete(sys.find(ConfigMap, "a-kept"));
      await sys.delete(sys.find(Widget, "b"));
      await sys.pass(SECOND);
      expect(await send(sys, "retry")).toMatchObject({ keys: 0, stillPaused: 2 });
      await sys.pass(15 * SECOND);
      expect([sys.runs().length, childrenOf(sys)]).toEqual([2, ["a-dropped", "b-dropped", "b-kept"]]);
      await send(sys, "pause");
      expect(await send(sys, "resume")).toMatchObject({ keys: 0, stillPaused: 2 });
      expect(await statusOf(sys)).toMatchObject({ backlog: 0, paused: { count: 2 }, runsPerSecond: 0 });
      expect(await obstacles(sys, "a")).toEqual([
        { code: "paused", message: expect.stringContaining(PAUSED) },
      ]);

      await annotate(sys, "a", "false");
      await annotate(sys, "b", null);
      await sys.pass(SECOND);
      expect([sys.find(Widget, "b"), childrenOf(sys).filter((name) => name[0] === "a")]).toEqual([
        undefined,
        ["a-kept", "a-new"],
      ]);
      expect((await statusOf(sys)).paused.count).toBe(0);
    }),
  );
});

describe("guarantee 14: sluice pause", () => {
  it(
    "holds every replica and a new one, builds no backlog, and resume catches up with changes, deletions and timers",
    onVirtualTime(async (sys) => {
      const forwarder = sys.forwarder();
      const again = {
        ...PARTS,
        reconcile: async (widget, ctx) => (
          await PARTS.reconcile(widget, ctx),
          { requeueAfter: widget.spec.again }
        ),
      };
      [1, 2].forEach(() => sys.worker(again));
      for (const name of ["changed", "deleted"]) await sys.widget(name, { parts: ["x", "soft"] });
      await sys.widget("ticks", { parts: [], again: "3s" });
      await sys.pass(5 * SECOND);
      expect(await send(sys, "pause", { by: "ada" })).toEqual({
        v: 1,
        keys: 3,
        stillPaused: 0,
        changed: true,
        warnings: [],
      });
      expect(forwarder.logsMatching("carried out pause")).toMatchObject([{ function: "echo", by: "ada" }]);
      const runs = sys.runs().length;
      sys.worker(again);
      await sys.widget("changed", { parts: ["y"] });
      await sys.widget("new", { parts: ["x"] });
      await sys.delete(sys.find(Widget, "deleted"));
      await sys.pass(20 * SECOND);
      expect([sys.runs().length, childrenOf(sys)]).toEqual([
        runs,
        ["changed-soft", "changed-x", "deleted-soft", "deleted-x"],
      ]);
      expect(await statusOf(sys)).toMatchObject({
        backlog: 0,
        replicas: 3,
        pauses: [{ namespace: "*", by: "ada" }],
      });
      expect((await obstacles(sys, "new"))[0]!.message).toMatch(
        /^ada paused the function at .* `sluice resume echo`$/,
      );
      expect((await send(sys, "resume", { namespace: HOME })).error).toMatch(/only be resumed as a whole/);

      const ticks = sys.runs("ticks").length;
      await Promise.all([send(sys, "resume"), sys.pass(4 * SECOND)]);
      // No garbage collector runs here.
      expect(childrenOf(sys)).toEqual(["changed-y", "deleted-x", "new-x"]);
      expect(sys.runs("ticks")).toHaveLength(ticks + 2);
    }),
  );

  it(
    "with a namespace leaves the others alone, also when it ends, and stops keys that were waiting for a slot",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      const worker = sys.worker(
        { ...ECHO, reconcile: () => worker.clock.sleep(500), runsPerSecond: 1 },
        { concurrency: 2 },
      );
      await sys.widget("other", {}, { namespace: "other" });
      await sys.until(() => sys.runs().length === 1);
      for (let id = 0; id < 10; id++) await sys.widget(`key${id}`);
      await sys.pass(2 * SECOND);
      await send(sys, "pause", { namespace: HOME });
      await sys.pass(2500);
      const runs = sys.runs().length;
      await sys.widget("other", { text: "new" }, { namespace: "other" });
      await sys.pass(20 * SECOND);
      expect([sys.runs().length, sys.runs("other").length, runs < 8]).toEqual([runs + 1, 2, true]);
      await send(sys, "resume", { namespace: HOME });
      await sys.pass(20 * SECOND);
      expect([new Set(sys.runs().map(({ object }) => object)).size, sys.runs("other").length]).toEqual([
        11, 2,
      ]);
    }),
  );

  it(
    "outlasts a wiped store while a worker runs, and otherwise ends with it",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      const worker = sys.worker(ECHO);
      await sys.widget("a", { text: "one" });
      await sys.pass(3 * SECOND);
      await send(sys, "pause");
      await sys.widget("a", { text: "two" });
      sys.account().wipe();
      await sys.pass(20 * SECOND);
      expect([sys.find(Widget, "a").status.text, (await statusOf(sys)).pauses.length]).toEqual(["one", 1]);
      await sys.stop(worker);
      sys.account().wipe();
      sys.worker(ECHO);
      await sys.until(() => sys.find(Widget, "a").status.text === "two");
    }),
  );

  it(
    "can come before the first worker, and warns of a worker that knows no pause",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      await sys.widget("a", { text: "one" });
      await sys.pass(SECOND);
      expect(await send(sys, "pause")).toMatchObject({ invalid: true });
      expect(await send(sys, "pause", { force: true })).toMatchObject({ changed: true });
      sys.worker(ECHO);
      await sys.pass(10 * SECOND);
      expect([sys.runs(), (await statusOf(sys)).paused.count]).toEqual([[], 1]);

      const answer = send(sys, "resume");
      await sys.pass(SECOND);
      sys.account().publish(sys.subjects("leases.workers.>")[0]!, '{"v":1}');
      expect(await answer).toMatchObject({ keys: 1, warnings: [expect.stringContaining("an older Sluice")] });
      expect(sys.find(Widget, "a").status.text).toBe("one");
    }),
  );

  it(
    "calls for a worker at its end, if the function was scaled to zero",
    onVirtualTime(async (sys) => {
      sys.forwarder();
      const worker = sys.worker(ECHO, { idleExitMs: 10 * SECOND });
      await sys.pass(SECOND);
      await send(sys, "pause");
      await sys.widget("a", { text: "one" });
      await sys.until(() => !worker.running);
      await sys.pass(10 * SECOND);
      expect((await statusOf(sys)).backlog).toBe(0);
      await send(sys, "resume");
      await sys.until(async () => (await statusOf(sys)).backlog > 0, 5 * SECOND);
      sys.worker(ECHO);
      await sys.until(() => sys.find(Widget, "a").status?.text === "one");
    }),
  );
});

it(
  "retry takes the keys that it names, and refuses what it cannot be sure of",
  onVirtualTime(async (sys) => {
    const outside = breakable(sys);
    outside.error = new TerminalError("no");
    await Promise.all([
      sys.widget("bad"),
      sys.widget("good", { healthy: true }),
      sys.widget("far", {}, { namespace: "other" }),
    ]);
    await sys.pass(3 * SECOND);
    async function retried(request) {
      const before = sys.runs().length;
      const { keys } = await send(sys, "retry", request);
      await sys.pass(SECOND);
      expect(sys.runs()).toHaveLength(before + keys);
      return sys
        .runs()
        .slice(before)
        .map(({ object }) => object)
        .sort();
    }
    expect(await retried({ failing: true })).toEqual(["home/bad", "other/far"]);
    expect(await retried({ failing: true, namespace: "other" })).toEqual(["other/far"]);
    expect(await retried({ failing: true, namespace: HOME, name: "good" })).toEqual([]);
    expect(await retried({})).toHaveLength(3);
    expect(await retried({ namespace: HOME, name: "good", by: "billing" })).toEqual(["home/good"]);
    expect(sys.runs().at(-1).why).toBe("billing asked for a retry");

    for (const [body, error, fn] of [
      [{ nmae: "good" }, /has no option "nmae"/],
      ["", /must be JSON/],
      [{ v: 2 }, /v must be 1/],
      [{ namespace: ">" }, /must be a namespace name/],
      [{ namespace: HOME, name: "*" }, /sees no Widget/],
      [{ by: "x".repeat(5000) }, /4096 characters/],
      [{}, /no function "other"; there are echo/, "other"],
    ] as const)
      expect(await send(sys, "retry", body, fn)).toEqual({
        v: 1,
        error: expect.stringMatching(error),
        invalid: true,
      });
    const flood = await Promise.all(Array.from({ length: 20 }, () => send(sys, "retry")));
    expect(flood.filter(({ error }) => /too many/.test(error))).toHaveLength(18);
  }),
);

it(
  "status has rates, revisions and the oldest wait, and a census that is kept follows mended and deleted keys",
  onVirtualTime(async (sys) => {
    const outside = breakable(sys, { backoff: { first: "1s", max: "1s" } });
    outside.error = new Error("down");
    await Promise.all([
      sys.widget("mended"),
      sys.widget("deleted"),
      sys.widget("ticks", { healthy: true, again: "1s" }),
    ]);
    await sys.pass(20 * SECOND);
    const census = new KeyCensus(sys.bus());
    const read = async () => (await readStatus(sys.bus(), census)).functions[0]!;
    const status = await read();
    expect(status).toMatchObject({ failing: { count: 2 }, replicas: 1, revisions: [{ replicas: 1 }] });
    expect([Math.round(status.runsPerSecond), Math.round(status.errorsPerSecond)]).toEqual([3, 2]);

    await sys.widget("mended", { healthy: true });
    await sys.cluster.delete(refOf(sys.find(Widget, "deleted")), {});
    await sys.pass(2 * SECOND);
    expect((await read()).failing.count).toBe(0);
    await sys.stop(outside.worker);
    await sys.pass(30 * SECOND);
    await sys.widget("late");
    await sys.pass(10 * SECOND);
    expect(await read()).toMatchObject({
      replicas: 0,
      backlog: 2,
      oldest: "home/ticks",
      oldestWaitSeconds: expect.closeTo(39.5, -0.5),
    });
  }),
);
