// The finalizers that a retired function leaves behind. One name serves all of a function's scopes, and any other
// team's function of that name, so the care here is in which objects to leave alone.
import pLimit from "p-limit";
import { hasCode, UsageError } from "../../api/errors.js";
import { type KindRef, type KubeObject, objectId, type ObjectRef, refOf } from "../../api/objects.js";
import type { Bus } from "../../ports/bus.js";
import type { KubeApi, KubeWatch } from "../../ports/kube.js";
import { isGranted } from "../../protocol/grants.js";
import { finalizerOf } from "../../protocol/marks.js";
import type { Scope } from "../../protocol/scope.js";
import { distinctKinds, KindName } from "../../protocol/subscription.js";
import { cachedObjects } from "../../records/cache.js";
import { holdsFinalizer } from "../../runtime/finalizer.js";
import type { GrantedSubscription } from "../account.js";

const AT_ONCE = 8;
const MAX_CONFLICTS = 5;

export function parseKind(text: string): KindRef {
  const cut = text.lastIndexOf("/");
  const kind = KindName.safeParse({ apiVersion: text.slice(0, Math.max(0, cut)), kind: text.slice(cut + 1) });
  if (kind.success) return kind.data;
  throw new UsageError(
    `bad --kind: ${JSON.stringify(text)} is not an apiVersion and a kind, such as example.com/v1/Widget`,
  );
}

function primariesOf(going: GrantedSubscription[]): KindRef[] {
  return distinctKinds(going.flatMap(({ revisions }) => revisions.map(({ kinds }) => kinds[0])));
}

/** A namespace that the scope names counts even when it is forbidden: RBAC is often the first thing to be removed. */
function serves({ recorded: grants, scope }: GrantedSubscription, kind: KindRef, namespace: string): boolean {
  if (grants.allows(kind, namespace)) return true;
  const conflict = grants
    .grantsFor(kind, "*")
    .some((one) => one.namespace === namespace && one.state === "conflict");
  return !conflict && !scope.selector && scope.namespaces?.includes(namespace) === true;
}

/** A scope that stays is judged by what it asks for: it may be waiting for a forwarder, or for RBAC. */
function mayServe(
  { scope, recorded: grants }: GrantedSubscription,
  kind: KindRef,
  namespace: string,
): boolean {
  if (namespace !== "" && scope.namespaces?.includes(namespace) === false) return false;
  if (namespace === "" || !scope.selector || grants.lists.length === 0) return true;
  return grants.grantsFor(kind, "*").some((one) => one.namespace === namespace || one.namespace === "*");
}

/** As far as EVENTS knows. */
export async function knownHolders(
  bus: Bus,
  fn: string,
  going: GrantedSubscription[],
  staying: GrantedSubscription[],
): Promise<ObjectRef[]> {
  const holders = new Map<string, ObjectRef>();
  const { signal } = new AbortController();
  for (const kind of primariesOf(going)) {
    for await (const objects of cachedObjects(bus, kind, signal)) {
      for (const object of objects.filter((one) => holdsFinalizer(one, fn))) {
        const ref = { ...refOf(object), ...kind };
        const served = (known: GrantedSubscription): boolean => serves(known, kind, ref.namespace);
        if (going.some(served) && !staying.some((one) => mayServe(one, kind, ref.namespace)))
          holders.set(objectId(ref), ref);
      }
    }
  }
  return [...holders.values()];
}

interface Release {
  fn: string;
  going: GrantedSubscription[];
  staying: GrantedSubscription[];
  /** With a kind, all of `scope` is searched, whatever was granted. */
  kind: KindRef | undefined;
  scope: Scope;
}

export async function releaseFinalizers(
  kube: KubeApi & KubeWatch,
  { fn, going, staying, kind: given, scope }: Release,
  say: (line: string) => void,
): Promise<void> {
  const limit = pLimit(AT_ONCE);
  let released = 0;
  for (const kind of given ? [given] : primariesOf(going)) {
    const { namespaced } = await kube.resource(kind);
    const asked = going.length === 1 && going[0] ? going[0].scope : scope;
    const places = !namespaced ? [""] : given ? await namespacesOf(kube, asked) : servedBy(going, kind);
    const partial = going.some(({ recorded: grants, scope: its }) => {
      const states = grants.grantsFor(kind, "*").map(({ state }) => state);
      return !(namespaced && its.namespaces) && (states.length === 0 || !states.every(isGranted));
    });
    if (partial && !given) {
      say(
        `Only where ${fn} is granted ${kind.kind} is searched. ` +
          `For the rest, give --kind ${kind.apiVersion}/${kind.kind} and --watch-namespace.`,
      );
    }
    for (const namespace of places) {
      for await (const { items } of kube.pages(kind, { namespace, metadataOnly: true })) {
        const holders = items.filter((object) => {
          const served = (known: GrantedSubscription): boolean =>
            serves(known, kind, object.metadata.namespace ?? "");
          return (
            holdsFinalizer(object, fn) &&
            (given || going.some(served)) &&
            !staying.some((one) => mayServe(one, kind, object.metadata.namespace ?? ""))
          );
        });
        await Promise.all(
          holders.map(async (object) => {
            await limit(release, kube, fn, object);
            say(`Released ${objectId(refOf(object))}`);
          }),
        );
        released += holders.length;
      }
    }
  }
  say(`Removed ${finalizerOf(fn)} from ${released} ${released === 1 ? "object" : "objects"}.`);
}

/** "" is all of them. */
function servedBy(going: GrantedSubscription[], kind: KindRef): string[] {
  const names = going.flatMap(({ recorded: grants, scope }) => [
    ...grants.grantsFor(kind, "*").flatMap(({ namespace, state }) => (isGranted(state) ? [namespace] : [])),
    ...(scope.namespaces ?? []),
  ]);
  return names.includes("*") ? [""] : [...new Set(names)];
}

async function namespacesOf(kube: KubeApi, { namespaces, selector }: Scope): Promise<string[]> {
  if (!selector) return namespaces ?? [""];
  const matching = await kube.list({ apiVersion: "v1", kind: "Namespace" }, { namespace: "", selector });
  return matching.map(({ metadata }) => metadata.name).filter((name) => namespaces?.includes(name) ?? true);
}

/** The list is replaced under a resourceVersion, so no other controller's finalizer is lost or brought back. */
async function release(kube: KubeApi, fn: string, listed: KubeObject): Promise<void> {
  const ref = refOf(listed);
  let object: KubeObject | undefined = listed;
  for (let attempt = 1; object && holdsFinalizer(object, fn); attempt++) {
    const { resourceVersion } = object.metadata;
    const finalizers = object.metadata.finalizers?.filter((name) => name !== finalizerOf(fn));
    try {
      await kube.patch(ref, { metadata: { resourceVersion, finalizers } }, { manager: fn });
      return;
    } catch (error) {
      if (!hasCode(error, 404, 409) || attempt > MAX_CONFLICTS) throw error;
      object = await kube.get(ref);
    }
  }
}
