// The life of one world: rounds of faults, each followed by the checks that hold at rest. Now and then comes a calm
// scenario, for a guarantee that says how soon or how little, and so cannot be judged among faults.
import { parseSubject, STREAM_NAMES, subjects } from "../../shared/protocol/subjects.js";
import { subscriptionId } from "../../shared/protocol/subscription.js";
import { scoped } from "../../shared/util/signals.js";
import { divergences, type Violation } from "../workload/converged.js";
import {
  ConfigMap,
  FUNCTION,
  homeOf,
  NAMESPACES,
  PLAIN,
  POISON,
  Secret,
  Widget,
} from "../workload/objects.js";
import { collectGarbage, keepDoing, setRivalCondition } from "../workload/rivals.js";
import { dealRound } from "./faults.js";
import { LOCAL_FAILURES } from "./local-failures.js";
import { liftPauses, pauseHolds } from "./on-call.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

const FAULTS_PER_ROUND = 50;
/** Far less than any resync, periodic list or search for orphans, so none of those can be what repairs the cluster. */
const CONVERGE_MS = 120_000;
/** Longer than any message is delayed, lease is held or election takes. */
const CALM_MS = 8000;
const SUBSCRIPTION = subscriptionId({ function: FUNCTION, scope: {} });

export async function live(world: World, faults: number, dealt: (kind: string) => void): Promise<void> {
  const { around, users, random, cluster } = world;
  for (const namespace of NAMESPACES) await world.setAllowed(namespace, true);
  for (const kind of [ConfigMap, Secret])
    await cluster.create(
      { ...kind, metadata: { name: "private", namespace: "private" } },
      { manager: "user" },
    );
  await users.populate();
  for (const role of ["forwarder", "forwarder", "worker", "worker", "worker"] as const) world.start(role);
  void keepDoing(collectGarbage, 1000, around, new AbortController().signal);

  for (let left = faults; left > 0; left -= FAULTS_PER_ROUND) {
    await scoped([], async (round) => {
      const faults = dealRound(world, Math.min(left, FAULTS_PER_ROUND), dealt).finally(() => round.abort());
      await Promise.all([
        faults,
        users.run(round.signal),
        keepDoing(setRivalCondition, 500, around, round.signal),
      ]);
    });
    await comeToRest(world);
    if (left <= FAULTS_PER_ROUND || random.chance(0.1)) {
      await staysQuiet(world, CALM_MS);
      // The others count runs, or time them.
      if (!world.pacing.every) await random.pick(CALM_SCENARIOS)(world);
      await comeToRest(world);
    }
  }
}

/** The keys that have work or a timer waiting, other than that of their interval. The poison key always has. */
function unfinished({ nats, pacing: { every }, objects }: World): Violation[] {
  if (nats.streamNames.length < STREAM_NAMES.length)
    return [{ guarantee: 10, key: "", text: "the streams are still missing" }];
  const messages = (["WORK", "TIMERS"] as const).flatMap((name) =>
    nats
      .stream(name)
      .matching(subjects.all(name))
      .map(({ text }) => JSON.parse(text)),
  );
  const isInterval = ({ afterMs }) => every && afterMs >= 0.9 * every && afterMs <= every;
  const keys = messages.filter((message) => !isInterval(message)).map(({ key }) => key.name);
  const forgotten = objects
    .filter(({ kind }) => every && kind === Widget.kind)
    .map(({ metadata }) => metadata.name)
    .filter((name) => name !== POISON && !messages.some(({ key }) => key.name === name));
  const events = [...nats.stream("EVENTS").consumers.values()].filter(({ progress }) => progress.backlog > 0);
  return [
    ...keys
      .filter((key) => key !== POISON)
      .map((key) => ({ guarantee: 5, key, text: "it never comes to rest" })),
    ...forgotten.map((key) => ({ guarantee: 10, key, text: "it has no timer for its interval" })),
    ...events.map(() => ({ guarantee: 1, key: "", text: "events are never acknowledged" })),
  ];
}

/** Guarantees 1, 8 and 10: the cluster converges whatever happened, and though one key fails all the time. */
async function comeToRest(world: World): Promise<void> {
  const { time, clock, trace, checker } = world;
  trace.add("checker", "all faults have ended", ALL);
  const deadline = time.now + CONVERGE_MS;
  for (let wasAtRest = false; ; await clock.sleep(1000)) {
    if (await liftPauses(world)) wasAtRest = false;
    const busy = unfinished(world);
    const [violation] =
      busy.length > 0 && time.now < deadline
        ? busy
        : [...divergences(world.objects, world.revision), ...busy];
    if (!violation && wasAtRest && time.now - checker.changedAt > 1000) break;
    if (violation && time.now >= deadline) return world.violate(violation);
    wasAtRest = !violation;
  }
  trace.add("checker", "the cluster has converged", ALL);
}

/** Guarantee 5: nothing changes at rest. What was still on its way has landed by the end. */
async function staysQuiet(world: World, millis: number): Promise<void> {
  await world.clock.sleep(millis);
  await comeToRest(world);
  world.checker.writes.atRest(world.objects);
  const since = world.time.now;
  await world.clock.sleep(2000);
  if (world.checker.changedAt > since)
    world.violate({ guarantee: 5, key: "", text: "a converged cluster was written to" });
}

const CALM_SCENARIOS = [
  ...LOCAL_FAILURES,
  pauseHolds,

  /** Guarantees 3 and 12: with clocks that disagree, a change waits no more than 6 s for a dead replica. */
  async function replicaDies(world: World) {
    const { users, clock, time, random, checker } = world;
    const changeAll = () =>
      Promise.all(
        users.cold.map(async (key) => ({ key, serial: await users.setSpec(key, { ...PLAIN, busyMs: 200 }) })),
      );
    await changeAll();
    await clock.sleep(random.between(0, 300));
    const victim = random.pick(world.workers);
    world.trace.add("scenario", `${victim.name} is killed, and all Widgets change`, ALL);
    victim.kill();
    const [changes, since] = [await changeAll(), time.now];
    await clock.sleep(6000);
    for (const { key, serial } of changes) {
      if (!checker.runs.some((run) => run.key === key && run.serial === serial && run.at >= since))
        world.violate({ guarantee: 3, key, text: "its change has waited for over 6 s" });
    }
    world.start("worker", victim);
  },

  /** Guarantee 5: a change is one run, and a resync sends no write. */
  async function oneChange(world: World) {
    const { users, clock, checker, nats, random } = world;
    const key = random.pick(users.cold);
    const count = async (action: () => unknown) => {
      const [runs, writes] = [checker.runs.length, checker.writeRequests];
      await action();
      await clock.sleep(2000);
      return {
        runs: checker.runs.slice(runs).filter((run) => run.key === key).length,
        writes: checker.writeRequests - writes,
      };
    };
    await count(() => users.setSpec(key, PLAIN));
    const { runs } = await count(() => users.setSpec(key, PLAIN));
    if (runs !== 1) world.violate({ guarantee: 5, key, text: `one change caused ${runs} runs` });
    const work = { v: 1, key: { namespace: homeOf(key), name: key }, trigger: { why: "resync" } };
    const resync = await count(() =>
      nats.publish(subjects.work(SUBSCRIPTION, "bulk", work.key, "resync"), JSON.stringify(work)),
    );
    if (resync.runs !== 1 || resync.writes > 0)
      world.violate({
        guarantee: 5,
        key,
        text: `a resync caused ${resync.runs} runs and ${resync.writes} writes`,
      });
  },

  /** Guarantees 6 and 7: a lost grant empties the account of that namespace, and deletes nothing in the cluster. */
  async function grantIsLost(world: World) {
    const { nats, clock, users } = world;
    world.trace.add("scenario", "the grant of lent is revoked", ALL);
    await users.setSpec("lenthot");
    await world.setAllowed("lent", false);
    await clock.sleep(10_000);
    const filters = {
      EVENTS: subjects.all("EVENTS"),
      WORK: subjects.all("WORK"),
      TIMERS: subjects.all("TIMERS"),
      READERS: subjects.all("READERS"),
      LEASES: subjects.keysIn("*"),
    };
    for (const [stream, filter] of Object.entries(filters)) {
      const left = nats
        .stream(stream)
        .matching(filter)
        .find(({ subject }) => parseSubject.namespace(subject) === "lent");
      if (left)
        world.violate({
          guarantee: 6,
          key: "lenthot",
          text: `${left.subject} is still there 10 s after its grant was lost`,
        });
    }
    await world.setAllowed("lent", true);
  },
];
