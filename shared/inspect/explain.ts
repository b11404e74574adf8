// `sluice explain`: what one account's streams say of one object, for each function that has to do with its kind.
import { namesKind } from "../api/kind-names.js";
import { kindId, type KindRef, type ObjectRef, sameKind } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import { controllerOf, markOf } from "../protocol/marks.js";
import type { Scope } from "../protocol/scope.js";
import { subjects } from "../protocol/subjects.js";
import { lastEnvelope } from "../records/cache.js";
import { readAccount } from "./account.js";
import { explainKey, type KeyExplanation, type Served } from "./explain-key.js";
import { type KeyHistory, readHistory } from "./history.js";

/** As the user typed it. */
export interface Asked {
  kind: string;
  namespace: string;
  name: string;
  history?: boolean | undefined;
}

export interface FunctionExplanation {
  function: string;
  scope: Scope;
  object: ObjectRef;
  /** "other" is an object of a kind that the function owns or watches, but no child that Sluice can see. */
  role: "primary" | "child" | "other";
  /** Whether the forwarder has published the object. */
  seen: boolean;
  /** The object's own key or, for a child, its owner's. */
  key?: KeyExplanation;
  /** That key's recent runs, if they were asked for. */
  history?: KeyHistory;
}

export interface Explanation {
  /** Empty if no function has to do with the kind. */
  functions: FunctionExplanation[];
  /** The kinds that this account's functions reconcile. */
  kinds: string[];
  /** What holds up the whole account. */
  warnings: string[];
}

export async function readExplanation(bus: Bus, asked: Asked): Promise<Explanation> {
  const { subscriptions, forwarderAlive, storageWarnings } = await readAccount(bus);
  const aliasesOf = (kind: KindRef): string[] =>
    subscriptions
      .flatMap(({ revisions }) => revisions)
      .flatMap(({ aliases }) => aliases?.[kindId(kind)] ?? []);
  const functions: FunctionExplanation[] = [];
  for (const subscription of subscriptions) {
    const kinds = subscription.kinds.filter((kind) =>
      namesKind(asked.kind, { ...kind, shortNames: aliasesOf(kind) }),
    );
    const served = { subscription, forwarderAlive };
    // A forwarder that has gone still tells which kinds are cluster-scoped.
    const grants = subscription.recorded.lists.flat();
    const locate = ({ apiVersion, kind }: KindRef, namespace: string, name: string): ObjectRef => {
      const global = grants.some(
        (one) => sameKind(one.kind, { apiVersion, kind }) && one.namespaces.includes(""),
      );
      return { apiVersion, kind, namespace: global ? "" : namespace, name };
    };
    for (const kind of kinds)
      functions.push(await explainObject(bus, served, locate(kind, asked.namespace, asked.name), locate));
  }

  // Of a function's several scopes, those that leave the object out are noise if one takes it in.
  const isOutside = ({ key }: FunctionExplanation): boolean => key?.obstacles[0]?.code === "out-of-scope";
  const inside = new Set(functions.filter((one) => !isOutside(one)).map((one) => one.function));
  const shown = functions.filter((one) => !isOutside(one) || !inside.has(one.function));
  for (const one of asked.history ? shown : [])
    if (one.key) one.history = await readHistory(bus, one.function, one.key.object);
  return {
    functions: shown,
    kinds: [...new Set(subscriptions.flatMap(({ kinds }) => kinds.slice(0, 1).map(kindId)))],
    warnings: storageWarnings,
  };
}

async function explainObject(
  bus: Bus,
  served: Served,
  object: ObjectRef,
  locate: (kind: KindRef, namespace: string, name: string) => ObjectRef,
): Promise<FunctionExplanation> {
  const { function: name, scope, kinds } = served.subscription;
  const primary = kinds[0] ?? object;
  const { envelope } = await lastEnvelope(bus, subjects.event(object));
  const about = { function: name, scope, object, seen: envelope?.type === "upsert" };
  if (sameKind(object, primary))
    return { ...about, role: "primary", key: await explainKey(bus, served, object) };

  const metadata = envelope?.object.metadata;
  const controller = metadata && controllerOf(metadata);
  const owner =
    (metadata && markOf(metadata, { name, for: primary })?.owner) ??
    (controller && sameKind(controller, primary) && { namespace: object.namespace, name: controller.name });
  if (!owner) return { ...about, role: "other" };
  return {
    ...about,
    role: "child",
    key: await explainKey(bus, served, locate(primary, owner.namespace, owner.name)),
  };
}
