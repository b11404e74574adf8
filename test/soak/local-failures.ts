// Guarantee 8 on real processes: while one object ends every worker that runs it, a healthy key is served in time.
import { setTimeout as sleep } from "node:timers/promises";
import type { Harm } from "../workload/function.js";
import { homeOf, PLAIN, Widget } from "../workload/objects.js";
import type { Surroundings, Users } from "../workload/users.js";
import { now } from "./history.js";
import type { Stage } from "./stage.js";

const WITHIN_MS = 10_000;
/** Longer than the first backoff, so that it covers a retry. */
const LASTS_MS = 18_000;

/** Resolves to the violations, and to the longest wait of a healthy key. Call it while the cluster is at rest. */
export async function poisonOne(
  { workers, history }: Stage,
  { api }: Surroundings,
  users: Users,
  harm: Harm,
) {
  const [key, ...healthy] = users.cold.filter((name) => homeOf(name) === "home").slice(0, 5);
  const until = now() + LASTS_MS;
  const result = { violations: [] as string[], longestMs: 0 };
  let isNamed = false;

  function restartTheDead() {
    for (const member of workers) {
      const { running, pid, logsMatching } = member.process;
      isNamed ||=
        logsMatching(({ msg, object }) => /^backed off/.test(msg) && object === `home/${key}`).length > 0;
      if (running) continue;
      history.faults.push({ kind: "kill a worker", pid, begin: now(), end: now() });
      member.respawn();
    }
  }

  async function keepChanging(name: string) {
    for (; now() < until; await sleep(500)) {
      const [serial, since] = [await users.setSpec(name, PLAIN), now()];
      const isServed = async () =>
        (await api.get({ ...Widget, namespace: "home", name }))?.status?.serial === serial;
      while (!(await isServed()) && now() - since <= WITHIN_MS) await sleep(100);
      result.longestMs = Math.max(result.longestMs, now() - since);
      if (now() - since > WITHIN_MS) result.violations.push(`guarantee 8, ${name}: it waited for over 10 s`);
    }
  }

  const kubelet = setInterval(restartTheDead, 50);
  await Promise.all([users.setSpec(key!, { ...PLAIN, harm }), ...healthy.map(keepChanging)]);
  await users.setSpec(key!, { ...PLAIN, harm: null });
  // A run that had already read the old spec may still end its worker.
  await sleep(1000);
  clearInterval(kubelet);
  if (!isNamed) result.violations.push(`guarantee 8, ${key}: no worker named it`);
  return result;
}
