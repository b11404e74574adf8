// Calm scenarios for guarantee 8: whatever one object or one namespace does, a healthy key is served in time.
import { decodeLease } from "../../shared/protocol/messages.js";
import { subjects } from "../../shared/protocol/subjects.js";
import type { Harm } from "../workload/function.js";
import { FUNCTION, homeOf, PLAIN, Widget } from "../workload/objects.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

/** Changes keys of the namespace "home" for `forMs`. Each change must be in its status within `withinMs`. */
export async function servesHealthyKeys(world: World, forMs: number, withinMs: number): Promise<void> {
  const { users, clock, time, cluster, random } = world;
  const until = time.now + forMs;
  async function keepChanging(key: string) {
    while (time.now < until) {
      const serial = await users.setSpec(key, PLAIN);
      const ref = { ...Widget, namespace: homeOf(key), name: key };
      for (const deadline = time.now + withinMs; (await cluster.get(ref))?.status?.serial !== serial;) {
        if (time.now > deadline)
          return world.violate({ guarantee: 8, key, text: `its change has waited for over ${withinMs} ms` });
        await clock.sleep(100);
      }
      await clock.sleep(random.between(0, 4000));
    }
  }
  const healthy = users.cold.filter((key) => homeOf(key) === "home");
  await Promise.all(healthy.slice(0, 4).map(keepChanging));
}

const harms = (harm: Harm, forMs: number, withinMs: number) =>
  async function (world: World) {
    const { users, nats, trace } = world;
    const key = users.cold.at(-1)!;
    trace.add("scenario", `the runs of ${key} ${harm}`, ALL);
    await Promise.all([users.setSpec(key, { ...PLAIN, harm }), servesHealthyKeys(world, forMs, withinMs)]);
    const [record] = nats
      .stream("LEASES")
      .matching(subjects.key(FUNCTION, { namespace: homeOf(key), name: key }));
    if (!decodeLease(record?.text ?? "")?.crashes)
      world.violate({ guarantee: 8, key, text: "it is not blamed" });
    await users.setSpec(key, { ...PLAIN, harm: null });
    for (const worker of world.workers) (worker.isDead ? world.start("worker", worker) : worker).restarts = 0;
  };

export const LOCAL_FAILURES = [
  harms("exit", 20_000, 10_000),
  harms("die", 25_000, 10_000),
  // A key that runs beside one that never yields waits until that one is stopped.
  harms("loop", 50_000, 50_000),

  async function runBlocks(world: World) {
    const { users, workers, clock, checker, trace } = world;
    const key = users.cold.at(-1)!;
    const object = `${homeOf(key)}/${key}`;
    trace.add("scenario", `a run of ${key} blocks for 30 s`, ALL);
    const serial = await users.setSpec(key, { ...PLAIN, busyMs: 1000 });
    await clock.sleep(700);
    await workers.find(({ watchdog }) => watchdog!.objects.includes(object))?.watchdog!.block(object, 30_000);
    await clock.sleep(2000);
    const runs = checker.runs.filter((run) => run.key === key && run.serial === serial);
    if (runs[1] && runs[1].at < runs[0]!.at + 30_000)
      world.violate({ guarantee: 2, key, text: "it lost its lease while it was blocked" });
  },

  async function namespaceHangs(world: World) {
    const { users, trace, cluster } = world;
    trace.add("scenario", "the runs of 30 keys in lent hang", ALL);
    const keys = Array.from({ length: 30 }, (_, index) => `lenthang${index}`);
    const setAll = (busyMs) =>
      Promise.all(keys.map((key) => users.setSpec(key, { ...PLAIN, parts: [], busyMs })));
    await setAll(8000);
    await servesHealthyKeys(world, 4000, 2500);
    await setAll(0);
    for (const name of keys) await cluster.delete({ ...Widget, namespace: "lent", name }, {});
  },
];
