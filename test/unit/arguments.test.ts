import { expect, it } from "vitest";
import { createContext } from "../../shared/runtime/context.js";

const kind = { apiVersion: "v1", kind: "ConfigMap" };
const object = { ...kind, metadata: { name: "a" } };
// With no API server to call, a call that got past its check would fail with another message.
const ctx = createContext({ fn: {}, env: {} }, object, {}, new AbortController().signal);

it.each([
  ["list", [kind, { labelSelector: "a=b" }], 'there is no option "labelSelector"'],
  ["list", [kind, "other"], "the options must be an object"],
  ["list", ["ConfigMap"], "the first argument needs an apiVersion and a kind"],
  ["get", [kind, "a"], "the name is missing"],
  ["apply", [object, "none"], "the options must be an object"],
  ["apply", [object, { dryRun: true }], 'there is no option "dryRun"'],
  ["patch", [object], "the patch must be an object or an array"],
  ["patch", [object, {}, "status"], "the options must be an object"],
  ["patch", [object, {}, { subresource: "../b" }], 'subresource must be a name such as "status" or "scale"'],
  ["apply", [object, { existing: "refuses" }], 'existing must be "adopt" or "refuse"'],
  ["create", [{ ...kind, metadata: { generateName: "" } }], "the name is missing"],
  ["create", [object, { existing: "refuse" }], 'there is no option "existing"'],
  ["evict", [object], "only a Pod can be evicted"],
  ["delete", [kind, { name: "a" }], "the name is missing"],
  ["delete", [object, { cascade: "orphan" }], 'there is no option "cascade"'],
  [
    "delete",
    [object, { propagationPolicy: "orphan" }],
    'propagationPolicy must be "Background", "Foreground" or "Orphan"',
  ],
  ["delete", [object, { gracePeriodSeconds: -1 }], "gracePeriodSeconds must be a whole number, 0 or more"],
])("a wrong call of ctx.%s sends nothing, and shows the right one (%#)", async (call, args, problem) => {
  await expect(ctx[call](...args)).rejects.toThrow(`${problem}: the call is ctx.${call}(`);
});
