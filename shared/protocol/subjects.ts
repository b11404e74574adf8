// Every NATS subject is built here, so that no name can add a token or a wildcard to one.
import { groupOf, type KindRef, type ObjectRef, objectId } from "../api/objects.js";
import type { Key } from "../runtime/router.js";
import { digest } from "../util/hash.js";

const MAX_TOKEN = 253;
const KEPT_OF_LONG = 200;

/**
 * One token for any text, different for different texts. Letters, digits and "-" stay, "." becomes "_", and any
 * other byte becomes "=" and two hex digits. A long token is cut, and ends in "==" and a hash of the whole.
 */
export function token(text: string): string {
  const encoded = text.replace(/[^A-Za-z0-9-]/gu, (character) =>
    character === "." ? "_" : Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "=$&"),
  );
  if (encoded.length <= MAX_TOKEN) return encoded || "=";
  return `${encoded.slice(0, KEPT_OF_LONG)}==${digest(text)}${digest(`${text}.`)}`;
}

/** Above any that is built here. */
const MAX_SUBJECT = 1024;

/** A request that named such a subject could exceed the protocol's line, and NATS would close the connection. */
export function isOverlong(subject: string): boolean {
  return Buffer.byteLength(subject) > MAX_SUBJECT;
}

/** No namespace has a dot, so none encodes to this. */
const CLUSTER = "_cluster";

/** "" is cluster scope. */
function placeToken(namespace: string): string {
  return namespace === "" ? CLUSTER : token(namespace);
}

/** For a filter, where "*" matches every namespace. */
function namespaceToken(namespace: string): string {
  return namespace === "*" ? "*" : placeToken(namespace);
}

export function namespaceOfToken(text: string): string {
  return text === CLUSTER ? "" : text;
}

/** The group and kind tokens. */
export function kindTokens(kind: KindRef): string {
  const group = groupOf(kind);
  return `${group === "" ? "core" : group === "core" ? "=63ore" : token(group)}.${token(kind.kind)}`;
}

function keyTokens({ namespace, name }: Key): string {
  return `${placeToken(namespace)}.${token(name)}`;
}

export const subjects = {
  event: (ref: ObjectRef): string =>
    `events.${placeToken(ref.namespace)}.${kindTokens(ref)}.${token(ref.name)}`,
  events: (kind: KindRef, namespace: string): string =>
    `events.${namespaceToken(namespace)}.${kindTokens(kind)}.*`,

  work: (subscription: string, lane: string, key: Key, cause: string): string =>
    `work.${subscription}.${lane}.${keyTokens(key)}.${cause}`,
  workIn: (subscription: string, lane: string, namespace = "*"): string =>
    `work.${subscription}.${lane}.${namespaceToken(namespace)}.>`,

  timer: (subscription: string, key: Key): string => `timers.${subscription}.${keyTokens(key)}`,
  timersIn: (subscription: string, namespace = "*"): string =>
    `timers.${subscription}.${namespaceToken(namespace)}.*`,

  key: (fn: string, key: Key): string => `leases.key.${fn}.${keyTokens(key)}`,
  keysIn: (fn: string, namespace = "*"): string => `leases.key.${fn}.${namespaceToken(namespace)}.*`,
  sweep: (subscription: string): string => `leases.sweep.${subscription}`,
  orphans: (subscription: string): string => `leases.orphans.${subscription}`,
  hasSoftChildren: (subscription: string): string => `leases.soft.${subscription}`,
  due: (subscription: string): string => `leases.due.${subscription}`,
  unserved: (subscription: string): string => `leases.unserved.${subscription}`,
  audit: (subscription: string): string => `leases.audit.${subscription}`,
  /** Matches each of the six above. */
  recordsOf: (subscription: string): string => `leases.*.${subscription}`,
  heartbeat: (subscription: string, revision: string): string => `leases.workers.${subscription}.${revision}`,
  forwarder: (id: string): string => `leases.forwarder.${id}`,
  scheduler: "leases.scheduler",
  /** Written whenever a forwarder has published a list. */
  listed: "leases.listed",

  reader: (fn: string, object: ObjectRef, key: Key): string =>
    `readers.${fn}.${digest(objectId(object))}.${keyTokens(key)}`,
  readersOf: (fn: string, object: ObjectRef): string => `readers.${fn}.${digest(objectId(object))}.>`,
  readersIn: (fn: string, namespace = "*"): string => `readers.${fn}.*.${namespaceToken(namespace)}.*`,

  subscription: (subscription: string, revision: string): string =>
    `control.subscription.${subscription}.${revision}`,
  grants: (subscription: string, forwarder: string): string => `control.grants.${subscription}.${forwarder}`,
};
