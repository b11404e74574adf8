// Function files run without a type check, and a misspelt option must not widen a list or change an owner.
import { isDnsLabel } from "../api/names.js";
import { isRecord } from "../util/json.js";

const CALLS = {
  apply: {
    usage: "apply({ apiVersion, kind, metadata: { name } }, { owner?, existing? })",
    options: ["owner", "existing"],
  },
  create: {
    usage: "create({ apiVersion, kind, metadata: { name or generateName } }, { owner? })",
    options: ["owner"],
  },
  get: { usage: "get({ apiVersion, kind }, { name, namespace? })", options: [] },
  list: {
    usage: "list({ apiVersion, kind }, { namespace?, selector?, fieldSelector?, cached? })",
    options: ["namespace", "selector", "fieldSelector", "cached"],
  },
  patch: {
    usage: "patch({ apiVersion, kind, metadata: { name } }, patch, { subresource? })",
    options: ["subresource"],
  },
  delete: {
    usage: "delete({ apiVersion, kind, metadata: { name } }, { propagationPolicy?, gracePeriodSeconds? })",
    options: ["propagationPolicy", "gracePeriodSeconds"],
  },
  evict: { usage: 'evict({ apiVersion: "v1", kind: "Pod", metadata: { name } })', options: [] },
  effect: { usage: "effect(name, (signal, resource) => result, { secret? })", options: ["secret"] },
};

/** What the value of an option must be, in words and as a test. */
const VALUES: Record<string, [string, (value: unknown) => boolean]> = {
  existing: ['"adopt" or "refuse"', (value) => value === "adopt" || value === "refuse"],
  subresource: [
    'a name such as "status" or "scale"',
    (value) => typeof value === "string" && isDnsLabel(value),
  ],
  propagationPolicy: [
    '"Background", "Foreground" or "Orphan"',
    (value) => value === "Background" || value === "Foreground" || value === "Orphan",
  ],
  gracePeriodSeconds: [
    "a whole number, 0 or more",
    (value) => Number.isSafeInteger(value) && Number(value) >= 0,
  ],
};

export function misuse(call: keyof typeof CALLS, problem: string): TypeError {
  return new TypeError(`${problem}: the call is ctx.${CALLS[call].usage}`);
}

/** Quotes no value, since the object may be a Secret. */
export function checkCall(call: keyof typeof CALLS, subject: unknown, options: unknown = {}): void {
  if (!isRecord(subject) || typeof subject.apiVersion !== "string" || typeof subject.kind !== "string")
    throw misuse(call, "the first argument needs an apiVersion and a kind");
  const named = call === "get" ? options : subject.metadata;
  const name = isRecord(named) && (call === "create" ? named.name || named.generateName || null : named.name);
  if (call !== "list" && typeof name !== "string") throw misuse(call, "the name is missing");
  if (call === "evict" && (subject.apiVersion !== "v1" || subject.kind !== "Pod"))
    throw misuse(call, "only a Pod can be evicted");
  if (!isRecord(options)) throw misuse(call, "the options must be an object");
  // Any metadata or reference may say which object to get, so it can have other fields.
  if (call === "get") return;
  const known: string[] = CALLS[call].options;
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) throw misuse(call, `there is no option ${JSON.stringify(unknown)}`);
  for (const [option, [rule, test]] of Object.entries(VALUES))
    if (options[option] !== undefined && !test(options[option]))
      throw misuse(call, `${option} must be ${rule}`);
}
