// What tests of teams share: Widgets for the ECHO function, and a look into an account.
import { expect } from "vitest";
import type { NatsConnection } from "nats";
import type { Scope } from "../../shared/protocol/scope.js";
import { scopeId } from "../../shared/protocol/subscription.js";
import { admin } from "./cluster.js";
import { Widget } from "./kinds.js";
import { ConfigMap } from "./system.js";
import { eventually } from "./wait.js";

export const widget = (namespace: string, name: string, text: string) =>
  admin.apply({ ...Widget, metadata: { name, namespace }, spec: { text } });

export const echoed = (namespace: string, name: string, text: string, timeoutMs?: number) =>
  eventually(
    async () => expect((await admin.get({ ...ConfigMap, namespace, name })).data).toEqual({ text }),
    timeoutMs,
  );

/** Of subjects in EVENTS. */
export const namespacesOf = (subjects: string[]) =>
  [...new Set(subjects.map((subject) => subject.split(".")[1]))].sort();

/** Records a subscription as a worker would. */
export function subscribe(connection: NatsConnection, name: string, kinds: object[], scope: Scope = {}) {
  const record = { v: 1, function: name, scope, revision: "r", kinds };
  return connection.request(`control.subscription.${name}_${scopeId(scope)}.r`, JSON.stringify(record));
}
