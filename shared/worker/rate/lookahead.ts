// Under a limit of runs a second a lane can be hours long, and NATS delivers it in order. So that one namespace's backlog
// hides no other's, this looks past the head of the lane, and takes one message of each such namespace straight from
// WORK. The message stays there until it is served, so nothing is lost if this replica dies.
import { supervise } from "../../loops/supervise.js";
import { Wakeup } from "../../loops/wakeup.js";
import type { Bus, Delivery, StoredMessage } from "../../ports/bus.js";
import type { Lane } from "../../protocol/consumers.js";
import { parseSubject, subjects } from "../../protocol/subjects.js";
import type { WorkerContext } from "../context.js";
import type { RateLimiter } from "./limiter.js";

/** For each lane and replica. With more namespaces than this, they are drawn at random. */
const MAX_NAMESPACES = 32;
/** A long lane is listed less often. */
const LIST_EVERY_MS = { min: 1000, perMessage: 1 };

/** Runs until the drain. `receive` is as for a consumer. */
export function lookAhead(
  { bus, self, clock, log, drain: signal }: WorkerContext,
  limiter: RateLimiter,
  lane: Lane,
  receive: (delivery: Delivery, freeCredit: () => void) => void,
): Promise<void> {
  const wakeup = new Wakeup(clock);
  /** The namespaces of the messages that were taken, and are not yet served. */
  const taken = new Set<string>();
  /** By namespace, the subjects of the last list. */
  let listed = new Map<string, string[]>();
  let listAt = 0;
  // At random, so that replicas seldom take the same message.
  const draw = <T>(items: T[]): T => items.splice(Math.floor(clock.random() * items.length), 1)[0]!;

  async function take(namespace: string): Promise<void> {
    const left = listed.get(namespace)!;
    const subject = draw(left);
    if (left.length === 0) listed.delete(namespace);
    const message = await bus.last("WORK", subject);
    if (!message) return wakeup.wake();
    let counts = true;
    taken.add(namespace);
    receive(asDelivery(bus, subject, message), () => {
      if (counts) taken.delete(namespace);
      counts = false;
      wakeup.wake();
    });
  }

  return supervise({ clock, log, signal }, async (healthy) => {
    if (limiter.waitingIn(lane).size === 0) {
      listed.clear();
    } else if (clock.elapsed() >= listAt) {
      const all = await bus.subjects("WORK", subjects.workIn(self.subscription, lane));
      listed = byNamespace(all);
      listAt = clock.elapsed() + Math.max(LIST_EVERY_MS.min, all.length * LIST_EVERY_MS.perMessage);
    }
    const waiting = limiter.waitingIn(lane);
    const hidden = [...listed.keys()].filter((name) => !waiting.has(name) && !taken.has(name));
    while (hidden.length > 0 && taken.size < MAX_NAMESPACES && !signal.aborted) await take(draw(hidden));
    healthy();
    await wakeup.sleep(LIST_EVERY_MS.min, signal);
  });
}

function byNamespace(all: string[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const subject of all) {
    const namespace = parseSubject.namespace(subject);
    if (!groups.has(namespace)) groups.set(namespace, []);
    groups.get(namespace)!.push(subject);
  }
  return groups;
}

/** Its ack deletes it. If that fails, the message is delivered in its turn, and needs no run. */
function asDelivery(bus: Bus, subject: string, message: StoredMessage): Delivery {
  async function remove(): Promise<void> {
    // After a wipe, its sequence may be another message's.
    const now = await bus.last("WORK", subject);
    if (now?.seq === message.seq && now.time === message.time) await bus.remove("WORK", message.seq);
  }
  return {
    ...message,
    subject,
    behind: 0,
    attempt: 1,
    header: () => "",
    ack: () => void remove().catch(() => {}),
    nak: () => {},
    inProgress: () => {},
  };
}
