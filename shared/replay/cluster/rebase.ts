// A capture holds the writes of the controller that was recorded, with nothing to say whose they are. These
// decisions keep them from undoing or repeating those of the replayed code.
import { isDeepStrictEqual } from "node:util";
import { fieldsOf, isEmpty, rebuild } from "../../adapters/memory/kube/fields.js";
import type { KubeObject } from "../../api/objects.js";
import { contains } from "../../protocol/fingerprint.js";
import { isRecord } from "../../util/json.js";

/** Fields whose values a replay cannot be expected to hit. */
const STAMPS = new Set([
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "lastTransitionTime",
]);

/** Whether `captured` has every change that leads from `before` to `after`. */
export function reflects(
  before: unknown,
  after: unknown,
  captured: unknown,
  custom: boolean,
  name = "",
): boolean {
  if (isDeepStrictEqual(before, after)) return true;
  if (STAMPS.has(name)) return captured !== undefined || name === "generation";
  // The API server leaves out most zero values.
  if (captured === undefined) return !after || isEmpty(after);
  const [was, is, has] = [before, after, captured].map((value) => fieldsOf(value, name, custom));
  if (!has || !(is ?? (after === undefined && was))) return contains(captured, after);
  return [...(was?.keys() ?? []), ...(is?.keys() ?? [])].every((field) =>
    reflects(was?.get(field), is?.get(field), has.get(field), custom, field),
  );
}

/** `ours` with the changes that lead from `base` to `theirs`, but for the fields that it has changed itself. */
export function rebased(base: unknown, ours: unknown, theirs: unknown, custom: boolean, name = ""): unknown {
  if (isDeepStrictEqual(base, ours)) return theirs;
  if (isDeepStrictEqual(base, theirs)) return ours;
  const [was, mine, other] = [base, ours, theirs].map((value) => fieldsOf(value, name, custom));
  if (!mine || !other) return base === undefined && contains(theirs, ours) ? theirs : ours;
  return rebuild(theirs, [...other.keys(), ...mine.keys()], (field) =>
    rebased(was?.get(field), mine.get(field), other.get(field), custom, field),
  );
}

/** The parts of a primary's status that a replayed function has given. */
export interface Claim {
  fields: Set<string>;
  conditions: Set<string>;
}

/** A change of status wakes no primary, so nothing would put right what the recorded controller wrote there. */
export function withClaimed(object: KubeObject, ours: KubeObject, claim: Claim): KubeObject {
  const keep = (
    theirs: unknown,
    mine: unknown,
    name: string,
    claimed: (field: string, value: unknown) => boolean,
  ): unknown => {
    const [other, own] = [theirs, mine].map((value) => fieldsOf(value, name, true));
    if (!own) return theirs;
    return rebuild(mine, [...(other?.keys() ?? []), ...own.keys()], (field) => {
      if (claimed(field, own.get(field) ?? other?.get(field))) return own.get(field);
      if (field !== "conditions") return other?.get(field);
      return keep(
        other?.get(field),
        own.get(field),
        field,
        (_, condition) => isRecord(condition) && claim.conditions.has(String(condition.type)),
      );
    });
  };
  if (!isRecord(ours.status)) return object;
  return {
    ...object,
    status: keep(object.status, ours.status, "status", (field) => claim.fields.has(field)),
  };
}

/** Whether two states differ in no more than their version and generation. */
export function sameContent(a: KubeObject, b: KubeObject): boolean {
  const content = ({
    metadata: { resourceVersion, generation, ...metadata },
    ...rest
  }: KubeObject): unknown => [metadata, rest];
  return isDeepStrictEqual(content(a), content(b));
}
