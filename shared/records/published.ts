// A grant stays `synced` while a new leader publishes its objects again, as after NATS has lost them. So a leader also
// says which kinds it has listed itself, with no filter. Only then does EVENTS hold all of their objects.
import { z } from "zod";
import { kindId, type KindRef } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import { encodeMessage } from "../protocol/messages.js";
import { subjects } from "../protocol/subjects.js";
import { parseAs } from "../util/json.js";
import { readLease } from "./lease.js";

const Published = z.object({ v: z.literal(1), kinds: z.array(z.string()) });

/** `kinds` are from `kindId`. */
export async function writePublished(bus: Bus, forwarder: string, kinds: string[]): Promise<void> {
  await bus.publish(subjects.published(forwarder), encodeMessage({ kinds }));
}

/** Whether the forwarder has a leader, which has published a list of the kind. */
export async function hasPublished(bus: Bus, forwarder: string, kind: KindRef): Promise<boolean> {
  const [lease, message] = await Promise.all([
    readLease(bus, subjects.forwarder(forwarder)),
    bus.last("LEASES", subjects.published(forwarder)),
  ]);
  const kinds = message && parseAs(Published, message.text)?.kinds;
  return lease.heldFor > 0 && kinds?.includes(kindId(kind)) === true;
}
