// Random sequences of writes by several managers, and all that a client can observe while it sends one.
import fc from "fast-check";
import { ApiError } from "../../shared/api/errors.js";
import { managersOf } from "../../shared/api/managed-fields.js";
import { type KindRef, type KubeObject, refOf } from "../../shared/api/objects.js";
import type { Kube, WatchEvent } from "../../shared/ports/kube.js";

/** A map with some of these fields. */
const some = (fields: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const filled = (map: fc.Arbitrary<object>) => map.filter((value) => Object.keys(value).length > 0);
const text = fc.constantFrom("xxxx", "yyyy"); // Each is both a label value and base64.

/** What a write says of an object. In a merge patch, any field may be null. */
function contentOf({ kind }: KindRef, isPatch: boolean) {
  const field = (value: fc.Arbitrary<unknown>) => (isPatch ? fc.option(value, { freq: 4 }) : value);
  const map = field(filled(some({ a: field(text), b: field(text) })));
  // A real server stores an empty list that is applied to a custom resource, and hides it. The model drops it.
  const minLength = isPatch ? 0 : 1;
  const finalizers = field(
    fc.shuffledSubarray(["example.com/a", "example.com/b", "example.com/c"], { minLength }),
  );
  const metadata = some({ labels: map, finalizers });
  if (kind === "ConfigMap") return some({ metadata, data: map });
  if (kind === "Secret") return some({ metadata, data: map, stringData: filled(some({ b: text, c: text })) });
  const conditions = fc.uniqueArray(
    fc.record({
      type: fc.constantFrom("A", "B", "C"),
      status: fc.constantFrom("True", "False"),
      reason: fc.constant("Because"),
      message: fc.constant("so"),
      lastTransitionTime: fc.constant("2024-01-02T03:04:05Z"),
    }),
    { selector: ({ type }) => type, minLength: 1, maxLength: 3 },
  );
  const spec = filled(some({ text: field(text), map, list: field(fc.subarray([1, 2])) }));
  return some({ metadata, spec, status: filled(some({ text: field(text), conditions: field(conditions) })) });
}

export function scripts(kind: KindRef) {
  const guard = fc.constantFrom("none", "none", "none", "none", "current", "current", "stale", "other uid");
  const common = {
    manager: fc.constantFrom("ann", "bob", "cy"),
    guard,
    toStatus: kind.apiVersion === "v1" ? fc.constant(false) : fc.constantFrom(false, false, true),
    dryRun: fc.constantFrom(false, false, false, false, false, true),
  };
  const operation = fc.record({
    op: fc.constantFrom("add", "remove", "test"),
    path: fc.constantFrom("/metadata/labels/a", kind.apiVersion === "v1" ? "/data/a" : "/spec/text"),
    value: text,
  });
  const step = (verb: string, weight: number, body: fc.Arbitrary<any>) => ({
    weight,
    arbitrary: fc.record({ verb: fc.constant(verb), body, ...common }),
  });
  const steps = fc.oneof(
    step("apply", 8, contentOf(kind, false)),
    step("patch", 4, contentOf(kind, true)),
    step("patch", 1, fc.tuple(operation)),
    step("create", 1, contentOf(kind, false)),
    step("delete", 1, fc.constant({})),
  );
  return fc.array(steps, { minLength: 1, maxLength: 20, size: "max" });
}

type Script = ReturnType<typeof scripts> extends fc.Arbitrary<infer Value> ? Value : never;

/** Each step's outcome, and then the watch events. Versions and uids are numbered in the order of their first sight. */
export async function observe(kube: Kube, kind: KindRef, namespace: string, name: string, script: Script) {
  const ref = { ...kind, namespace, name };
  const numbering = () => {
    const seen = new Map<string, number>();
    return (value?: string) => value && (seen.get(value) ?? seen.set(value, seen.size + 1).size);
  };
  const [uidOf, versionOf] = [numbering(), numbering()];
  const portable = (object: KubeObject | undefined) => {
    if (!object) return undefined;
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp, ...metadata } = object.metadata;
    const managers = managersOf(object)?.map(({ manager, operation, subresource = "", fieldsV1 }) => [
      `${manager} ${operation} ${subresource}`,
      fieldsV1,
    ]);
    return {
      ...object,
      metadata: { ...metadata, uid: uidOf(uid), resourceVersion: versionOf(resourceVersion) },
      isDeleting: Boolean(deletionTimestamp),
      managers: managers && Object.fromEntries(managers),
    };
  };

  // Writes to a second object mark where the script's events begin and end.
  const mark = (at: string) =>
    kube.apply(
      { ...kind, metadata: { namespace, name: `${name}-mark`, labels: { at } } },
      { manager: "mark" },
    );
  const start = await mark("start");
  const observed: unknown[] = [];
  let current: KubeObject | undefined;
  for (const { verb, body, manager, guard, toStatus, dryRun: isDry } of script) {
    // A real dry run that creates an object echoes the precondition as its version.
    const dryRun = isDry && (current !== undefined || guard === "none");
    const { uid, resourceVersion = "1" } = current?.metadata ?? {};
    const precondition = {
      none: undefined,
      current: { uid, resourceVersion },
      stale: { resourceVersion: "1" },
      "other uid": { uid: "another", resourceVersion },
    }[guard];
    const manifest = { ...kind, ...body, metadata: { ...body.metadata, namespace, name } };
    const options = {
      manager,
      dryRun,
      precondition,
      subresource: toStatus ? ("status" as const) : undefined,
    };
    const send = {
      apply: () => kube.apply(manifest, options),
      patch: () => kube.patch(ref, body, options),
      create: () => kube.create(manifest, { manager, dryRun }),
      delete: () => kube.delete(ref, precondition ?? {}),
    }[verb]!;
    const answer = await send().then(portable, (error) => {
      if (!(error instanceof ApiError)) throw error;
      return `${error.constructor.name} ${error.code} ${error.reason}`;
    });
    current = await kube.get(ref);
    observed.push({ answer, stored: portable(current) });
  }

  const end = await mark("end");
  for (const { type, object } of await eventsUntil(kube, start.metadata.resourceVersion, end))
    if (object.metadata.name === name) observed.push({ type, object: portable(object) });
  return observed;
}

/** The events of `last`'s kind and namespace after version `from`, up to the one that shows `last`. */
export async function eventsUntil(kube: Kube, from: string, last: KubeObject, metadataOnly = false) {
  const events: Exclude<WatchEvent, { type: "BOOKMARK" }>[] = [];
  const options = {
    namespace: refOf(last).namespace,
    resourceVersion: from,
    timeoutSeconds: 60,
    metadataOnly,
  };
  for await (const batch of kube.watch(refOf(last), options)) {
    for (const event of batch) {
      if (event.type === "BOOKMARK") continue;
      events.push(event);
      if (event.object.metadata.resourceVersion === last.metadata.resourceVersion) return events;
    }
  }
  throw new Error("the watch ended before the last write's event");
}
