// The options of `defineFunction` that concern admission, and the definition of a function that has only hooks.
import { z } from "zod";
import { FAILURE_POLICIES, hasAdmission, type Hooks, OPERATIONS } from "./admission.js";
import { kindId, type KindRef } from "./objects.js";
import { options } from "./options.js";

export const hookOptions = {
  operations: z
    .array(z.enum(OPERATIONS, `must be one of ${OPERATIONS.join(", ")}`), "must be an array")
    .min(1, "must not be empty")
    .optional(),
  failurePolicy: z.enum(FAILURE_POLICIES, 'must be "Fail" or "Ignore"').optional(),
};

/** Refuses an option that would have no effect. */
export function checkHooks(fn: Hooks, ctx: z.RefinementCtx): void {
  const refuse = (option: string, message: string): void =>
    ctx.addIssue({ code: "custom", path: [option], message });
  for (const option of ["operations", "failurePolicy"] as const)
    if (fn[option] && !hasAdmission(fn)) refuse(option, "needs validate or mutate");
  if (fn.operations?.includes("DELETE") && !fn.validate)
    refuse("operations", 'has "DELETE", which only validate can see');
  if (fn.mutate && fn.operations?.every((operation) => operation === "DELETE"))
    refuse("mutate", 'needs "CREATE" or "UPDATE" in operations');
}

/** Whether a definition, not yet checked, is of hooks with no `reconcile`. */
export function standsAlone(given: { reconcile?: unknown; mutate?: unknown; validate?: unknown }): boolean {
  return given?.reconcile === undefined && hasAdmission(given ?? {});
}

const STANDALONE = [
  "name",
  "for",
  "rights",
  "selector",
  "timeout",
  "mutate",
  "validate",
  ...Object.keys(hookOptions),
];

/** `shape` has the options of a function with `reconcile`. The result takes those that suit hooks, and several kinds. */
export function standaloneSchema<Checked extends Hooks>(
  shape: z.ZodRawShape & { for: z.ZodType<KindRef> },
): z.ZodType<Checked> {
  const kinds = z
    .array(shape.for)
    .min(1, "must name a kind")
    .refine((all) => new Set(all.map(kindId)).size === all.length, {
      error: "must name each kind once; a hook sees the writes to all of a kind's versions",
      when: ({ issues }) => issues.length === 0,
    });
  const absent = z.never("needs a reconcile").optional();
  const kept = Object.entries(shape).map(([name, schema]) => [
    name,
    STANDALONE.includes(name) ? schema : absent,
  ]);
  const schema = options({
    ...Object.fromEntries(kept),
    for: z.preprocess((given) => [given].flat(), kinds),
  });
  return (schema as z.ZodType as z.ZodType<Checked>).superRefine(checkHooks);
}
