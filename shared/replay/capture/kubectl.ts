// What kubectl prints, and manifests written by hand, as records. They say neither when things happened nor what
// was asked for, so both are derived from the objects alone.
import { isSecret, kindId, type KindRef, type KubeObject, objectId, refOf } from "../../api/objects.js";
import { travelling } from "../../protocol/envelope.js";
import { digest } from "../../util/hash.js";
import { isRecord } from "../../util/json.js";
import type { Kinds } from "../cluster/kinds.js";
import { checkObject, timeOf } from "./format.js";
import type { CaptureRecord, Changed } from "./records.js";

export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** When objects that hold no time are replayed. */
const UNDATED = Date.UTC(2000, 0, 1);
const STEP_MS = { least: 1000, most: 3_600_000 };

/** The latest moment at which the object says that it was written. */
function lastWritten({ metadata, status }: KubeObject): number {
  const each = (list: unknown, field: string): unknown[] =>
    Array.isArray(list) ? list.filter(isRecord).map((item) => item[field]) : [];
  return [
    metadata.creationTimestamp,
    ...each((metadata as { managedFields?: unknown }).managedFields, "time"),
    ...each(isRecord(status) && status.conditions, "lastTransitionTime"),
  ].reduce<number>((latest, time) => Math.max(latest, timeOf(time) || 0), 0);
}

/** The items of a List, or of a typed list such as a PodList. Undefined for anything else. */
export function itemsOf(list: unknown): unknown[] | undefined {
  if (!isRecord(list)) return undefined;
  const { apiVersion, kind, items } = list;
  if (typeof kind !== "string" || !kind.endsWith("List") || !(Array.isArray(items) || items === null))
    return undefined;
  // The API server leaves the kind out of a typed list's items.
  const implied = kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -"List".length) };
  return ((items ?? []) as unknown[]).map((item) => (isRecord(item) ? { ...implied, ...item } : item));
}

export class KubectlInput {
  /** Held back until it is complete, since its newest object gives the time of all. */
  #snapshot: Map<string, KubeObject> | undefined = new Map();
  #at = 0;
  #count = 0;
  #records: CaptureRecord[] = [];
  readonly #covered = new Map<string, { kind: KindRef; namespaces: Set<string> }>();

  constructor(private readonly kinds: Kinds) {}

  add(value: unknown): CaptureRecord[] {
    if (isRecord(value) && "at" in value && !("apiVersion" in value))
      throw new Error("the capture lacks its header line");
    if (isRecord(value) && value.kind === undefined && "object" in value) this.#event(value);
    else this.#objects(value);
    return this.#records.splice(0);
  }

  end(): CaptureRecord[] {
    if (this.#count === 0) throw new Error("it holds no objects");
    this.#endSnapshot();
    return [...this.#records, { type: "end", at: this.#at }];
  }

  #event({ type, object }: Record<string, unknown>): void {
    if (type === "ADDED" || type === "MODIFIED" || type === "DELETED") return this.#objects(object, type);
    if (type === "BOOKMARK") return;
    if (type !== "ERROR") throw new Error("type must be ADDED, MODIFIED, DELETED, BOOKMARK or ERROR");
    this.#endSnapshot();
    const why = isRecord(object) && typeof object.message === "string" ? `: ${object.message}` : "";
    this.#records.push({ type: "gap", at: this.#at, reason: `the watch failed${why}` });
  }

  #objects(value: unknown, change = "ADDED"): void {
    const items = Array.isArray(value) ? (value as unknown[]) : itemsOf(value);
    if (!items && isRecord(value)) return this.#object(value, change);
    if (!items)
      throw new Error(
        "expected a capture, or Kubernetes objects as kubectl get -o json or -o yaml prints them",
      );
    for (const [index, item] of items.entries()) {
      try {
        this.#objects(item, change);
      } catch (cause) {
        throw new Error(`item ${index + 1}: ${(cause as Error).message}`, { cause });
      }
    }
  }

  #object(given: Record<string, unknown>, change: string): void {
    const object = this.#completed(given);
    const written = lastWritten(object);
    delete (object.metadata as { managedFields?: unknown }).managedFields;
    if (object.metadata.annotations?.[LAST_APPLIED] !== undefined) {
      delete object.metadata.annotations[LAST_APPLIED];
      if (Object.keys(object.metadata.annotations).length === 0) delete object.metadata.annotations;
    }
    if (this.#snapshot) {
      this.#at = Math.max(this.#at, written);
      // A watch begins with an ADDED for each object that exists.
      const id = objectId(refOf(object));
      if (change === "ADDED" && !this.#snapshot.has(id)) return void this.#snapshot.set(id, object);
      this.#endSnapshot();
    }
    this.#at += Math.min(Math.max(written - this.#at, STEP_MS.least), STEP_MS.most);
    if (this.#cover(object)) this.#announce(kindId(object));
    this.#emit(change === "DELETED" ? "delete" : "upsert", object);
  }

  /** Gives a manifest what the API server would. */
  #completed(given: Record<string, unknown>): KubeObject {
    const fields = Object.entries(isRecord(given.metadata) ? given.metadata : {});
    const metadata = Object.fromEntries(fields.filter(([, value]) => value !== null && value !== ""));
    const isManifest = metadata.uid === undefined && metadata.resourceVersion === undefined;
    this.#count++;
    metadata.resourceVersion ??= String(this.#count);
    const object: unknown = { ...given, metadata };
    checkObject(object);
    if (isManifest) this.kinds.place(object);
    this.kinds.learn(object, !isManifest);
    // Only a repeated manifest needs a later generation, and any higher number will do for that.
    if (isManifest && object.spec !== undefined)
      metadata.generation ??= this.#snapshot?.has(objectId(refOf(object))) === false ? 1 : this.#count;
    metadata.uid ??= `uid-${digest(objectId(refOf(object)))}`;
    return object;
  }

  #endSnapshot(): void {
    if (!this.#snapshot) return;
    const objects = [...this.#snapshot.values()];
    this.#snapshot = undefined;
    this.#at ||= UNDATED;
    for (const object of objects) this.#cover(object);
    for (const id of this.#covered.keys()) this.#announce(id);
    for (const object of objects) this.#emit("snapshot", object);
  }

  /** A kind is covered in each namespace where it appears. Returns whether this one is new. */
  #cover({ apiVersion, kind, metadata: { namespace = "" } }: KubeObject): boolean {
    const id = kindId({ apiVersion, kind });
    const covered = this.#covered.get(id) ?? { kind: { apiVersion, kind }, namespaces: new Set<string>() };
    this.#covered.set(id, covered);
    return covered.namespaces.size < covered.namespaces.add(namespace).size;
  }

  #announce(id: string): void {
    const { kind, namespaces } = this.#covered.get(id)!;
    this.#records.push({ type: "covered", at: this.#at, kind, namespaces: [...namespaces].sort() });
  }

  #emit(type: Changed["type"], object: KubeObject): void {
    this.#records.push({ type, at: this.#at, object: travelling(object), partial: isSecret(object) });
  }
}
