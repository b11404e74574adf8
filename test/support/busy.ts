// A busy session of bundled functions on real servers, and the share of its runs that a replay reproduces.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { type Random, seeded } from "../workload/random.js";
import { admin } from "./cluster.js";
import { recordHistory, replayed } from "./recorded.js";
import { system } from "./system.js";

/** Actions of each user. More give a better figure. */
export const STEPS = Number(process.env.BUSY_STEPS ?? 40);
const USERS = 4;
/** How many runs may diverge by bad luck. One race with a deletion can cost a few, which is over 1% of a short session. */
const RARE_RACES = 6;

export type Action = (name: string, random: Random) => Promise<unknown>;

const fileOf = (example: string) => `functions/${example}/index.ts`;

function actionsIn(namespace: string) {
  const at = ({ apiVersion, kind }, name: string) => ({ apiVersion, kind, metadata: { name, namespace } });
  const merge = async (object, patch: object, subresource = "") =>
    admin.raw("PATCH", (await admin.path(object)) + subresource, patch, "application/merge-patch+json");
  return {
    put: (kind, name: string, fields: object) => admin.apply({ ...at(kind, name), ...fields }),
    remove: async (kind, name: string) => admin.raw("DELETE", await admin.path(at(kind, name))),
    edit: (kind, name: string, patch: object) => merge(at(kind, name), patch),
    /** As the controller of a Deployment or a StatefulSet would. */
    async rollOut(kind, name: string, random: Random) {
      const found = await admin.find(at(kind, name));
      if (!found) return;
      const { replicas } = found.spec;
      const ready = random.between(0, replicas);
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: ready, availableReplicas: ready };
      await merge(found, { status: { ...counts, observedGeneration: found.metadata.generation } }, "/status");
    },
  };
}

/** Users act at once, each on its own objects, and mostly before the last action's runs are over. */
export async function measure(
  examples: string[],
  script: (act: ReturnType<typeof actionsIn>, namespace: string) => Action[],
  { steps = STEPS, env = {} } = {},
) {
  const sys = await system(env);
  const forwarder = sys.forwarder();
  for (const example of examples) sys.worker(fileOf(example));
  await forwarder.waitForLog(/^forwarding$/);
  await sys.idle();
  const actions = script(actionsIn(sys.ns), sys.ns);
  await Promise.all(
    Array.from({ length: USERS }, async (_, user) => {
      const random = seeded(`${examples} ${user}`);
      for (let step = 0; step < steps; step++) {
        await (actions[step] ?? random.pick(actions))(`n${user}`, random);
        await sleep(random.between(0, 200));
      }
    }),
  );
  await sys.idle();
  await Promise.all(sys.workers.map((worker) => worker.stop()));

  const capture = await recordHistory({ NATS_URL: sys.nats.url });
  if (process.env.BUSY_KEEP) copyFileSync(capture, join(process.env.BUSY_KEEP, `${examples[0]}.jsonl`));
  for (const example of examples) {
    const { runs, summary } = await replayed(capture, fileOf(example), env);
    const diverged = runs.filter((run) => run.diverges).map(({ diverges }) => diverges);
    const { matched, recorded } = summary;
    console.log(
      `${example}: ${matched} of ${recorded} match; ${runs.length - recorded} more runs`,
      ...diverged,
    );
    expect.soft(matched).toBeGreaterThanOrEqual(Math.max(USERS, recorded / 2));
    // How many states the forwarder passes over depends on the machine's speed, so only the rest has a tight bound.
    const unexplained = diverged.filter(({ recorded: [first] }) => !first.startsWith("saw "));
    expect.soft(unexplained.length).toBeLessThanOrEqual(RARE_RACES + recorded / 100);
  }
}
