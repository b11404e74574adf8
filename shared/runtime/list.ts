// `ctx.list`. It registers the key for the list's changes, and then asks the cache or the API server.
import type { ListOptions } from "../api/context.js";
import { fieldSelectorText, fieldTerms, isBuiltInField } from "../api/field-selector.js";
import { kindId, type KindRef, type KubeObject, refOf } from "../api/objects.js";
import { selectorText } from "../api/selector.js";
import { isFiltered } from "../protocol/filters.js";
import { describeList, listId, type ListScope } from "../protocol/lists.js";
import { misuse } from "./arguments.js";
import { fromCache, membershipOf } from "./cached-list.js";
import { wakesListers } from "./router.js";
import type { Session } from "./session.js";

/** Beyond either, a list wakes its key as if it had no field selector. */
const MEMBERS = { max: 1000, rounds: 3 };

export async function list(
  session: Session,
  primary: KubeObject,
  { apiVersion, kind: name }: KindRef,
  { namespace = session.ref.namespace, selector = "", fieldSelector = "", cached = false }: ListOptions,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const { fn, env, view, turns } = session;
  const kind = { apiVersion, kind: name };
  signal.throwIfAborted();
  if (typeof cached !== "boolean") throw misuse("list", "cached must be true or false");
  if (cached && !view.isDeclared(kind))
    throw misuse("list", `${kindId(kind)} is not in for, owns or watches, so it is not cached`);
  const { namespaced, custom } = await env.api.resource(kind, signal);
  const scope: ListScope = {
    kind,
    namespace: namespaced && namespace !== "*" ? namespace : "",
    selector: selectorText(selector),
    fieldSelector: fieldSelectorText(fieldSelector),
  };
  // Only the API server knows what else a built-in kind can be selected by.
  const mayUseCache =
    cached &&
    !isFiltered(fn, kind) &&
    (custom || fieldTerms(scope.fieldSelector).every(({ field }) => isBuiltInField(kind, field)));

  async function read(): Promise<KubeObject[]> {
    signal.throwIfAborted();
    const found = mayUseCache ? await fromCache(session, scope) : undefined;
    return found ?? env.api.list(kind, { ...scope, signal });
  }

  return turns.list(kind, async () => {
    const keep = session.keepsRead(kind, scope.namespace || (namespaced ? undefined : ""));
    const objects = await session.noted({ verb: "list", target: describeList(scope), keep }, () =>
      wakesListers(fn, kind) ? registerAndRead(session, scope, read) : read(),
    );
    view.noteList(scope, objects, primary.metadata.uid);
    if (cached) session.cachedLists.set(listId(scope), { scope, ...membershipOf(objects) });
    return objects;
  });
}

/**
 * An event tells an object's former labels, but not its former fields. So to hear of an object that leaves a field
 * selector, the key becomes a reader of each member, and lists again if one was new to it.
 */
async function registerAndRead(
  { registrations }: Session,
  scope: ListScope,
  read: () => Promise<KubeObject[]>,
): Promise<KubeObject[]> {
  await registrations.add(scope);
  if (scope.fieldSelector === "") return read();
  for (let round = 1; round <= MEMBERS.rounds; round++) {
    const members = await read();
    if (members.length > MEMBERS.max) break;
    const areNew = await Promise.all(members.map((member) => registrations.add(refOf(member))));
    if (!areNew.includes(true)) return members;
  }
  await registrations.add({ ...scope, fieldSelector: "" });
  return read();
}
