// `.meta({ immutable: true })` as CEL rules. The API server runs `self == oldSelf` only where a field is there both
// before and after, so a second rule, on an object that is always there, keeps the field from being added or removed.
import { refuseMeta, type Schema } from "./meta.js";

/** The API server refuses a CRD whose rules might cost more than this: one rule, and all together. */
const BUDGET = { rule: 10_000_000, total: 100_000_000 };
/** It takes a value with no bound to fill a whole request. */
const REQUEST_BYTES = 3 * 2 ** 20;

const RESERVED = new Set(
  `true false null in as break const continue else for function if import let loop package namespace return var
  void while`.split(/\s+/),
);
const ESCAPES: Record<string, string> = { __: "underscores", ".": "dot", "-": "dash", "/": "slash" };

/** Where a schema lies. */
interface Place {
  /** Such as "spec.ports[].name". */
  path: string;
  /** The fields that lead here from the nearest anchor: the root, a list's item or a record's value. */
  steps: string[];
  /** Whether any of those steps may be missing. */
  isOptional: boolean;
  /** Collects that anchor's rules. */
  anchorRules: Validation[];
  /** How many values the schema can describe in one object. */
  times: number;
  /** Why nothing here can be immutable. */
  obstacle?: string | undefined;
  /** Shared by the whole schema. */
  whole: { name: string; cost: number };
}

interface Validation {
  rule: string;
  message: string;
}

/** `root`, with rules in place of each `immutable`. Throws a UsageError where the API server would refuse them. */
export function withImmutables(root: Schema, name: string): Schema {
  return anchored(root, { path: "", times: 1, whole: { name, cost: 0 } });
}

function anchored(schema: Schema, outer: Omit<Place, "steps" | "isOptional" | "anchorRules">): Schema {
  const anchorRules: Validation[] = [];
  return withValidations(visit(schema, { ...outer, steps: [], isOptional: false, anchorRules }), anchorRules);
}

function visit(schema: Schema, place: Place): Schema {
  // What lies inside an immutable value needs no rule of its own.
  if (schema.rules?.immutable) return withValidations(schema, [ruleFor(schema, place)]);
  const { items, additionalProperties: values, properties, required = [] } = schema;
  const bounds = { ...schema, ...schema.rules };
  const inside = (member: Schema, step: string, most: number | undefined, obstacle?: string): Schema =>
    anchored(member, {
      ...place,
      path: place.path + step,
      times: place.times * (most ?? Infinity),
      obstacle: place.obstacle ?? obstacle,
    });
  const field = (name: string, inner: Schema): Schema => {
    const isAlwaysThere = !inner.nullable && (required.includes(name) || inner.default !== undefined);
    return visit(inner, {
      ...place,
      path: place.path ? `${place.path}.${name}` : name,
      steps: [...place.steps, name],
      isOptional: place.isOptional || !isAlwaysThere,
    });
  };
  const unkeyed =
    bounds["x-kubernetes-list-type"] === "map"
      ? undefined
      : 'the items of its list have no keys; give the list "x-kubernetes-list-type": "map", or make all of it immutable';
  return {
    ...schema,
    ...(items && { items: inside(items, "[]", bounds.maxItems, unkeyed) }),
    ...(values && { additionalProperties: inside(values, ".*", bounds.maxProperties) }),
    ...(properties && {
      properties: Object.fromEntries(
        Object.entries(properties).map(([name, inner]) => [name, field(name, inner)]),
      ),
    }),
  };
}

/** Also gives the anchor its rule, if the field needs one. */
function ruleFor(schema: Schema, place: Place): Validation {
  const { path, steps, times, whole } = place;
  const refuse = (why: string): never => refuseMeta(`${whole.name} ${path}`, "immutable", why);
  if (place.obstacle) refuse(place.obstacle);
  if (path === "status") refuse("Sluice writes conditions there; give it to a field of the status");
  if (!isTyped(schema)) refuse("CEL cannot see a value of any type; give it one, such as z.looseObject({})");
  if (times === Infinity)
    refuse(
      "the API server limits what a rule may cost; give each list around it a .max(), and each record maxProperties",
    );
  // A comparison costs a tenth of the value's size. The anchor's rule tests each step on the way to the field.
  const costs = [Math.ceil(sizeOf(schema) / 10) + 2, 5 * steps.length ** 2].map((each) => each * times);
  for (const cost of costs) whole.cost += cost;
  if (Math.max(...costs) > BUDGET.rule || whole.cost > BUDGET.total)
    refuse(
      "the rule would cost more than the API server allows; give it, or a list around it, a lower .max()",
    );

  if (place.isOptional) {
    const names = steps.map((name) => celName(name) ?? refuse(`CEL cannot name the field "${name}"`));
    const [has, had] = ["self", "oldSelf"].map((object) =>
      names.map((_, index) => `has(${[object, ...names.slice(0, index + 1)].join(".")})`).join(" && "),
    );
    // A status begins empty, so its fields may be set once.
    place.anchorRules.push(
      path.startsWith("status.")
        ? {
            rule: `!(${had}) || (${has})`,
            message: `${steps.join(".")} is immutable, so it cannot be removed`,
          }
        : {
            rule: `(${has}) == (${had})`,
            message: `${steps.join(".")} is immutable, so it cannot be added or removed`,
          },
    );
  }
  return { rule: "self == oldSelf", message: "is immutable" };
}

function isTyped(schema: Schema): boolean {
  const member = schema.items ?? schema.additionalProperties;
  if (member) return isTyped(member);
  return Boolean(schema.type ?? { ...schema, ...schema.rules }["x-kubernetes-int-or-string"]);
}

/** At least what the API server estimates. */
function sizeOf(schema: Schema): number {
  const { type, maxLength, maxItems, maxProperties, enum: values } = { ...schema, ...schema.rules };
  if (type === "array") return maxItems ?? REQUEST_BYTES / 2;
  if (schema.additionalProperties) return maxProperties ?? REQUEST_BYTES / 2;
  if (type && type !== "string") return 1;
  if (type && maxLength !== undefined) return Math.max(64, 4 * maxLength);
  return type && values ? Buffer.byteLength(values.join("")) : REQUEST_BYTES;
}

/** A field's name as Kubernetes spells it in CEL. Not every name can be spelt. */
function celName(name: string): string | undefined {
  if (RESERVED.has(name)) return `__${name}__`;
  if (!/^[A-Za-z_./-][\w./-]*$/.test(name)) return undefined;
  return name.replace(/__|[./-]/g, (found) => `__${ESCAPES[found]}__`);
}

function withValidations(schema: Schema, added: Validation[]): Schema {
  if (added.length === 0) return schema;
  const all = [...(schema.rules?.["x-kubernetes-validations"] ?? []), ...added];
  return { ...schema, rules: { ...schema.rules, "x-kubernetes-validations": all } };
}
