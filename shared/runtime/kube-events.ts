// Kubernetes Events on the primary. They are a courtesy: losing one never fails a run.
import type { EventInput } from "../api/context.js";
import { hasCode, messageOf } from "../api/errors.js";
import { type KubeObject, kubeTime } from "../api/objects.js";
import type { EventLog, Series } from "../protocol/memo.js";
import { digestJson } from "../util/hash.js";
import { count } from "./event-series.js";
import type { Session } from "./session.js";

const MAX_EVENTS = 25;
const MAX_MESSAGE = 1024;
const EVENT = { apiVersion: "v1", kind: "Event" };

export class EventRecorder {
  readonly #recorded = new Set<string>();
  /** One at a time, since an Event may update the one before it. */
  #sending: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: Session,
    private readonly primary: KubeObject,
    /** Is changed in place. */
    private readonly log: EventLog,
    private readonly countsRepeats: boolean,
  ) {}

  /** For `ctx.event`. */
  record({ type = "Normal", reason, message }: EventInput): void {
    if (typeof reason !== "string" || !reason)
      this.session.env.log.warn(
        "an Event was not recorded: the call is ctx.event({ reason, message, type? })",
      );
    else if (this.#recorded.size < MAX_EVENTS) this.#record({ type, reason, message }, type);
  }

  /** Sluice's own Events have a limit of their own, so that the function's cannot crowd them out. */
  recordOwn(event: Required<EventInput>): void {
    this.#record(event, `own ${event.type}`);
  }

  #record({ type, reason, message: given }: Required<EventInput>, bucket: string): void {
    const { session, primary } = this;
    const { env } = session;
    // The spec stands for the generation, which a status write raises where there is no subresource.
    const id = digestJson([primary.metadata.uid, primary.spec, type, reason, given]);
    if (this.#recorded.has(id)) return;
    this.#recorded.add(id);
    const isRepeat = session.memo?.events.includes(id) ?? false;
    // Counting it again would be a write by a run that has changed nothing.
    if (isRepeat && (!this.countsRepeats || env.offline)) return;

    const event = { type, reason, message: String(given).slice(0, MAX_MESSAGE) };
    const log = env.offline ? { fullAt: {}, series: [] } : this.log;
    const counted = count(log, event, env.clock.now(), bucket);
    if (!counted) return;
    const { series, message } = counted;
    const occurrence = {
      ...event,
      message,
      count: series.count,
      lastTimestamp: kubeTime(new Date(env.clock.now())),
    };
    const send = (): Promise<unknown> =>
      this.#send(id, series, occurrence, isRepeat).catch((error: unknown) =>
        env.log.warn(`the Event ${reason} was not recorded: ${messageOf(error)}`),
      );
    this.#sending = env.offline ? Promise.all([this.#sending, send()]) : this.#sending.then(send);
  }

  async #send(
    id: string,
    series: Series,
    occurrence: Required<EventInput> & { count: number; lastTimestamp: string },
    isRepeat: boolean,
  ): Promise<void> {
    const { fn, env } = this.session;
    const { apiVersion, kind, metadata } = this.primary;
    const { name, uid, namespace: place } = metadata;
    const namespace = place ?? "default";
    const options = { manager: fn.name, signal: env.signal };
    env.assertHeld();
    let expired: string | undefined;
    if (series.name) {
      const { type, reason, ...update } = occurrence;
      try {
        return void (await env.api.patch({ ...EVENT, namespace, name: series.name }, update, options));
      } catch (error) {
        // The Event has expired, or the worker may only create Events. It then says only what is new.
        if (!hasCode(error, 403, 404)) throw error;
        if (error.code === 403 && isRepeat) return;
        if (error.code === 404) expired = series.name;
      }
    }
    const suffix = Buffer.from(digestJson([id, fn.name, new Date(env.clock.now())]), "base64url").toString(
      "hex",
    );
    const event = {
      ...EVENT,
      metadata: { name: expired ?? `${fn.name}.${suffix}`, namespace },
      involvedObject: { apiVersion, kind, name, namespace: place, uid },
      source: { component: fn.name },
      firstTimestamp: occurrence.lastTimestamp,
      ...occurrence,
    };
    await env.api.create(event, options);
    series.name = event.metadata.name;
  }

  /** Waits for what is being sent, and gives the hashes for the memo. */
  async flush(): Promise<string[]> {
    await this.#sending;
    return [...this.#recorded];
  }
}
