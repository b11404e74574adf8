// How soon grants come and go, and how much a team can make the forwarder ask.
import { expect, it } from "vitest";
import { KindMissingError, NotAuthorizedError } from "../../shared/api/errors.js";
import { scopeId } from "../../shared/protocol/subscription.js";
import { ConfigMap, ECHO, HOME, HOUR, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const namespacesIn = (sys, team) => [
  ...new Set(sys.subjects("events.>", team).map((subject) => subject.split(".")[1])),
];
const echoed = (sys, namespace, text, withinMs = 2 * SECOND) =>
  sys.until(() => expect(sys.find(ConfigMap, "w", namespace).data).toEqual({ text }), withinMs);

it(
  "grants are reviewed locally and by polling when the forwarder has only Roles",
  onVirtualTime(async (sys) => {
    const revoke = await sys.bind("team", "a");
    for (const namespace of ["a", "b"]) await sys.widget("w", { text: namespace }, { namespace });
    const forwarder = sys.forwarder({ teams: ["team"], scope: { namespaces: ["a", "b"] } });
    forwarder.intercept = ({ kind, verb }) => {
      if (verb !== "resource" && /Role|^SubjectAccessReview/.test(kind))
        throw new NotAuthorizedError("forbidden");
    };
    sys.worker(ECHO, { team: "team" });
    await echoed(sys, "a", "a");
    await sys.pass(MINUTE);
    expect(forwarder.logsMatching("not all of RBAC may be watched")).toHaveLength(1);
    expect(namespacesIn(sys, "team")).toEqual(["a"]);

    await Promise.all([sys.bind("team", "b"), revoke()]);
    await Promise.all([
      echoed(sys, "b", "b", 22 * SECOND),
      sys.until(() => expect(namespacesIn(sys, "team")).toEqual(["b"]), 22 * SECOND),
    ]);
  }),
);

it(
  "grants lost while the forwarder was down bring the team nothing new",
  onVirtualTime(async (sys) => {
    const revoke = await sys.bind("team", HOME);
    const forwarder = sys.forwarder({ teams: ["team"] });
    sys.worker(ECHO, { team: "team" });
    await sys.widget("w", { text: "old" });
    await echoed(sys, HOME, "old");
    await sys.stop(forwarder);

    await revoke();
    await sys.widget("new");
    const before = sys.events().length;
    sys.forwarder({ teams: ["team"] });
    await sys.until(() => expect(namespacesIn(sys, "team")).toEqual([]), 5 * SECOND);
    await sys.pass(MINUTE);
    expect(sys.events()).toHaveLength(before);
  }),
);

it(
  "grants go to the first team that claims a function, kind and namespace, and pass on when it leaves the file",
  onVirtualTime(async (sys) => {
    const teams = ["first", "second"];
    for (const team of teams) await sys.bind(team, "both");
    await sys.bind("second", "own");
    const workers = teams.map((team) => sys.worker(ECHO, { team }));
    for (const namespace of ["both", "own"]) await sys.widget("w", {}, { namespace });
    await sys.pass(SECOND);
    sys.forwarder({ teams });

    await sys.pass(MINUTE);
    const ran = () => workers.map((worker) => worker.logsMatching("reconciled").map(({ object }) => object));
    expect(workers[1].logsMatching("in both (conflict): team first")).not.toEqual([]);
    expect(ran()).toEqual([["both/w"], ["own/w"]]);

    teams.shift();
    await sys.until(() => expect(ran()[1]).toEqual(["own/w", "both/w"]));
  }),
);

it(
  "guarantee 7: stops queued work, timers and a run under way at a revocation, and deletes nothing",
  onVirtualTime(async (sys) => {
    const revoke = await sys.bind("team", HOME);
    sys.forwarder({ teams: ["team"] });
    const code = {
      ...ECHO,
      prune: true,
      async reconcile(widget, ctx) {
        const result = await ECHO.reconcile(widget, ctx);
        if (widget.metadata.name === "slow") await sys.clock.sleep(HOUR, ctx.signal);
        if (ctx.signal.aborted) ctx.log.info("aborted");
        return result;
      },
      finalize: (_, ctx) => ctx.log.info("finalizing"),
    };
    // The API server lets this worker do anything, so nothing but the lost grant stops it.
    const worker = sys.worker(code, { team: "team", concurrency: 1 });
    await sys.widget("w", { again: "1m" });
    await sys.until(() => expect(sys.subjects("timers.>", "team")).toHaveLength(1));
    await sys.widget("slow");
    await sys.until(() => sys.find(ConfigMap, "slow"));
    await sys.widget("queued");
    await sys.until(() => expect(sys.subjects("work.>", "team").join()).toContain("queued"));

    await revoke();
    await sys.until(() => worker.logsMatching(/^aborted$/).length === 1, 3 * SECOND);
    const left = () => ["events.>", "work.>", "timers.>"].flatMap((filter) => sys.subjects(filter, "team"));
    await sys.until(() => expect(left()).toEqual([]), 10 * SECOND);
    await sys.pass(2 * MINUTE);
    expect(sys.cluster.objects(ConfigMap).map(({ metadata }) => metadata.name)).toEqual(["slow", "w"]);
    expect(worker.logsMatching("finalizing")).toEqual([]);
    expect(sys.runs("w")).toHaveLength(1);
  }),
);

it(
  "guarantee 8: bounds what a team can make the forwarder ask of the API server",
  onVirtualTime(async (sys) => {
    const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
    const inB = sys.account("b");
    function subscribe(name, kinds, scope = {}) {
      const record = { v: 1, function: name, scope, revision: "r", kinds };
      inB.publish(`control.subscription.${name}_${scopeId(scope)}.r`, JSON.stringify(record));
    }
    for (const team of ["a", "b"]) await sys.bind(team, team);
    // B comes first in the file, which is the stronger place.
    const forwarder = sys.forwarder({ teams: ["b", "a"] });
    forwarder.intercept = ({ kind }) => {
      if (kind === "Nothing") throw new KindMissingError("no such kind");
    };
    sys.worker(ECHO, { team: "a" });
    subscribe("echo", [Widget, ConfigMap]);
    await sys.pass(5 * SECOND);
    const [started, before] = [sys.time.now, forwarder.requests.length];
    const asked = (kind: RegExp, verb = /./) =>
      forwarder.requests.slice(before).filter((one) => kind.test(one.kind) && verb.test(one.verb)).length;

    for (let round = 0; round < 100; round++) {
      subscribe(
        "missing",
        times(60, (index) => ({ apiVersion: `g${round}-${index}.example.com/v1`, kind: "Nothing" })),
      );
      inB.publish("control.grants.echo_all.all", "junk");
      await sys.pass(30);
    }
    expect(asked(/Nothing/)).toBeGreaterThan(0);
    expect(asked(/Nothing/)).toBeLessThan(10 + 20 * 3);
    subscribe("missing", [Widget]);
    subscribe("wide", [Widget, ConfigMap], { namespaces: times(1500, (index) => `n${index}`) });
    await sys.pass(4 * SECOND);
    await sys.widget("w", { text: "served" }, { namespace: "a" });
    await echoed(sys, "a", "served", 100);

    const seconds = (sys.time.now - started) / SECOND;
    expect(asked(/Widget/, /list|watch/)).toBeLessThan(15 + seconds);
    expect(asked(/Review/)).toBeGreaterThan(2000);
    expect(asked(/Review/)).toBeLessThan(2100 + 100 * 4);
  }),
);
