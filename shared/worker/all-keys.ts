// Work for every key of a function.
import { refOf } from "../api/objects.js";
import { decodeEnvelope } from "../protocol/envelope.js";
import { scan } from "../adapters/nats/scan.js";
import { subjects } from "../protocol/subjects.js";
import { publishWork } from "../records/work.js";
import type { Router, Trigger } from "../runtime/router.js";
import type { Assignment } from "./context.js";

export async function enqueueAll(
  assignment: Assignment,
  router: Router,
  trigger: Trigger,
  signal: AbortSignal,
): Promise<void> {
  const { fn, bus, self, grants } = assignment;
  for await (const batch of scan(bus, "EVENTS", subjects.events(fn.for, "*"), { signal })) {
    await Promise.all(
      batch.map(async ({ text }) => {
        const envelope = decodeEnvelope(text);
        if (envelope?.type !== "upsert" || !router.concerns(envelope.object)) return;
        const { namespace, name } = refOf(envelope.object);
        if (await grants.allows(fn.for, namespace))
          await publishWork(bus, self.subscription, "bulk", { key: { namespace, name }, trigger });
      }),
    );
  }
}
