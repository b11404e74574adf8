// A list from the cache. A function may prune by what a list lacks, so the cache answers only if it is complete, and is
// behind nothing that the key has written or seen.
import { hasReached, isOlder, type KubeObject, objectId, refOf } from "../api/objects.js";
import type { Cached } from "../ports/cache.js";
import { listId, type ListScope, reaches, scopeTest } from "../protocol/lists.js";
import type { Entry, RememberedList } from "../protocol/memo.js";
import { digest } from "../util/hash.js";
import type { Session } from "./session.js";

const MAX_UNUSED_ANSWERS = 8;
const TAG_LENGTH = 6;
const TAGS = new RegExp(`.{${TAG_LENGTH}}`, "g");

const tagOf = (id: string): string => digest(id).slice(0, TAG_LENGTH);

/** What the memo keeps of a list's answer. */
export function membershipOf(objects: KubeObject[]): Pick<RememberedList, "members" | "newest"> {
  const versions = objects.map(({ metadata }) => metadata.resourceVersion);
  return {
    members: objects.map((object) => tagOf(objectId(refOf(object)))).join(""),
    newest: versions.reduce((newest, version) => (isOlder(newest, version) ? version : newest), "0"),
  };
}

/** A run may fail or return before it gets to a list, and a later run must still know that list's last answer. */
export function answersToKeep({ memo, cachedLists }: Session): RememberedList[] {
  const unused = (memo?.lists ?? [])
    .filter(({ scope, members }) => members !== undefined && !cachedLists.has(listId(scope)))
    .map(({ read, ...answer }) => answer);
  return [...cachedLists.values(), ...unused.slice(0, MAX_UNUSED_ANSWERS)];
}

/** Undefined if the API server has to be asked. */
export async function fromCache(session: Session, scope: ListScope): Promise<KubeObject[] | undefined> {
  const { env, view } = session;
  if (!view.trusted || !env.cache.each) return undefined;
  const selects = scopeTest(scope);
  const mayBeSelected = scopeTest({ ...scope, fieldSelector: "" });
  const found = new Map<string, KubeObject>();
  /** Of all objects in reach, selected or not. */
  const states = new Map<string, State>();
  let isWhole = true;
  const isComplete = await env.cache.each(scope.kind, scope.namespace, ({ object, deleted, partial }) => {
    const id = objectId(refOf(object));
    states.set(id, { version: object.metadata.resourceVersion, deleted });
    if (deleted) return;
    // Metadata that is too large travels as a bare name.
    if (partial && !object.metadata.creationTimestamp) isWhole = false;
    else if (partial || object.apiVersion !== scope.kind.apiVersion) isWhole &&= !mayBeSelected(object);
    else if (selects(object)) found.set(id, object);
  });
  if (!isComplete || !isWhole) return undefined;

  /** The objects of which the cache, or this run, has a state that is as new as the key knows. */
  const current = new Set<string>();
  for (const known of view.versions().filter(({ ref }) => reaches(scope, ref))) {
    const id = objectId(known.ref);
    current.add(id);
    if (!isBehind(states.get(id), known)) continue;
    // What this run has read or written is laid over the cache. Of earlier runs there are only hashes.
    if (!view.hasRead(known.ref) || known.ref.apiVersion !== scope.kind.apiVersion) return undefined;
    const object = view.latest(known.ref);
    if (object && selects(object)) found.set(id, object);
    else found.delete(id);
  }

  const last = session.cachedLists.get(listId(scope)) ?? lastAnswer(session, scope);
  if (last && hasLostMember(last, [...found.keys(), ...current], states)) return undefined;
  const place = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
  return [...found.values()].sort((a, b) => (place(a) < place(b) ? -1 : 1));
}

type State = Pick<Cached, "deleted"> & { version: string };

function isBehind(cached: State | undefined, { version }: Pick<Entry, "version">): boolean {
  if (version === undefined) return cached?.deleted === false;
  return !cached || !hasReached(cached.version, version);
}

function lastAnswer({ memo }: Session, scope: ListScope): RememberedList | undefined {
  return memo?.lists?.find((list) => list.members !== undefined && listId(list.scope) === listId(scope));
}

/** Whether a member of the last answer is missing, and the cache shows no later change that took it out. */
function hasLostMember(
  { members = "", newest = "0" }: RememberedList,
  accountedFor: string[],
  states: Map<string, State>,
): boolean {
  const missing = new Set(members.match(TAGS));
  for (const id of accountedFor) missing.delete(tagOf(id));
  for (const [id, { version }] of states) if (isOlder(newest, version)) missing.delete(tagOf(id));
  return missing.size > 0;
}
