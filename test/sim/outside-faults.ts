// Faults of what a forwarder depends on: room in the account, and a kind's webhook or aggregated server.
import { ApiError } from "../../shared/api/errors.js";
import { ConfigMap, Secret, Widget } from "../workload/objects.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

/** The kind whose lists and watches are broken, and what becomes of each attempt. */
export interface BrokenKind {
  kind: string;
  attempt(): Promise<unknown>;
}

/** Most outlast a lease, and the time until a kind counts as stale. */
const outage = ({ clock, random }: World) => clock.sleep(random.between(1000, 12_000));

const breakKind = (how: "fail" | "hang") => ({
  weight: 1,
  target: () => "a kind",
  async strike(world: World) {
    const { kind } = world.random.pick([Widget, ConfigMap, Secret]);
    world.trace.add("fault", `${kind} is broken`, ALL);
    const mended = outage(world);
    const refusal = new ApiError("the conversion webhook has failed", 500, "InternalError");
    world.brokenKind = { kind, attempt: () => (how === "hang" ? mended : Promise.reject(refusal)) };
    await mended;
    world.brokenKind = undefined;
  },
});

export const OUTSIDE_FAULTS = {
  "fill the account": {
    weight: 1,
    target: () => "the account",
    async strike(world: World) {
      // From no room at all, to enough for a while.
      world.nats.limit = 1 + world.nats.bytes * world.random.pick([0.9, 1, 1.02, 1.2]);
      await outage(world);
      world.nats.limit = Infinity;
    },
  },
  "fail a kind's lists and watches": breakKind("fail"),
  "hang a kind's lists and watches": breakKind("hang"),
};
