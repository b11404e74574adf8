// Every NATS subject is built and taken apart here, so that no name can add a token or a wildcard to one.
//
//   EVENTS    the newest state of each watched object: both the workers' events and their cache
//   WORK      keys to check
//   TIMERS    keys to check later
//   LEASES    each key's lease and memo, the other leases, heartbeats and flags
//   READERS   which keys have read which objects and lists
//   CONTROL   subscriptions, grants and pauses
//
// Commands, on "sluice.", are requests that no stream stores.
import { unescape } from "node:querystring";
import { groupOf, kindId, type KindRef, objectId, type ObjectRef } from "../api/objects.js";
import { digest } from "../util/hash.js";
import type { Key } from "./keys.js";

export const STREAM_NAMES = ["EVENTS", "WORK", "TIMERS", "LEASES", "READERS", "CONTROL"] as const;
export type StreamName = (typeof STREAM_NAMES)[number] | "HISTORY";

/** In each stream's metadata. It tells a stream from an earlier one of the same name. */
export const STREAM_ID = "sluice.id";
/** On a message of HISTORY, its sequence in EVENTS. */
export const SEQUENCE_HEADER = "Sluice-Sequence";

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

function namespaceOfToken(text: string): string {
  return text === CLUSTER ? "" : text;
}

/** The group and kind tokens. */
function kindTokens(kind: KindRef): string {
  const group = groupOf(kind);
  return `${group === "" ? "core" : group === "core" ? "=63ore" : token(group)}.${token(kind.kind)}`;
}

function keyTokens({ namespace, name }: Key): string {
  return `${placeToken(namespace)}.${token(name)}`;
}

/** No name encodes to a token that ends in this. */
const ASIDE = "==aside";
const LIST = "==list-";
const RUNS = "==runs-";

export const subjects = {
  all: (stream: StreamName): string => `${stream.toLowerCase()}.>`,
  /** Written and deleted again, to see whether there is room. */
  probe: (stream: StreamName): string => `${stream.toLowerCase()}.probe`,

  event: (ref: ObjectRef): string =>
    `events.${placeToken(ref.namespace)}.${kindTokens(ref)}.${token(ref.name)}`,
  events: (kind: KindRef, namespace: string): string =>
    `events.${namespaceToken(namespace)}.${kindTokens(kind)}.*`,
  /** The objects of this kind and name, in every namespace. */
  inAnyNamespace: (ref: ObjectRef): string => `events.*.${kindTokens(ref)}.${token(ref.name)}`,
  allObjects: (stream: "EVENTS" | "HISTORY"): string => `${stream.toLowerCase()}.*.*.*.*`,
  /** From a subject or filter of EVENTS to that of HISTORY, and back. */
  inHistory: (subject: string): string => subject.replace(/^events\./, "history."),
  inEvents: (subject: string): string => subject.replace(/^history\./, "events."),
  /**
   * A function's run records. They look like the copies of one more object of the primary's kind, so every release
   * of the forwarder purges them with that kind's grant. No name encodes to a token that begins with "==".
   */
  runs: (fn: string, kind: KindRef, namespace: string): string =>
    `history.${namespaceToken(namespace)}.${kindTokens(kind)}.${RUNS}${fn}`,
  allRuns: (fn: string): string => `history.*.*.*.${RUNS}${fn}`,
  historyBarrier: "history.barrier",

  work: (subscription: string, lane: string, key: Key, cause: string): string =>
    `work.${subscription}.${lane}.${keyTokens(key)}.${cause}`,
  workIn: (subscription: string, lane: string, namespace = "*"): string =>
    `work.${subscription}.${lane}.${namespaceToken(namespace)}.>`,

  timer: (subscription: string, key: Key): string => `timers.${subscription}.${keyTokens(key)}`,
  timersIn: (subscription: string, namespace = "*"): string =>
    `timers.${subscription}.${namespaceToken(namespace)}.*`,

  /** A key's lease and memo. */
  key: (fn: string, key: Key): string => `leases.key.${fn}.${keyTokens(key)}`,
  /** Where a long run keeps a large memo. It matches `keysIn`, and so is purged with its key. */
  aside: (lease: string): string => lease + ASIDE,
  keysIn: (fn: string, namespace = "*"): string => `leases.key.${fn}.${namespaceToken(namespace)}.*`,
  /** The latest booking under a function's `runsPerSecond`, in any scope. */
  rate: (fn: string): string => `leases.rate.${fn}`,
  resync: (subscription: string): string => `leases.sweep.${subscription}`,
  orphans: (subscription: string): string => `leases.orphans.${subscription}`,
  hasSoftChildren: (subscription: string): string => `leases.soft.${subscription}`,
  due: (subscription: string): string => `leases.due.${subscription}`,
  unserved: (subscription: string): string => `leases.unserved.${subscription}`,
  audit: (subscription: string): string => `leases.audit.${subscription}`,
  setup: (subscription: string): string => `leases.setup.${subscription}`,
  resumed: (subscription: string): string => `leases.resumed.${subscription}`,
  /** Matches each of the eight above. */
  recordsOf: (subscription: string): string => `leases.*.${subscription}`,
  heartbeat: (subscription: string, revision: string): string => `leases.workers.${subscription}.${revision}`,
  replica: (subscription: string, id: string): string => `leases.replicas.${subscription}.${token(id)}`,
  replicasOf: (subscription: string): string => `leases.replicas.${subscription}.*`,
  forwarder: (id: string): string => `leases.forwarder.${id}`,
  published: (forwarder: string): string => `leases.published.${forwarder}`,
  timersLeader: "leases.scheduler",
  /** Written whenever a forwarder has published a list. */
  listed: "leases.listed",

  reader: (fn: string, object: ObjectRef, key: Key): string =>
    `readers.${fn}.${digest(objectId(object))}.${keyTokens(key)}`,
  readersOf: (fn: string, object: ObjectRef): string => `readers.${fn}.${digest(objectId(object))}.>`,
  /** It matches `readersIn`, and so is purged with its key. */
  lister: (fn: string, bucket: string, key: Key, list: string): string =>
    `readers.${fn}.${bucket}.${keyTokens(key)}${LIST}${list}`,
  listersIn: (fn: string, bucket: string): string => `readers.${fn}.${bucket}.>`,
  /** It belongs to no key, and has a token less. */
  pattern: (fn: string, kind: KindRef, id: string): string => `readers.${fn}.${digest(kindId(kind))}.${id}`,
  allReaders: (fn: string): string => `readers.${fn}.>`,
  readersIn: (fn: string, namespace = "*"): string => `readers.${fn}.*.${namespaceToken(namespace)}.*`,

  subscription: (subscription: string, revision: string): string =>
    `control.subscription.${subscription}.${revision}`,
  grants: (subscription: string, forwarder: string): string => `control.grants.${subscription}.${forwarder}`,
  pause: (fn: string): string => `control.pause.${fn}`,
  command: (verb: string, fn: string): string => `sluice.${verb}.${fn}`,
  /** Where NATS announces each write to a subject of CONTROL. */
  changed: (subject: string): string => `changed.${subject}`,
};

export function streamOf(subject: string): string {
  return subject.slice(0, subject.indexOf(".")).toUpperCase();
}

/** In `filter`, "*" stands for any one token, and ">" for one or more at the end. */
export function matcherOf(filter: string): (subject: string) => boolean {
  const tokens = filter
    .split(".")
    .map((one) => ({ "*": "[^.]+", ">": ".+" })[one] ?? one.replace(/\W/g, "\\$&"));
  const pattern = new RegExp(`^${tokens.join("\\.")}$`);
  return (subject) => pattern.test(subject);
}

const NAMESPACE_AT: Record<string, number> = {
  EVENTS: 1,
  HISTORY: 1,
  TIMERS: 2,
  WORK: 3,
  LEASES: 3,
  READERS: 3,
};

/** The parts of subjects that `subjects` has built. */
export const parseSubject = {
  /** Of an event, or of a key's work, timer, lease or reader. */
  namespace: (subject: string): string =>
    namespaceOfToken(subject.split(".")[NAMESPACE_AT[streamOf(subject)] ?? 0] ?? ""),
  isRuns: (subject: string): boolean => subject.includes(`.${RUNS}`),
  isLister: (subject: string): boolean => subject.includes(LIST),
  /** The same for all lists of one key. */
  listerKey: (subject: string): string => subject.split(LIST)[0]!.split(".").slice(3).join("."),
  isAside: (subject: string): boolean => subject.endsWith(ASIDE),
  /** Of a key's lease, or of an event. A name that was cut stays so. */
  key(subject: string): Key {
    const name = subject.split(".")[4] ?? "";
    return {
      namespace: this.namespace(subject),
      name: unescape(name.replaceAll("_", ".").replaceAll("=", "%")),
    };
  },
  /** Of a command. */
  function: (subject: string): string => subject.split(".")[2] ?? "",
  verb: (subject: string): string => subject.split(".")[1] ?? "",
  /** Of a timer, or of a record in CONTROL. */
  subscription: (subject: string): string => subject.split(".")[streamOf(subject) === "TIMERS" ? 1 : 2] ?? "",
  /** Of a forwarder's lease, or of its grants. */
  forwarder: (subject: string): string => subject.split(".")[streamOf(subject) === "LEASES" ? 2 : 3] ?? "",
  /** For an object's subject, the filter of all objects of its kind in its namespace. */
  siblings: (subject: string): string => `${subject.slice(0, subject.lastIndexOf("."))}.*`,
};
