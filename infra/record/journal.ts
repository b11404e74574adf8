// Turns messages into records. It remembers each object's last version, so that a state that is met twice is
// written once, and an object that vanished unseen is written as deleted.
import { isDeepStrictEqual } from "node:util";
import { isSecret, type KubeObject } from "../../shared/api/objects.js";
import type { Message } from "../../shared/ports/bus.js";
import { contentsOf, decodeEnvelope, type Envelope, travelling } from "../../shared/protocol/envelope.js";
import { RunRecord } from "../../shared/protocol/run-record.js";
import type { Changed } from "../../shared/replay/capture/records.js";
import { parseAs } from "../../shared/util/json.js";
import type { Output } from "./output.js";
import { originOf } from "./place.js";
import type { Redactor } from "./redact.js";
import { type Coverage, covers, type Selection } from "./selection.js";

/** One cause can show many times in a row. */
const SAME_GAP_MS = 2000;

export interface Sighting {
  /** In EVENTS, as is `seq`. */
  subject: string;
  seq: number;
  time: number;
  envelope: Envelope;
}

export class Journal {
  coverage: Coverage = new Map();
  /** The time of the snapshot. */
  beganAt = 0;
  /** By subject, the live objects, cut down to their metadata. */
  readonly #known = new Map<string, KubeObject>();
  /** Those of which only metadata was asked for. */
  readonly #trimmed = new Set<string>();
  #gap = { reason: "", at: 0 };
  #hasUnreadableRuns = false;

  constructor(
    readonly output: Output,
    readonly selection: Selection,
    private readonly redactor: Redactor,
    readonly warn: (message: string) => void,
  ) {}

  /** Undefined if the message is not selected, or is no event. */
  sighting(message: Message): Sighting | undefined {
    const envelope = decodeEnvelope(message.text);
    if (!envelope || !this.selection.has(envelope.object, envelope.object.metadata.namespace))
      return undefined;
    return { ...originOf(message), time: message.time, envelope };
  }

  /** With `again`, the event that brought this very state is still to come, and is written too. */
  snapshot(sighting: Sighting, at: number, again = false): void {
    if (sighting.envelope.type === "delete") return;
    this.#write("snapshot", sighting, at);
    if (again) this.#known.get(sighting.subject)!.metadata.resourceVersion = "";
  }

  /** `isCatchingUp` says that a gap has been marked for it already. */
  event(sighting: Sighting, isCatchingUp = false): void {
    const { type, via, object } = sighting.envelope;
    const { uid, resourceVersion, namespace } = object.metadata;
    const known = this.#known.get(sighting.subject)?.metadata;
    const isFilledIn = contentsOf(sighting.envelope) === "whole" && this.#trimmed.has(sighting.subject);
    const isSame =
      known !== undefined && known.uid === uid && known.resourceVersion === resourceVersion && !isFilledIn;
    if (sighting.envelope.left) this.#known.delete(sighting.subject);
    // EVENTS keeps a tombstone for a while, so catching up meets deletions that have been written.
    if (type === "upsert" ? isSame : !known && (via === "list" || isCatchingUp)) return;
    if (sighting.envelope.left && !known && (via === "list" || isCatchingUp)) return;
    if (via === "list" && !isCatchingUp && covers(this.coverage, object, namespace))
      this.gap("the forwarder found changes by listing, and did not see them happen", sighting.time);
    this.#write(type, sighting, sighting.time);
  }

  /** A run that began before the snapshot saw states that the capture lacks, and is left out. */
  run({ text, time }: Message): void {
    const run = parseAs(RunRecord, text);
    if (!run) {
      if (!this.#hasUnreadableRuns)
        this.warn("some run records are left out: they are damaged, or a later Sluice wrote them");
      this.#hasUnreadableRuns = true;
    } else if (this.selection.has(run.kind, run.key.namespace) && time - run.durationMs >= this.beganAt) {
      for (const call of run.calls)
        if (call.objects?.some((object) => !this.selection.has(object, object.metadata.namespace)))
          delete call.objects;
      this.output.write({ type: "run", at: time, run: this.redactor.applyToRun(run) });
    }
  }

  #write(type: Changed["type"], { subject, envelope }: Sighting, at: number): void {
    const object = this.redactor.apply(travelling(envelope.object));
    const { apiVersion, kind, metadata } = object;
    this.output.write({ type, at, object, partial: contentsOf(envelope) !== "whole" || isSecret(object) });
    if (type !== "delete" && !envelope.left && envelope.holds === "metadata") this.#trimmed.add(subject);
    else this.#trimmed.delete(subject);
    // An object that has left is no longer in EVENTS, and must not be taken for gone.
    if (type === "delete" || envelope.left) this.#known.delete(subject);
    else this.#known.set(subject, { apiVersion, kind, metadata });
  }

  /** The subjects of the objects that are gone. Outside the coverage, not visible is not gone. */
  vanished(present: Set<string>, coverage: Coverage): string[] {
    return [...this.#known]
      .filter(
        ([subject, object]) => !present.has(subject) && covers(coverage, object, object.metadata.namespace),
      )
      .map(([subject]) => subject);
  }

  bury(subject: string, at: number): void {
    this.output.write({ type: "delete", at, object: this.#known.get(subject)!, partial: true });
    this.#known.delete(subject);
  }

  /** Returns whether it has changed. */
  cover(coverage: Coverage, at: number): boolean {
    if (coverage === this.coverage) return false;
    const before = this.output.counts.covered;
    for (const [id, { kind }] of this.coverage)
      if (!coverage.has(id)) this.output.write({ type: "covered", at, kind, namespaces: [] });
    for (const [id, covered] of coverage)
      if (!isDeepStrictEqual(covered, this.coverage.get(id)))
        this.output.write({ type: "covered", at, ...covered });
    this.coverage = coverage;
    return this.output.counts.covered > before;
  }

  /** With `at` 0, it has the time of the record before it. */
  gap(reason: string, at: number): void {
    if (at > 0 && reason === this.#gap.reason && at - this.#gap.at < SAME_GAP_MS) return;
    this.#gap = { reason, at };
    this.output.write({ type: "gap", at, reason });
    this.warn(`gap: ${reason}`);
  }
}
