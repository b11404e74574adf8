// Keeps secret values out of a run record, wherever in an answer or an error they turn up.
import type { Patch } from "../../api/context.js";
import { isSecret, type KubeObject, type Manifest } from "../../api/objects.js";
import { isRecord } from "../../util/json.js";
import { maskOf } from "../mask.js";

export const PLACEHOLDER = "sluice-placeholder";

const isManifest = (value: unknown): value is Manifest =>
  isRecord(value) && typeof value.kind === "string" && isRecord(value.metadata);

const mapFields = (value: object, change: (field: unknown, name: string) => unknown): object =>
  Object.fromEntries(Object.entries(value).map(([name, field]) => [name, change(field, name)]));

/** A copy of `value` in which `change` has replaced each text. What names a Kubernetes object stays. */
export function mapTexts(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change));
  if (!isRecord(value)) return value;
  if (!isManifest(value))
    return Object.fromEntries(
      Object.entries(value).map(([name, field]) => [change(name), mapTexts(field, change)]),
    );
  const { apiVersion, kind, metadata, ...body } = value;
  const { labels, annotations } = metadata;
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, ...(mapTexts({ labels, annotations }, change) as object) },
    ...(mapTexts(body, change) as object),
  };
}

/** What a replay gets for a secret result: the same shape, with no text or number of the original. */
export function placeholderFor(value: unknown, text = PLACEHOLDER): unknown {
  if (typeof value === "string") return text;
  if (typeof value === "number" || typeof value === "bigint") return 0;
  if (Array.isArray(value)) return value.map((item) => placeholderFor(item, text));
  return isRecord(value) ? mapFields(value, (field) => placeholderFor(field, text)) : value;
}

/** All the texts in a value, without the names of its fields. */
export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value ? Object.values(value).flatMap(textsIn) : [];
}

/** A stand-in for a Secret that holds these texts, be they plain or in base64. */
export function secretHolding(texts: string[]): Manifest {
  const values = Object.fromEntries(texts.entries());
  return { apiVersion: "v1", kind: "Secret", metadata: { name: "" }, data: values, stringData: values };
}

export function secretPatchedIn(patch: Patch): Manifest {
  return secretHolding(
    textsIn(Array.isArray(patch) ? patch.map((step) => step?.value) : [patch.data, patch.stringData]),
  );
}

/** The secret values that one run has met. */
export class KnownSecrets {
  readonly #secrets = new Set<Manifest | KubeObject>();
  #mask: ((text: string) => string) | undefined;
  /** How many texts `mask` has changed. */
  hits = 0;

  add(object: Manifest | KubeObject | undefined): void {
    if (object && isSecret(object)) this.#secrets.add(object);
  }

  /** Adds the Secrets that are anywhere in `value`. */
  findIn(value: unknown): void {
    if (isManifest(value)) this.add(value);
    if (typeof value === "object" && value) for (const inner of Object.values(value)) this.findIn(inner);
  }

  /** A copy of `value` whose Secrets hold placeholders. Their values are known from then on. */
  emptied(value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item) => this.emptied(item));
    if (!isRecord(value)) return value;
    if (!isManifest(value) || !isSecret(value)) return mapFields(value, (field) => this.emptied(field));
    this.add(value);
    return {
      ...value,
      // `kubectl apply` copies the values into an annotation.
      metadata: { ...value.metadata, annotations: placeholderFor(value.metadata.annotations) },
      data: placeholderFor(value.data, btoa(PLACEHOLDER)),
      stringData: placeholderFor(value.stringData),
    };
  }

  /** Call it only once all are known. */
  readonly mask = (text: string): string => {
    const left = (this.#mask ??= maskOf([...this.#secrets]))(text);
    if (left !== text) this.hits++;
    return left;
  };
}
