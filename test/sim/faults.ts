// The faults. Each one breaks something, waits, and puts it back. They overlap, but a process or a server is not
// killed, frozen or restored twice at once.
import { ApiError } from "../../shared/api/errors.js";
import { STREAM_NAMES } from "../../shared/protocol/subjects.js";
import type { Mishap } from "./links.js";
import { ON_CALL_FAULTS } from "./on-call.js";
import { OUTSIDE_FAULTS } from "./outside-faults.js";
import type { Process } from "./process.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

interface Fault {
  weight: number;
  /** A process, or the name of something that only one fault may have at a time. */
  target(world: World): Process | string;
  /** Others may hit the same process meanwhile. */
  isShared?: boolean;
  strike(world: World, process: Process): Promise<unknown>;
}

const worker = ({ workers, random }: World) => random.pick(workers);
const forwarder = ({ forwarders, random }: World) => random.pick(forwarders);
const either = (world: World) => (world.random.chance(0.6) ? worker(world) : forwarder(world));
/** Some outlast a lease, and some end just as it runs out. */
const duration = ({ random }: World) =>
  random.pick([random.between(20, 800), random.between(800, 3500), random.between(3500, 7000)]);
const outage = (world: World) => world.clock.sleep(duration(world));
const everyone = (world: World) => [...world.workers, ...world.forwarders];

async function kill(world: World, process: Process) {
  process.kill();
  await world.clock.sleep(world.random.between(0, 2000));
  world.start(process.role, process);
}

async function freeze(world: World, { clock, watchdogClock }: Process) {
  for (const thread of [clock, watchdogClock]) thread.freeze();
  await outage(world);
  for (const thread of [clock, watchdogClock]) thread.thaw();
}

/** Synchronous code, in any run that is under way. */
function block(world: World, { watchdog }: Process) {
  const millis = world.random.chance(0.1) ? 30_000 : duration(world);
  return watchdog!.block(world.random.pick(watchdog!.objects) ?? "", millis);
}

const onLink = (weight: number, link: "nats" | "kube", ...mishaps: Mishap[]): Fault => ({
  weight,
  target: either,
  isShared: true,
  strike(world, process) {
    const millis = world.random.between(100, 2000);
    process[link].suffer(world.random.pick(mishaps), millis);
    return world.clock.sleep(millis);
  },
});

const partition = (link: "nats" | "kube"): Fault => ({
  weight: 3,
  target: either,
  isShared: true,
  strike(world, process) {
    const millis = duration(world);
    process[link].stalledUntil = Math.max(process[link].stalledUntil, world.time.now + millis);
    return world.clock.sleep(millis);
  },
});

const restartNats = (wipe?: (world: World) => void): Fault => ({
  weight: 1,
  target: () => "NATS",
  strike(world) {
    const down = world.clock.sleep(world.random.between(50, 2000));
    const back = everyone(world).map((process) =>
      process.disconnectUntil(down.then(() => world.clock.sleep(world.random.between(0, 300)))),
    );
    wipe?.(world);
    return Promise.all(back);
  },
});

async function stopApiServer(world: World, whileDown = async () => {}) {
  world.isApiDown = true;
  world.cluster.breakWatches(new Error("the API server has gone away"));
  await whileDown();
  await world.clock.sleep(world.random.between(500, 3000));
  world.isApiDown = false;
}

export const FAULTS: Record<string, Fault> = {
  "kill a worker": { weight: 5, target: worker, strike: kill },
  "kill a forwarder": { weight: 3, target: forwarder, strike: kill },
  "freeze a worker": { weight: 4, target: worker, strike: freeze },
  "block a worker": { weight: 3, target: worker, strike: block },
  "freeze a forwarder": { weight: 2, target: forwarder, strike: freeze },
  "partition from NATS": partition("nats"),
  "partition from the API server": partition("kube"),
  "break a connection to NATS": {
    weight: 3,
    target: either,
    isShared: true,
    strike: (world, process) => process.disconnectUntil(outage(world)),
  },
  "delay NATS messages": onLink(6, "nats", "delay request", "delay answer", "delay delivery", "delay ack"),
  "repeat NATS deliveries or acks": onLink(4, "nats", "repeat delivery", "repeat ack"),
  "lose NATS messages": onLink(5, "nats", "lose request", "lose answer", "lose delivery"),
  "lose acks": onLink(4, "nats", "lose ack"),
  "delay API requests": onLink(6, "kube", "delay request", "delay answer"),
  "repeat API requests": onLink(3, "kube", "repeat request"),
  "lose API requests": onLink(3, "kube", "lose request"),
  "lose the answers to API requests": onLink(5, "kube", "lose answer"),
  ...OUTSIDE_FAULTS,
  ...ON_CALL_FAULTS,
  "restart NATS": restartNats(),
  "wipe NATS": restartNats(({ nats }) => nats.wipe()),
  "lose one stream": restartNats(({ nats, random, trace, checker }) => {
    const name = random.pick(STREAM_NAMES);
    trace.add("fault", `${name} is lost`, ALL);
    nats.wipe(name);
    if (name === "LEASES") checker.forgetVersions();
  }),
  "restart the API server": { weight: 1, target: () => "etcd", strike: (world) => stopApiServer(world) },
  "expire the watches with a 410": {
    weight: 2,
    target: () => "etcd",
    async strike({ cluster }) {
      cluster.compact();
      cluster.breakWatches(new ApiError("too old resource version", 410, "Expired"));
    },
  },
  "restore an older etcd": {
    weight: 1,
    target: () => "etcd",
    async strike(world) {
      const snapshot = world.cluster.snapshot();
      await world.clock.sleep(world.random.between(100, 3000));
      await stopApiServer(world, async () => {
        world.trace.add("fault", `etcd goes back to version ${snapshot.version}`, ALL);
        world.cluster.restore(snapshot);
        world.readRbac();
        world.checker.etcdRestored();
        // A real restore takes minutes, so no freeze, partition or hang of a few seconds hides it from a forwarder.
        const isDeaf = ({ clock, kube }: Process) =>
          clock.isFrozen || Math.max(kube.stalledUntil, kube.lateUntil) > world.time.now;
        for (let heardMs = 0; heardMs < 1200; await world.clock.sleep(100))
          heardMs = world.brokenKind || world.forwarders.some(isDeaf) ? 0 : heardMs + 100;
      });
    },
  },
  "restore from backup": {
    weight: 3,
    target: ({ users, random }) => random.pick(users.cold),
    strike: (world, name) => world.users.restoreFromBackup(name as any).catch(() => {}),
  },
  "skew a clock": {
    weight: 3,
    target: either,
    isShared: true,
    strike: async ({ random }, { clock }) =>
      (clock.skewMs = random.pick([1, -1]) * random.pick([1000, 60_000, 3_600_000])),
  },
  "revoke a grant": {
    weight: 2,
    target: () => "lent",
    async strike(world) {
      await world.setAllowed("lent", false);
      await outage(world);
      await world.setAllowed("lent", true);
    },
  },
  "change the team's members": {
    weight: 2,
    target: () => "lent",
    async strike(world) {
      const { members } = world;
      const name = world.random.pick(["borrower", "one with no rights"]);
      const toggle = () => members.delete(name) || members.add(name);
      toggle();
      await outage(world);
      toggle();
    },
  },
};

/** Replaces the workers one at a time. The new revision may be an earlier one again. */
async function rollOut(world: World, busy: Set<unknown>): Promise<void> {
  world.revision = world.random.pick(["1", "2", "3"].filter((revision) => revision !== world.revision));
  for (const index of world.workers.keys()) {
    while (busy.has(world.workers[index])) await world.clock.sleep(100);
    const old = world.workers[index]!;
    world.start("worker", old);
    await world.clock.sleep(world.random.between(0, 1000));
    await old.stop();
  }
}

const ROLLING_UPDATE = "roll out a new revision";
export const FAULT_KINDS = [...Object.keys(FAULTS), ROLLING_UPDATE];

/**
 * Deals `count` faults, and resolves once all is put back. A round has only some kinds of fault, since one that makes
 * every key run again would hide what another has lost.
 */
export async function dealRound(world: World, count: number, dealt: (kind: string) => void): Promise<void> {
  const { random, clock, trace } = world;
  const kinds = [
    "lose acks",
    ...FAULT_KINDS.filter((kind) => random.chance((FAULTS[kind]?.weight ?? 1) > 1 ? 0.5 : 0.25)),
  ];
  const deck = kinds.flatMap((kind) => Array<string>(FAULTS[kind]?.weight ?? 1).fill(kind));
  // Some rounds leave time to recover between faults, and others are a storm.
  const maxGapMs = random.pick([50, 150, 500]);
  const busy = new Set<unknown>();
  const pending: Promise<unknown>[] = [];
  while (pending.length < count) {
    const kind = random.pick(deck);
    const fault = FAULTS[kind];
    const target = fault?.target(world) ?? "the function";
    if (!fault?.isShared && busy.has(target)) continue;
    trace.add("fault", typeof target === "string" ? `${kind}: ${target}` : `${kind}: ${target.name}`, ALL);
    dealt(kind);
    if (!fault?.isShared) busy.add(target);
    const struck = fault ? fault.strike(world, target as Process) : rollOut(world, busy);
    pending.push(struck.then(() => fault?.isShared || busy.delete(target)));
    await clock.sleep(random.between(0, maxGapMs));
  }
  await Promise.all(pending);
  // A restore of etcd can have brought a revocation back.
  await world.setAllowed("lent", true);
}
