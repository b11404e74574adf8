// Converts an object between the versions of its kind, by way of the stored one.
import { checkedCopy, isRecord, wireCopy } from "../util/json.js";
import { messageOf } from "./errors.js";
import { type AnyFunction, isStandalone } from "./function.js";
import { isDefinedKind, type Kind, type Version } from "./kind.js";
import { kindId, type KubeObject, sameKind } from "./objects.js";

export const CONVERSION_PATH = "/convert";

/**
 * Where a CRD sends conversions until a worker takes them on. There is no such Service, so they fail. With no webhook
 * at all, the API server would store one version's fields as another's.
 */
export const UNSERVED = { namespace: "default", name: "no-sluice-worker-converts-this-kind" };

export const needsWebhook = ({ versions = [] }: Kind): boolean => versions.some(({ toStored }) => toStored);

/** The kinds whose conversions a worker serves: those that its functions reconcile or own. */
export function convertedKinds(functions: readonly AnyFunction[]): Kind[] {
  return functions
    .flatMap((fn) => (isStandalone(fn) ? [] : [fn.for, ...fn.owns]))
    .filter(isDefinedKind)
    .filter((kind) => !kind.external && needsWebhook(kind))
    .filter((kind, index, all) => all.findIndex((other) => sameKind(other, kind)) === index);
}

/** `object` as `apiVersion` has it. It is not changed. */
export function convert(kind: Kind, object: KubeObject, apiVersion: string): KubeObject {
  if (object.apiVersion === apiVersion) return object;
  const [from, to] = [object.apiVersion, apiVersion].map((wanted) => {
    const version = kind.versions?.find((one) => one.apiVersion === wanted);
    if (!version && wanted !== kind.apiVersion) throw new Error(`${kindId(kind)} has no version ${wanted}`);
    return version;
  });
  const stored = { ...through(from, "toStored", object), apiVersion: kind.apiVersion };
  return { ...through(to, "fromStored", stored), apiVersion };
}

function through(
  version: Version | undefined,
  way: "toStored" | "fromStored",
  object: KubeObject,
): KubeObject {
  const conversion = version?.[way];
  if (!conversion) return object;
  const { metadata, spec, status } = object;
  try {
    const result = conversion(wireCopy({ metadata, spec: spec ?? {}, status: status ?? {} }));
    if (!isRecord(result) || !isRecord(result.spec)) {
      // Nothing else will await it.
      if (result instanceof Promise) result.catch(() => {});
      throw new Error("it must return { spec }, and cannot be async");
    }
    const { labels = metadata.labels, annotations = metadata.annotations } = result.metadata ?? {};
    const { conditions, observedGeneration } = isRecord(status) ? status : ({} as Record<string, unknown>);
    const converted = {
      ...object,
      metadata: { ...metadata, labels, annotations },
      // What the object lacks is not made up.
      spec: spec && result.spec,
      status: status && { ...(result.status ?? status), conditions, observedGeneration },
    };
    return checkedCopy(converted, "the result") as KubeObject;
  } catch (cause) {
    throw new Error(`${way} of ${version.apiVersion} ${object.kind} failed: ${messageOf(cause)}`, { cause });
  }
}
