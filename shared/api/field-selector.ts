// Field selectors, read as the API server reads them.
import { isRecord } from "../util/json.js";
import { UsageError } from "./errors.js";
import { kindId, type KindRef, type KubeObject } from "./objects.js";

/** Text such as `spec.nodeName=n1,status.phase!=Failed`, or fields that must all have these values. */
export type FieldSelector = string | Readonly<Record<string, string>>;

export interface FieldTerm {
  field: string;
  value: string;
  equals: boolean;
}

/** Where a field's value is: the first of `paths` that is set, and otherwise `unset`. */
interface Source {
  paths?: string[];
  unset?: string;
}

const REFERENCE = ["apiVersion", "kind", "namespace", "name", "uid", "resourceVersion", "fieldPath"];
const plain = (...fields: string[]): Record<string, Source> =>
  Object.fromEntries(fields.map((field) => [field, {}]));

const EVERY_KIND = plain("metadata.name", "metadata.namespace");
const BUILT_IN: Record<string, Record<string, Source>> = {
  Pod: {
    ...plain("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName"),
    ...plain("status.phase", "status.podIP", "status.nominatedNodeName"),
    "spec.hostNetwork": { unset: "false" },
  },
  Event: {
    ...plain("reason", "reportingComponent", "type", ...REFERENCE.map((name) => `involvedObject.${name}`)),
    source: { paths: ["source.component", "reportingComponent"] },
  },
  Namespace: plain("status.phase"),
  Node: { "spec.unschedulable": { unset: "false" } },
  Secret: { type: { unset: "Opaque" } },
  Service: plain("spec.clusterIP", "spec.type"),
  "Job.batch": { "status.successful": { paths: ["status.succeeded"], unset: "0" } },
  "CertificateSigningRequest.certificates.k8s.io": plain("spec.signerName"),
};

const TERM = /(?:\\.|[^,])+/gs;
const PARTS = /^([\w./-]+)(!=|==?)((?:\\[\\,=]|[^\\=])*)$/s;

/** The text form of a selector. Throws if it is malformed. */
export function fieldSelectorText(selector: FieldSelector): string {
  if (typeof selector === "string") {
    fieldTerms(selector);
    return selector;
  }
  const refuse = refusing(selector);
  if (!isRecord(selector)) refuse("it must be text or a map of fields");
  const terms = Object.entries(selector).map(([field, value]) => {
    if (typeof value !== "string") refuse(`the value of ${JSON.stringify(field)} must be a string`);
    if (!/^[\w./-]+$/.test(field)) refuse(`${JSON.stringify(field)} is not the path of a field`);
    return `${field}=${value.replace(/[\\,=]/g, "\\$&")}`;
  });
  return terms.sort().join(",");
}

export function fieldTerms(text: string): FieldTerm[] {
  return (text.match(TERM) ?? []).map((term) => {
    const [, field = "", operator, value = ""] =
      PARTS.exec(term) ??
      refusing(text)(`expected field=value or field!=value with no spaces, not ${JSON.stringify(term)}`);
    return { field, value: value.replace(/\\(.)/g, "$1"), equals: operator !== "!=" };
  });
}

/** "" matches everything. */
export function compileFieldSelector(text: string): (object: KubeObject) => boolean {
  const terms = fieldTerms(text);
  return (object) => terms.every(({ field, value, equals }) => (fieldOf(object, field) === value) === equals);
}

/** The field as text, which is how selectors compare it. */
export function fieldOf(object: KubeObject, field: string): string {
  const { paths = [field], unset = "" } = sourceOf(object, field) ?? {};
  const values = paths.map((path) =>
    path.split(".").reduce<unknown>((at, name) => (isRecord(at) ? at[name] : undefined), object),
  );
  const value = values.find((one) => one !== undefined && one !== null && one !== "");
  return value === undefined ? unset : `${value as string | number | boolean}`;
}

/** Whether a built-in kind is known to be selectable by this field. */
export function isBuiltInField(kind: KindRef, field: string): boolean {
  return sourceOf(kind, field) !== undefined;
}

export function isMetadataField(field: string): boolean {
  return Object.hasOwn(EVERY_KIND, field);
}

function sourceOf(kind: KindRef, field: string): Source | undefined {
  const fields = isMetadataField(field) ? EVERY_KIND : (BUILT_IN[kindId(kind)] ?? {});
  return Object.hasOwn(fields, field) ? fields[field] : undefined;
}

function refusing(selector: FieldSelector): (why: string) => never {
  return (why) => {
    throw new UsageError(`bad field selector ${JSON.stringify(selector)}: ${why}`);
  };
}
