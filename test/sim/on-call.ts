// What a person on call does in the middle of the other faults, and the calm scenario for guarantee 14.
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { refOf } from "../../shared/api/objects.js";
import { perform } from "../../shared/inspect/commands/perform.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { FUNCTION, homeOf, PLAIN, Widget } from "../workload/objects.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

export const PAUSED = "kube-sluice.dev/paused";

/** Through a forwarder, which may never answer. */
function send({ nats, clock }: World, verb: string, request: object) {
  const bus = new MemoryBus(nats, clock);
  return bus.ask(subjects.command(verb, FUNCTION), JSON.stringify(request), 5000).catch(() => {});
}

function annotate({ cluster }: World, name: string, value: string | null) {
  const patch = { metadata: { annotations: { [PAUSED]: value } } };
  return cluster
    .patch({ ...Widget, namespace: homeOf(name), name }, patch, { manager: "user" })
    .catch(() => {});
}

const aWhile = ({ clock, random }: World) => clock.sleep(random.between(50, 6000));
const aKey = ({ users, random }: World) => random.pick([...users.cold, "hot0", "hot1", "lenthot"]);

export const ON_CALL_FAULTS = {
  "pause the function or a namespace": {
    weight: 1,
    target: () => "a pause",
    isShared: true,
    async strike(world: World) {
      const namespace = world.random.pick([undefined, "home", "lent"]);
      await send(world, "pause", { namespace });
      await aWhile(world);
      await send(world, "resume", { namespace });
    },
  },
  "pause a primary": {
    weight: 2,
    target: aKey,
    isShared: true,
    async strike(world: World, name) {
      await annotate(world, name, "true");
      await aWhile(world);
      await annotate(world, name, null);
    },
  },
  "retry keys": {
    weight: 1,
    target: aKey,
    isShared: true,
    strike: (world: World, name) =>
      send(world, "retry", world.random.pick([{ failing: true }, { namespace: homeOf(name), name }])),
  },
};

/** A command can be lost, and a restore or a wipe can bring a pause back. Resolves to whether there was one. */
export async function liftPauses(world: World): Promise<boolean> {
  const { nats, clock, cluster } = world;
  const annotated = cluster.objects(Widget).filter(({ metadata }) => metadata.annotations?.[PAUSED]);
  for (const widget of annotated) await annotate(world, refOf(widget).name, null);
  const [stored] = nats.streamNames.includes("CONTROL")
    ? nats.stream("CONTROL").matching(subjects.pause(FUNCTION))
    : [];
  const isPaused = stored !== undefined && JSON.parse(stored.text).pauses.length > 0;
  if (isPaused) await perform(new MemoryBus(nats, clock), "resume", FUNCTION, {}).catch(() => {});
  return isPaused || annotated.length > 0;
}

/** Guarantee 14: a pause holds within 2 s, and nothing is written under it. The rest that follows shows the catching up. */
export async function pauseHolds(world: World) {
  const { users, clock, checker, cluster, trace, time } = world;
  trace.add("scenario", "the function is paused, and all Widgets change", ALL);
  void send(world, "pause", {});
  await clock.sleep(2000);
  const since = time.now;
  const [deleted, ...changed] = users.cold;
  await cluster.delete({ ...Widget, namespace: homeOf(deleted!), name: deleted! }, {});
  for (const key of changed) await users.setSpec(key, PLAIN);
  await clock.sleep(5000);
  const run = checker.runs.find(({ at }) => at >= since);
  if (run || checker.changedAt >= since)
    world.violate({ guarantee: 14, key: run?.key ?? "", text: "it was run or written under a pause" });
  await send(world, "resume", {});
}
