// Rounds of faults on real servers, under the simulation's workload. After each round the users stop, the cluster must
// converge, and the history is checked.
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { scoped } from "../../shared/util/signals.js";
import { divergences, type Violation } from "../workload/converged.js";
import { ConfigMap, NAMESPACES, Secret, stampOf, Widget } from "../workload/objects.js";
import { seeded } from "../workload/random.js";
import { collectGarbage, keepDoing, listAll, setRivalCondition } from "../workload/rivals.js";
import { type Surroundings, Users } from "../workload/users.js";
import { WriteChecker } from "../workload/writes.js";
import { deal, type FaultKind } from "./faults.js";
import { poisonOne } from "./local-failures.js";
import { overlaps } from "./overlaps.js";
import type { Stage } from "./stage.js";

/** Far less than any resync or periodic list, so none of those can be what repairs the cluster. */
const CONVERGE_MS = 90_000;

/** In rounds. */
const POISON_EVERY = 10;
/** Until NATS has its leaders, and the workers their connections, a wait says nothing of the poison. */
const CALM_MS = 10_000;

const describe = ({ guarantee, key, text }: Violation) => `guarantee ${guarantee}, ${key}: ${text}`;

/** Resolves to what is still wrong when the time is up. */
async function converge(around: Surroundings): Promise<string[]> {
  for (const deadline = performance.now() + CONVERGE_MS; ; await sleep(250)) {
    const lists = await Promise.all([Widget, ConfigMap, Secret].map((kind) => listAll(around, kind))).catch(
      () => undefined,
    );
    const found = lists ? divergences(lists.flat(), "1").map(describe) : ["the API server does not answer"];
    if (found.length === 0 || performance.now() > deadline) return found;
  }
}

/** Stops at the first round with a violation. */
export async function soak(
  stage: Stage,
  rounds: FaultKind[][],
  seed: string,
  say = (line: string): unknown => line,
) {
  const { history, plane, workers, forwarders } = stage;
  const [api, writes] = [await connectKube({ kubeconfig: plane.kubeconfig }), new WriteChecker()];
  const around = { api, clock: systemClock, random: seeded(`${seed} users`), writes };
  const users = new Users(around, { widgets: 30, everyMs: 200 });
  const ended = new AbortController();
  const collecting = keepDoing(collectGarbage, 500, around, ended.signal);
  let [dealt, checked, longestWaitMs] = [0, 0, 0];
  let violations: string[];

  function checkWrites(): string[] {
    const steps = history.steps.slice(checked, (checked = history.steps.length));
    return steps
      .flatMap(
        (step) =>
          ("restored" in step ? writes.etcdRestored(step.restored) : writes.check(step.before, step.after)) ??
          [],
      )
      .map(describe);
  }

  try {
    for (const name of NAMESPACES)
      await plane.admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
    await users.populate();
    violations = await converge(around);
    for (const [index, round] of rounds.entries()) {
      if (violations.length > 0) break;
      await scoped([], async (busy) => {
        const faults = deal(round, { ...stage, users }, () => seeded(`${seed} fault ${dealt++}`)).finally(
          () => busy.abort(),
        );
        await Promise.all([
          faults,
          users.run(busy.signal),
          keepDoing(setRivalCondition, 500, around, busy.signal),
        ]);
      });
      const healed = performance.now();
      const diverged = await converge(around);
      const seconds = ((performance.now() - healed) / 1000).toFixed(1);
      if (diverged.length === 0 && index % POISON_EVERY === POISON_EVERY - 1) {
        await sleep(CALM_MS);
        const poisoned = await poisonOne(
          stage,
          around,
          users,
          index % (2 * POISON_EVERY) < POISON_EVERY ? "die" : "exit",
        );
        longestWaitMs = Math.max(longestWaitMs, Math.round(poisoned.longestMs));
        diverged.push(...poisoned.violations, ...(await converge(around)));
      }
      await history.catchUp();
      const { runs, faults } = history;
      violations = [
        ...[...workers, ...forwarders].flatMap(({ name, process }) =>
          process.running ? [] : [`${name} ended by itself`],
        ),
        ...diverged,
        ...checkWrites(),
        ...runs.filter(({ guarded }) => !guarded).map(({ key }) => `${key} was run without its finalizer`),
        ...overlaps(runs, faults).violations,
      ];
      say(`round ${index + 1} of ${rounds.length}, checked ${seconds} s after: ${round.join(", ")}`);
    }
  } finally {
    ended.abort();
    await api.close();
    await collecting;
    history.save();
    for (const member of [...workers, ...forwarders]) member.saveLog();
  }

  const { runs, steps, faults } = history;
  const deleted = steps.flatMap((step) => ("restored" in step || step.after ? [] : [step.before]));
  const counts = {
    "changes by users": users.changes,
    runs: runs.length,
    "ms that a healthy key waited, at most, beside one that ends its worker": longestWaitMs,
    "runs that lost their lease": runs.filter(({ lostLease }) => lostLease).length,
    "overlaps after a lost lease": overlaps(runs, faults).excused,
    "objects finalized": deleted.filter(({ metadata }) => metadata.annotations?.finalized).length,
    "children deleted by Sluice": deleted.filter(
      (object) => stampOf(object) && !writes.deletedByOthers.has(object.metadata.uid),
    ).length,
  };
  return { violations, counts };
}
