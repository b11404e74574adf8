// Checks a kind's conversions on one object, as the API server would use them, with no server.
import { convert } from "../api/conversion.js";
import { rootOf } from "../api/crd.js";
import { messageOf } from "../api/errors.js";
import { isDefinedKind, type Kind, type Version } from "../api/kind.js";
import type { Schema } from "../api/meta.js";
import { type KindRef, type KubeObject, type Manifest, sameKind } from "../api/objects.js";
import { validated } from "../api/validate.js";
import { changeLines, fieldChanges } from "../replay/compare/fields.js";
import { isRecord, wireCopy } from "../util/json.js";

/**
 * Converts `given` to every other version of `kind` and back, and returns it in each version, by the version's name.
 * Throws if a field is lost or changed on the way, if a result breaks its version's schema, or if a conversion fails
 * on a part of the object.
 */
export function roundTrip(kind: KindRef, given: Manifest): Record<string, Manifest> {
  if (!isDefinedKind(kind) || !kind.versions?.length)
    throw new TypeError("roundTrip takes a kind that came from defineKind, with versions");
  const { versions } = kind;
  const all = [kind, ...versions];
  const own = all.find(({ apiVersion }) => apiVersion === given?.apiVersion);
  if (!own || !sameKind(kind, given))
    throw new TypeError(
      `roundTrip needs a ${kind.kind} of ${all.map(({ apiVersion }) => apiVersion).join(" or ")}`,
    );

  /** The API server prunes each result and fills in its defaults, in the stored version too. */
  const step = (object: KubeObject, version: Version): KubeObject => {
    const { apiVersion, metadata, spec, status } = convert(kind, object, version.apiVersion);
    const known = pruned(wireCopy({ spec, status }), rootOf(version)) as object;
    try {
      return wireCopy(validated(version, { apiVersion, kind: kind.kind, metadata, ...known }));
    } catch (cause) {
      throw new Error(`the object is not valid as ${apiVersion}: ${messageOf(cause)}`, { cause });
    }
  };
  const start = step(wireCopy(given) as KubeObject, own);
  const stored = step(start, kind);
  const forms = all.map((version) => (version === own ? start : step(stored, version)));

  for (const form of forms) {
    if (form !== start) checkReturn(start, form, step(step(form, kind), own));
    const targets = form.apiVersion === kind.apiVersion ? versions : [kind];
    for (const { apiVersion } of targets) checkParts(kind, form, apiVersion);
  }
  return Object.fromEntries(forms.map((form) => [form.apiVersion.split("/")[1]!, form]));
}

function checkReturn(start: KubeObject, via: KubeObject, back: KubeObject): void {
  const comparable = ({ metadata: { labels = {}, annotations = {} }, spec, status }: KubeObject): object => ({
    metadata: { labels, annotations },
    spec,
    status,
  });
  const changes = fieldChanges(comparable(start), comparable(back))
    // A version may gain an annotation, for what it has no field for.
    .filter(({ path, before }) => !(path.startsWith("metadata.annotations") && before === undefined));
  if (changes.length === 0) return;
  const heading = `the object changes on its way from ${start.apiVersion} to ${via.apiVersion} and back:`;
  throw new Error([heading, ...changes.flatMap(changeLines)].join("\n"));
}

function checkParts(kind: Kind, { spec, status, ...rest }: KubeObject, apiVersion: string): void {
  for (const [path, part] of withoutEachField(wireCopy({ spec, status }))) {
    try {
      convert(kind, { ...rest, ...(part as object) }, apiVersion);
    } catch (cause) {
      const why = "which a server-side apply may leave out";
      throw new Error(`without ${path.slice(1)}, ${why}, ${messageOf(cause)}`, { cause });
    }
  }
}

/** Copies of `value` that each lack one field, with that field's path. */
function* withoutEachField(value: unknown): Generator<[path: string, copy: unknown]> {
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries())
      for (const [path, copy] of withoutEachField(item)) yield [`[${index}]${path}`, value.with(index, copy)];
  } else if (isRecord(value)) {
    for (const name of Object.keys(value)) {
      const { [name]: field, ...others } = value;
      for (const [path, copy] of withoutEachField(field))
        yield [`.${name}${path}`, { ...others, [name]: copy }];
      yield [`.${name}`, others];
    }
  }
}

/** `value`, without the fields that `schema` does not know. */
function pruned(value: unknown, schema: Schema | undefined): unknown {
  if (!schema) return value;
  if (Array.isArray(value)) return value.map((item) => pruned(item, schema.items));
  if (!isRecord(value)) return value;
  const keepsAll = { ...schema, ...schema.rules }["x-kubernetes-preserve-unknown-fields"];
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, field]) => {
      const inner = schema.properties?.[name] ?? schema.additionalProperties;
      return inner || keepsAll ? [[name, pruned(field, inner)]] : [];
    }),
  );
}
