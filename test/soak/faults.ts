// The faults. Each one breaks something, waits, and puts it back. They overlap, except on one target.
import { cpSync, renameSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fillAccount } from "./full-account.js";
import { now } from "./history.js";
import type { Random } from "../workload/random.js";
import type { Users } from "../workload/users.js";
import type { Member, Stage as Servers } from "./stage.js";

type Stage = Servers & { users: Users };

interface Kind {
  /** Its share of a long soak. The slow ones come less often. */
  weight: number;
  target(stage: Stage, random: Random): Member | Stage["nats"] | Stage["plane"] | Stage["gate"] | Users;
  strike(target: any, stage: Stage, random: Random): Promise<unknown>;
}

const activeSince = ({ process }: Member) => {
  const last = process.logsMatching(/^(active$|standing by)/).at(-1);
  return last?.msg === "active" ? new Date(last.time).getTime() : 0;
};
const worker = ({ workers }: Stage, random: Random) => random.pick(workers);
const forwarder = ({ forwarders }: Stage) =>
  forwarders.toSorted((a, b) => activeSince(b) - activeSince(a))[0]!;
const either = (stage: Stage, random: Random) => random.pick([worker, forwarder])(stage, random);
const nats = (stage: Stage) => stage.nats;
const plane = (stage: Stage) => stage.plane;

/** Two in three outlast a lease. */
const outage = (random: Random) => sleep(random.pick([random.between(500, 3000), 6000, 6500]));

async function kill(member: Member) {
  await member.process.stop("SIGKILL");
  member.respawn();
}

async function freeze({ process }: Member, _: Stage, random: Random) {
  process.signal("SIGSTOP");
  await outage(random);
  process.signal("SIGCONT");
}

/** A freeze tests leases only if it catches a run. In an outage none may come. */
async function freezeInRun(member: Member, stage: Stage, random: Random) {
  const inRun = () => stage.history.runs.some(({ pid, end }) => pid === member.process.pid && !end);
  for (let looks = 0; looks < 20 && !inRun(); looks++) await sleep(100);
  await freeze(member, stage, random);
}

export const FAULTS = {
  "kill a worker": { weight: 5, target: worker, strike: kill },
  "freeze a worker": { weight: 4, target: worker, strike: freezeInRun },
  "block a worker": {
    weight: 2,
    target: worker,
    async strike({ process }: Member) {
      // Until then it has no handler for the signal.
      await process.waitForLog(/^serving$|; retrying$/);
      process.signal("SIGUSR2");
      await sleep(7000);
    },
  },
  "kill the forwarder": { weight: 3, target: forwarder, strike: kill },
  "freeze the forwarder": { weight: 2, target: forwarder, strike: freeze },
  "black-hole NATS": {
    weight: 3,
    target: either,
    async strike({ natsLinks }: Member, _, random) {
      for (const link of natsLinks) link.blackHole();
      await outage(random);
      for (const link of natsLinks) link.restore();
    },
  },
  "black-hole the API server": {
    weight: 2,
    target: either,
    async strike({ apiLink }: Member, _, random) {
      apiLink.blackHole();
      await outage(random);
      apiLink.restore();
      // Left open, a dead socket would hold its request for the 35 s that the API server may take to answer.
      apiLink.cut();
    },
  },
  "break a kind": {
    weight: 2,
    target: ({ gate }) => gate,
    /** As a conversion webhook does that is down, or that hangs. */
    async strike(gate: Stage["gate"], _, random) {
      const [path, hangs] = [
        random.pick(["/widgets", "/configmaps", "/secrets"]),
        random.pick([true, false]),
      ];
      const mended = outage(random);
      const mend = gate.intercept((call) => call.path.endsWith(path) && (hangs ? mended : call.respond(500)));
      for (const watch of gate.watches(path)) watch.end();
      await mended;
      mend();
      gate.clear();
    },
  },
  "kill a NATS node": {
    weight: 2,
    target: nats,
    async strike({ nodes, start }: Stage["nats"], _, random) {
      const node = random.pick(nodes);
      await node.stop();
      await outage(random);
      await start([node]);
    },
  },
  "fill the account": {
    weight: 1,
    target: nats,
    strike: ({ url }: Stage["nats"], _, random) => fillAccount(url, () => outage(random)),
  },
  "restart NATS": {
    weight: 1,
    target: nats,
    strike: (cluster: Stage["nats"]) => cluster.stop().then(() => cluster.start()),
  },
  "wipe NATS": {
    weight: 1,
    target: nats,
    strike: (cluster: Stage["nats"]) =>
      cluster
        .stop()
        .then(cluster.wipe)
        .then(() => cluster.start()),
  },
  "restore from backup": {
    weight: 2,
    target: ({ users }) => users,
    strike: (users: Users, _, random) => users.restoreFromBackup(random.pick(users.cold)).catch(() => {}),
  },
  "restart the API server": {
    weight: 1,
    target: plane,
    strike: ({ apiServer }: Stage["plane"]) => apiServer.restart(),
  },
  "restore an older etcd": {
    weight: 1,
    target: plane,
    async strike({ etcd, apiServer }: Stage["plane"], { history }, random) {
      const backup = `${etcd.dataDir}-backup`;
      process.kill(etcd.pid, "SIGSTOP");
      cpSync(etcd.dataDir, backup, { recursive: true });
      process.kill(etcd.pid, "SIGCONT");
      await sleep(random.between(1000, 3000));
      await apiServer.stop();
      await history.catchUp();
      await etcd.stop();
      rmSync(etcd.dataDir, { recursive: true });
      renameSync(backup, etcd.dataDir);
      await etcd.start();
      await history.noteRestore();
      await apiServer.start();
    },
  },
} satisfies Record<string, Kind>;

export type FaultKind = keyof typeof FAULTS;

const PER_ROUND = 8;
/**
 * These open a round, the last one first. A wipe makes every key run, and would hide a change lost before it. A
 * freeze needs runs to catch, which the other faults may stop.
 */
const EARLY: FaultKind[] = ["freeze a worker", "wipe NATS"];

/** `count` faults, in rounds. */
export function plan(count: number, random: Random): FaultKind[][] {
  const deck = Object.entries(FAULTS).flatMap(([kind, { weight }]) =>
    Array<FaultKind>(weight).fill(kind as FaultKind),
  );
  const kinds: FaultKind[] = [];
  while (kinds.length < count) kinds.push(...random.shuffle(deck));
  kinds.length = count;
  const rounds: FaultKind[][] = [];
  while (kinds.length > 0)
    rounds.push(kinds.splice(0, PER_ROUND).sort((a, b) => EARLY.indexOf(b) - EARLY.indexOf(a)));
  return rounds;
}

/** Deals one round, and resolves once all is put back. */
export async function deal(round: FaultKind[], stage: Stage, random: () => Random): Promise<void> {
  const busy = new Map<object, Promise<void>>();
  for (const kind of round) {
    const own = random();
    await sleep(own.between(400, 1200));
    const target = (FAULTS[kind] as Kind).target(stage, own);
    const strike = async () => {
      const member = "process" in target ? target : undefined;
      if (member?.process.running === false) throw new Error(`${member.name} ended by itself`);
      const fault = { kind, pid: member?.process.pid, begin: now(), end: Infinity };
      stage.history.faults.push(fault);
      await (FAULTS[kind] as Kind).strike(target, stage, own);
      fault.end = now();
    };
    const struck = (busy.get(target) ?? Promise.resolve()).then(strike);
    struck.catch(() => {}); // Thrown below.
    busy.set(target, struck);
  }
  await Promise.all(busy.values());
}
