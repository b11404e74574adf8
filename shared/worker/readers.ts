// The part of routing that only runs know of: which keys have read an object, or listed it.
import { KindMissingError } from "../api/errors.js";
import { isMetadataField } from "../api/field-selector.js";
import { kindId, type KindRef, type KubeObject, refOf } from "../api/objects.js";
import { contentsOf, type Envelope } from "../protocol/envelope.js";
import { describeKey } from "../protocol/keys.js";
import { bucketsFor, needsWholeObject, type Pattern, scopeTest } from "../protocol/lists.js";
import type { Lister } from "../protocol/messages.js";
import { keysThatRead, listersIn, patternsOf, patternsVersion } from "../records/readers.js";
import { type ChangeWake, statesOf, wakesReaders } from "../runtime/router.js";
import { freshRead } from "../util/fresh-read.js";
import type { WorkerContext } from "./context.js";

/** How often echoes ask whether the function has begun to list their kind. */
const ECHOES_ASK_EVERY_MS = 200;

export class ReaderIndex {
  /** By kind. The events that arrive together share one request. */
  readonly #versions = new Map<string, () => Promise<string>>();
  #tick: Promise<void> | undefined;
  /** By kind. */
  readonly #patterns = new Map<string, { version: string; patterns: Promise<Pattern[]> }>();

  constructor(private readonly context: WorkerContext) {}

  /** `beforeWaiting` is given for a likely echo, which may wait a moment for other events. */
  async wakes(kind: KindRef, envelope: Envelope, beforeWaiting?: () => void): Promise<ChangeWake[]> {
    const { fn, bus, router, clock } = this.context;
    if (!router.reachesReaders(statesOf(envelope.object, envelope.former))) return [];
    // No key is known to read or list this kind, so the look-up will most likely find nothing.
    if (beforeWaiting && !wakesReaders(fn, kind) && !this.#patterns.has(kindId(kind))) {
      beforeWaiting();
      await (this.#tick ??= clock
        .sleep(clock.untilTick(ECHOES_ASK_EVERY_MS))
        .then(() => (this.#tick = undefined)));
    }
    const trigger = { why: "change", source: refOf(envelope.object), role: "read" } as const;
    const wakes = new Map<string, ChangeWake>();
    const patterns = await this.#patternsOf(kind);
    for (const pattern of patterns)
      for (const { key, list } of await this.#listers(pattern, envelope))
        wakes.set(describeKey(key), { key, trigger: { ...trigger, list } });
    if (wakesReaders(fn, kind) || patterns.some(({ readsMembers }) => readsMembers))
      for (const key of await keysThatRead(bus, fn.name, trigger.source))
        if (!wakes.has(describeKey(key))) wakes.set(describeKey(key), { key, trigger: { ...trigger } });
    return [...wakes.values()];
  }

  /** A function that lists nothing pays one small request. */
  async #patternsOf(kind: KindRef): Promise<Pattern[]> {
    const { fn, bus } = this.context;
    const id = kindId(kind);
    if (!this.#versions.has(id))
      this.#versions.set(
        id,
        freshRead(() => patternsVersion(bus, fn.name, kind)),
      );
    const version = await this.#versions.get(id)!();
    if (version === "") return [];
    if (this.#patterns.get(id)?.version !== version) {
      const patterns = patternsOf(bus, fn.name, kind);
      patterns.catch(() => this.#patterns.delete(id));
      this.#patterns.set(id, { version, patterns });
    }
    return this.#patterns.get(id)!.patterns;
  }

  async #listers(pattern: Pattern, envelope: Envelope): Promise<Lister[]> {
    const { fn, bus } = this.context;
    const hasFields = contentsOf(envelope) === "whole" && envelope.object.apiVersion === pattern.apiVersion;
    const needsFields = !hasFields && !pattern.fields.every(isMetadataField);
    const object = needsFields ? await this.#whole(envelope.object, pattern.apiVersion) : envelope.object;
    // It is gone, and the keys whose lists had it are its readers.
    if (!object) return [];
    const states = statesOf(object, [envelope.object.metadata, ...envelope.former]);
    const found = await Promise.all(bucketsFor(pattern, states).map((one) => listersIn(bus, fn.name, one)));
    const isInDoubt = ({ list }: Lister): boolean => !hasFields && !needsFields && needsWholeObject(list);
    return found.flat().filter((lister) => isInDoubt(lister) || states.some(scopeTest(lister.list)));
  }

  #whole(object: KubeObject, apiVersion: string): Promise<KubeObject | undefined> {
    return this.context.api
      .get({ ...refOf(object), apiVersion }, this.context.drain)
      .catch((error: unknown) => {
        if (!(error instanceof KindMissingError)) throw error;
        return undefined;
      });
  }
}
