// Secrets in a replay: placeholders for the values that no capture has, and a mask over those that functions write.
import { isDeepStrictEqual } from "node:util";
import type { Patch } from "../../api/context.js";
import { isSecret, type KubeObject } from "../../api/objects.js";
import { contains } from "../../protocol/fingerprint.js";
import { ANNOTATION_PREFIX } from "../../protocol/marks.js";
import { isRecord, wireCopy } from "../../util/json.js";
import type { Write } from "../steps.js";

/** The one key that a captured Secret lists. It stands for all the keys that are not known. */
const PLACEHOLDER = "sluice-placeholder";
const HIDDEN = "(hidden)";

type Values = Record<string, string>;

const encode = (text: string): string => Buffer.from(text).toString("base64");
const dataOf = (secret: KubeObject | undefined): Values => (secret?.data ?? {}) as Values;

/** What a capture can show of a Secret. */
export function visible({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { annotations = {}, ...rest } = metadata;
  const own = Object.entries(annotations).filter(([name]) => name.startsWith(ANNOTATION_PREFIX));
  return {
    apiVersion,
    kind,
    metadata: own.length > 0 ? { ...rest, annotations: Object.fromEntries(own) } : rest,
  };
}

/** The placeholders differ with the version, so that a function notices a rotation. */
export function withPlaceholder(secret: KubeObject): KubeObject {
  const { namespace, name, resourceVersion } = secret.metadata;
  return {
    ...secret,
    data: { [PLACEHOLDER]: encode(`${PLACEHOLDER}:${namespace}/${name}@${resourceVersion}`) },
  };
}

export function isCapturedSecret(object: KubeObject): boolean {
  return isSecret(object) && PLACEHOLDER in dataOf(object);
}

export function hasOnlyPlaceholder(secret: KubeObject): boolean {
  return isDeepStrictEqual(Object.keys(dataOf(secret)), [PLACEHOLDER]);
}

/** Whether a write only gave values where none were known. They may well be the ones that were there. */
export function onlyFillsIn(before: KubeObject, after: KubeObject): boolean {
  return (
    isCapturedSecret(before) && contains(after, before) && isDeepStrictEqual(visible(before), visible(after))
  );
}

/** A function's own copy of an object. A captured Secret answers for any key. */
export function handOut(object: KubeObject): KubeObject {
  const copy = wireCopy(object);
  const stem = isSecret(copy) && dataOf(copy)[PLACEHOLDER];
  if (!stem) return copy;
  copy.data = new Proxy(dataOf(copy), {
    get: (known, key) =>
      typeof key === "symbol" || key in known || key === "toJSON" || key === "then"
        ? (Reflect.get(known, key) as unknown)
        : encode(`${Buffer.from(stem, "base64").toString()}/${key}`),
  });
  return copy;
}

/** A write to a Secret that shows which values change, and none of them. */
export function masked(write: Write): Write {
  if (!isSecret(write.ref)) return write;
  const { intent, before, after } = write;
  return {
    ...write,
    ...(intent !== undefined && { intent: hidePatch(intent as Patch) }),
    ...(before && { before: hide(before) }),
    ...(after && { after: hide(after, before) }),
  };
}

function hidePatch(patch: Patch): unknown {
  if (!Array.isArray(patch)) return hide(patch);
  return patch.map((operation) =>
    "value" in operation && !/^\/metadata\/(?!annotations)/.test(operation.path)
      ? { ...operation, value: HIDDEN }
      : operation,
  );
}

/** Other annotations than Sluice's are hidden too: `kubectl apply` copies the values into one. */
function hide<T extends Record<string, unknown>>(secret: T, before?: KubeObject): T {
  const cover = (values: unknown, was?: Values, shown = (key: string): boolean => !key): unknown =>
    isRecord(values)
      ? Object.fromEntries(
          Object.entries(values).map(([key, value]) => {
            if (value === null || shown(key)) return [key, value];
            return [key, was?.[key] === undefined || was[key] === value ? HIDDEN : "(hidden, changed)"];
          }),
        )
      : values && HIDDEN;
  const metadata = isRecord(secret.metadata) ? secret.metadata : undefined;
  const annotations = cover(metadata?.annotations, before?.metadata.annotations, (key) =>
    key.startsWith(ANNOTATION_PREFIX),
  );
  return wireCopy({
    ...secret,
    metadata: metadata && { ...metadata, annotations },
    data: cover(secret.data, dataOf(before)),
    stringData: cover(secret.stringData),
  });
}
