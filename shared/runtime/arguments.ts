// Function files run without a type check, and a misspelt option must not widen a list or change an owner.
import { isRecord } from "../util/json.js";

const CALLS = {
  apply: { usage: "apply({ apiVersion, kind, metadata: { name } }, { owner? })", options: ["owner"] },
  get: { usage: "get({ apiVersion, kind }, { name, namespace? })", options: [] },
  list: {
    usage: "list({ apiVersion, kind }, { namespace?, selector?, fieldSelector?, cached? })",
    options: ["namespace", "selector", "fieldSelector", "cached"],
  },
  patch: {
    usage: "patch({ apiVersion, kind, metadata: { name } }, patch, { subresource? })",
    options: ["subresource"],
  },
  delete: { usage: "delete({ apiVersion, kind, metadata: { name } })", options: [] },
  effect: { usage: "effect(name, (signal, resource) => result, { secret? })", options: ["secret"] },
};

export function misuse(call: keyof typeof CALLS, problem: string): TypeError {
  return new TypeError(`${problem}: the call is ctx.${CALLS[call].usage}`);
}

/** Quotes no value, since the object may be a Secret. */
export function checkCall(call: keyof typeof CALLS, subject: unknown, options: unknown = {}): void {
  if (!isRecord(subject) || typeof subject.apiVersion !== "string" || typeof subject.kind !== "string")
    throw misuse(call, "the first argument needs an apiVersion and a kind");
  const named = call === "get" ? options : subject.metadata;
  if (call !== "list" && !(isRecord(named) && typeof named.name === "string"))
    throw misuse(call, "the name is missing");
  if (!isRecord(options)) throw misuse(call, "the options must be an object");
  // Any metadata or reference may say which object to get, so it can have other fields.
  if (call === "get") return;
  const known: string[] = CALLS[call].options;
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) throw misuse(call, `there is no option ${JSON.stringify(unknown)}`);
}
