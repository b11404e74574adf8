// Follows an account's events into a journal. They are read from HISTORY, which has every one, or else from EVENTS,
// where one can replace another unread. Whatever interrupts that is marked as a gap, and then made up for from EVENTS.
import { systemClock } from "../../shared/adapters/clock.js";
import type { Bus, Message } from "../../shared/ports/bus.js";
import type { Extent } from "../../shared/ports/history.js";
import { parseSubject, STREAM_ID, subjects } from "../../shared/protocol/subjects.js";
import { readGrants } from "../../shared/records/control.js";
import type { Journal } from "./journal.js";
import { horizonOf, snapshotAsOf } from "./past.js";
import { originOf, Place } from "./place.js";
import type { Coverage } from "./selection.js";

const SURVEY_EVERY_MS = 500;
/** How long after its event a copy may reach HISTORY. */
const COPY_WITHIN_MS = 2000;
const REVOKED_WITHIN_MS = 1000;

const STORE_CHANGED = "NATS has lost messages, or its history was turned on or off";
const DROPPED = "the history dropped events before they were read";
const NOT_KEPT = "some events never reached the history";
const REPLACED = "an object changed again before its event was read";

/** The account at one moment. */
interface Survey {
  at: number;
  coverage: Coverage;
  events: Extent;
  history: Extent | undefined;
  /** Changes when either stream is made anew. */
  store: string;
}

export class Recorder {
  /** Whether the snapshot has been written. */
  hasBegun = false;
  #place: Place | undefined;
  #clockOffset = 0;

  constructor(private readonly journal: Journal) {}

  /** By the server's clock. */
  get now(): number {
    return systemClock.elapsed() + this.#clockOffset;
  }

  /** In this order: what a grant vouches for is in EVENTS by then, and what comes after is copied after. */
  async #survey(bus: Required<Bus>): Promise<Survey> {
    const coverage = this.journal.selection.coverage(await readGrants(bus));
    const history = await bus.history.extentOf("HISTORY");
    const events = await bus.history.extentOf("EVENTS");
    if (!events) throw new Error("NATS has lost its streams");
    const at = Date.parse(events.ts);
    this.#clockOffset = at - systemClock.elapsed();
    return {
      at,
      coverage,
      events,
      history,
      store: [events, history].map((one) => one?.config.metadata?.[STREAM_ID]).join(),
    };
  }

  async begin(bus: Required<Bus>, sinceMs: number | undefined, signal: AbortSignal): Promise<void> {
    const { journal } = this;
    const survey = await this.#survey(bus);
    const { history, events } = survey;
    const uncovered = journal.selection.uncovered(survey.coverage);
    if (survey.coverage.size === 0)
      journal.warn("nothing that was asked for is being forwarded yet: see sluice status");
    else if (uncovered.length > 0)
      journal.warn(`nothing in ${uncovered.join(", ")} is being forwarded yet: see sluice status`);
    if (sinceMs === undefined) {
      if (!history)
        journal.warn(
          "this account keeps no history, so of quick changes to one object only the last may be seen",
        );
      journal.beganAt = survey.at;
      journal.cover(survey.coverage, survey.at);
      await this.#readEvents(bus, survey, signal);
    } else {
      if (!history)
        throw new Error(
          "--since needs a history, and this account keeps none: see the forwarder's --history",
        );
      const at = Math.max(survey.at - sinceMs, horizonOf(history));
      journal.beganAt = at;
      journal.cover(survey.coverage, at);
      const first = await snapshotAsOf(bus, journal, at, signal);
      if (at > survey.at - sinceMs) {
        const [has, asked] = [survey.at - at, sinceMs].map((millis) => Math.round(millis / 1000));
        journal.gap(`the history goes back only ${has} s of the ${asked} s asked for`, at);
      }
      const read = Math.min(first.HISTORY - 1, history.state.last_seq);
      this.#place = new Place(survey.store, read, Math.min(first.EVENTS - 1, events.state.last_seq));
    }
    this.hasBegun = true;
    journal.output.flush();
  }

  /** Takes all of EVENTS, as the snapshot or to catch up, and goes on from `survey`. */
  async #readEvents(bus: Required<Bus>, survey: Survey, signal: AbortSignal): Promise<Place> {
    const { history, events } = survey;
    const place = new Place(survey.store, (history ?? events).state.last_seq, events.state.last_seq);
    for await (const batch of bus.scan("EVENTS", subjects.all("EVENTS"), { signal })) {
      for (const message of batch) {
        // An object that changes meanwhile comes again, and is then left to its turn.
        const sighting = place.ahead.has(message.subject) ? undefined : this.journal.sighting(message);
        if (!sighting) continue;
        place.ahead.set(sighting.subject, sighting.seq);
        if (this.hasBegun) this.journal.event(sighting, true);
        else this.journal.snapshot(sighting, survey.at);
      }
    }
    return (this.#place = place);
  }

  /** Resolves once `stop` has aborted and all events up to then are written. Throws if NATS cannot be read. */
  async follow(
    bus: Required<Bus>,
    stop: AbortSignal,
    signal: AbortSignal,
    resumed: () => void,
  ): Promise<void> {
    while (!(await this.#followFromPlace(bus, stop, signal, resumed))) this.#place = undefined;
  }

  /** Resolves to false when it has marked a gap, and must catch up. */
  async #followFromPlace(
    bus: Required<Bus>,
    stop: AbortSignal,
    signal: AbortSignal,
    resumed: () => void,
  ): Promise<boolean> {
    const { journal } = this;
    let survey = await this.#survey(bus);
    if (this.#place && this.#hasLostPlace(survey)) return this.#gap(STORE_CHANGED);
    const place = this.#place ?? (await this.#readEvents(bus, survey, signal));
    const stream = survey.history ? "HISTORY" : "EVENTS";
    const options = { signal, follow: true, ticks: true, from: place.read + 1 };
    let [isLast, hasDropped, mayHaveVanished] = [false, false, true];
    for await (const batch of bus.scan(stream, subjects.all(stream), options)) {
      resumed();
      for (const message of batch) {
        if (message.seq !== place.read + 1) {
          journal.gap(survey.history ? DROPPED : REPLACED, message.time);
          // What the history still holds is read before the catching up, which would pass over it.
          hasDropped = survey.history !== undefined;
          mayHaveVanished = true;
          if (!parseSubject.isRuns(message.subject))
            place.through = Math.max(place.through, originOf(message).seq - 1);
        }
        this.#take(message, place);
      }
      const isDrained = !batch.at(-1)?.behind;
      if (hasDropped && isDrained) return false;
      const isReached = (): boolean => !hasDropped && place.through >= survey.events.state.last_seq;
      if (isReached() && !isLast && (stop.aborted || this.now - survey.at > SURVEY_EVERY_MS)) {
        // Only now has all been written that the grants of the last survey vouch for.
        mayHaveVanished = journal.cover(survey.coverage, 0) || mayHaveVanished;
        isLast = stop.aborted;
        survey = await this.#survey(bus);
        if (this.#hasLostPlace(survey)) return this.#gap(STORE_CHANGED);
        journal.output.flush();
      }
      if (isReached()) {
        mayHaveVanished = journal.cover(survey.coverage, 0) || mayHaveVanished;
        if (mayHaveVanished && (isDrained || isLast)) {
          await this.#buryVanished(bus, survey, signal);
          mayHaveVanished = false;
        }
        if (isLast) return true;
      } else if (isDrained && this.now - survey.at > COPY_WITHIN_MS) {
        return this.#gap(this.#hasLostPlace(await this.#survey(bus)) ? STORE_CHANGED : NOT_KEPT);
      }
    }
    return true;
  }

  async #buryVanished(bus: Required<Bus>, survey: Survey, signal: AbortSignal): Promise<void> {
    const present = new Set(await bus.subjects("EVENTS", subjects.all("EVENTS")));
    const suspects = new Set(this.journal.vanished(present, survey.coverage));
    if (suspects.size === 0) return;
    // A revocation empties EVENTS too, a moment before the grants say so.
    await systemClock.sleep(REVOKED_WITHIN_MS, signal);
    signal.throwIfAborted();
    const { coverage } = await this.#survey(bus);
    for (const subject of this.journal.vanished(present, coverage))
      if (suspects.has(subject)) this.journal.bury(subject, survey.at);
  }

  #take(message: Message, place: Place): void {
    place.read = message.seq;
    if (parseSubject.isRuns(message.subject)) return this.journal.run(message);
    const { subject, seq } = originOf(message);
    place.saw(seq);
    if (seq <= (place.ahead.get(subject) ?? 0)) return;
    place.ahead.delete(subject);
    const sighting = this.journal.sighting(message);
    if (sighting) this.journal.event(sighting);
  }

  #hasLostPlace({ store, events, history }: Survey): boolean {
    const place = this.#place;
    return (
      place?.store !== store ||
      events.state.last_seq < place.through ||
      (history ?? events).state.last_seq < place.read
    );
  }

  #gap(reason: string): false {
    this.journal.gap(reason, 0);
    return false;
  }
}
