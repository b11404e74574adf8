// A capture on disk: JSON Lines. The first line gives the format's version, and each other line is one record.
import { z } from "zod";
import { isSecret, type KubeObject } from "../../api/objects.js";
import { travelling } from "../../protocol/envelope.js";
import { RunRecord } from "../../protocol/run-record.js";
import { stringifyExact } from "../../util/exact-json.js";
import { isRecord } from "../../util/json.js";
import type { CaptureRecord } from "./records.js";

const NEWEST = 2;

const header = (version: number): string => `${JSON.stringify({ format: "sluice-capture", version })}\n`;

export const HEADER = header(1);
/** Comes before the first run record. A Sluice that knows no run records stops there, and asks for an upgrade. */
export const RUNS_HEADER = header(2);

export function encodeRecord({ type, at, ...rest }: CaptureRecord): string {
  return `${stringifyExact({ type, at: new Date(at).toISOString(), ...rest })}\n`;
}

/** Throws if `value` is the header of a format that this Sluice does not read. */
export function isHeader(value: unknown): boolean {
  if (!isRecord(value) || value.format !== "sluice-capture") return false;
  if (value.version === 1 || value.version === NEWEST) return true;
  if (typeof value.version !== "number" || value.version < NEWEST)
    throw new Error("the header has no valid format version");
  throw new Error(
    `the capture has format version ${value.version}, and this Sluice reads up to version ${NEWEST}: upgrade Sluice`,
  );
}

const isText = (value: unknown): value is string => typeof value === "string";
const isName = (value: unknown): value is string => isText(value) && value !== "";
const isTextMap = (value: unknown): boolean => isRecord(value) && Object.values(value).every(isText);
const isListOf = (value: unknown, is: (item: unknown) => boolean): boolean =>
  Array.isArray(value) && value.every(is);
const isOwner = (value: unknown): boolean =>
  isRecord(value) && isText(value.apiVersion) && isText(value.kind) && isText(value.name);

function expect(holds: boolean, field: string, what: string): asserts holds {
  if (!holds) throw new Error(`${field} must be ${what}`);
}

/** Checks the fields that the runtime relies on. By hand, since it runs for each of a million lines. */
export function checkObject(value: unknown): asserts value is KubeObject {
  expect(isRecord(value), "the object", "a mapping");
  expect(isName(value.apiVersion), "apiVersion", "text");
  expect(isText(value.kind) && /^[a-z][a-z\d-]*$/i.test(value.kind), "kind", "a name such as ConfigMap");
  expect(isRecord(value.metadata), "metadata", "a mapping");
  const { name, namespace = "", uid = "", resourceVersion, generation = 0 } = value.metadata;
  const { labels = {}, annotations = {}, ownerReferences = [], finalizers = [] } = value.metadata;
  expect(isName(name), "metadata.name", "text");
  expect(isText(namespace), "metadata.namespace", "text");
  expect(isText(uid), "metadata.uid", "text");
  expect(isText(resourceVersion), "metadata.resourceVersion", "text");
  expect(typeof generation === "number", "metadata.generation", "a number");
  expect(isTextMap(labels), "metadata.labels", "a mapping of names to text");
  expect(isTextMap(annotations), "metadata.annotations", "a mapping of names to text");
  expect(isListOf(ownerReferences, isOwner), "metadata.ownerReferences", "a list of owners");
  expect(isListOf(finalizers, isText), "metadata.finalizers", "a list of names");
}

/** Without its zone, a time would depend on the machine that reads it. */
const TIME = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:?\d\d)$/;

export function timeOf(value: unknown): number {
  return isText(value) && TIME.test(value) ? Date.parse(value) : NaN;
}

/** Undefined for the header that announces run records. */
export function decodeRecord(value: unknown): CaptureRecord | undefined {
  expect(isRecord(value), "a record", "a JSON object");
  if (isHeader(value) && value.version === NEWEST) return undefined;
  if (isHeader(value)) throw new Error("a second capture begins here: replay one at a time");
  const { type, object, partial = false, kind, namespaces, reason } = value;
  const at = timeOf(value.at);
  expect(!Number.isNaN(at), "at", "a time such as 2030-01-31T12:00:00.000Z");
  switch (type) {
    case "snapshot":
    case "upsert":
    case "delete":
      checkObject(object);
      expect(typeof partial === "boolean", "partial", "true or false");
      return isSecret(object)
        ? { type, at, object: travelling(object), partial: true }
        : { type, at, object, partial };
    case "covered":
      expect(
        isRecord(kind) && isName(kind.apiVersion) && isName(kind.kind),
        "kind",
        "an apiVersion and a kind",
      );
      expect(namespaces === "all" || isListOf(namespaces, isText), "namespaces", 'a list of names, or "all"');
      return {
        type,
        at,
        kind: { apiVersion: kind.apiVersion, kind: kind.kind },
        namespaces: namespaces as string[] | "all",
      };
    case "run": {
      const { data: run, error } = RunRecord.safeParse(value.run);
      if (run) return { type, at, run };
      const { path, message } = error.issues[0]!;
      throw new Error(`the run record is damaged: ${z.core.toDotPath(["run", ...path])}: ${message}`);
    }
    case "gap":
      expect(isText(reason), "reason", "text");
      return { type, at, reason };
    case "end":
      return { type, at };
    default:
      throw new Error("type must be snapshot, upsert, delete, covered, run, gap or end");
  }
}
