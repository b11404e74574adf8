// Work for every key of a function.
import { refOf } from "../api/objects.js";
import { decodeEnvelope } from "../bus/envelope.js";
import { scan } from "../bus/scan.js";
import { subjects } from "../bus/subjects.js";
import { publishWork } from "../bus/work.js";
import type { Router, Trigger } from "../runtime/route.js";
import type { Assignment } from "./assignment.js";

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
