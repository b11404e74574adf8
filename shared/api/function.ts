// A function: one controller, made of a kind and a `reconcile`.
import type { Logger } from "pino";
import { z } from "zod";
import { isRecord } from "../util/json.js";
import type { FailurePolicy, Hooks, Mutate, Operation, Validate } from "./admission.js";
import type { Context } from "./context.js";
import { type Duration, toMillis } from "./duration.js";
import { messageOf } from "./errors.js";
import { checkHooks, hookOptions, standaloneSchema, standsAlone } from "./hook-options.js";
import type { ObjectOf, StatusOf } from "./infer.js";
import type { Handlers, OnlyKnownStatus } from "./known-status.js";
import { type MetricDefinitions, type MetricsOf, metricsOption } from "./metrics.js";
import { isDnsLabel } from "./names.js";
import type { KindRef, KubeObject } from "./objects.js";
import { checked, listOf, options, satisfying, text } from "./options.js";
import { type Backoff, pacingOptions } from "./pacing.js";
import { type Selector, selectorText } from "./selector.js";

export interface RunResult<Status = Record<string, unknown>> {
  /** The whole of this function's status: fields that it no longer returns are removed. */
  status?: Status;
  /** Runs again after this long, even if nothing changes. */
  requeueAfter?: Duration;
  /** False for a run that has not applied all its children, as when it returns early. It then deletes none. */
  prune?: boolean;
}

/** A kind, with how much of it the function is to be sent. `ctx.get` of the rest asks the API server. */
export interface Narrowed<K extends KindRef = KindRef, Text = string> {
  readonly kind: K;
  /** Only objects with these labels wake a key, also as they enter or leave. */
  readonly selector?: Text;
  /** Only `apiVersion`, `kind` and `metadata` are sent, and given to `map`. */
  readonly metadataOnly?: boolean;
}

export interface Watch<K extends KindRef = KindRef> extends Narrowed<K, Selector> {
  /**
   * The primaries to wake when `object` changes. It must be pure. Without it, a change wakes those whose last
   * run asked `ctx.get` for the object, or made a `ctx.list` that it enters, leaves or is in.
   */
  readonly map?: (
    object: K extends { apiVersion: "v1"; kind: "Secret" }
      ? Pick<ObjectOf<K>, "apiVersion" | "kind" | "metadata">
      : ObjectOf<K>,
  ) => { name: string; namespace?: string }[];
}

const VERBS = [
  "get",
  "list",
  "watch",
  "create",
  "update",
  "patch",
  "delete",
  "deletecollection",
  "bind",
  "escalate",
  "use",
] as const;

/** Something that a function does beyond what `for`, `owns` and `watches` imply. */
export interface Right {
  readonly kind: KindRef;
  readonly verbs: readonly (typeof VERBS)[number][];
  /** Such as "status" or "scale", in place of the object itself. */
  readonly subresource?: string;
  /** Only the objects of these names. */
  readonly names?: readonly string[];
  /** One namespace, or "*" for all. Defaults to the worker's scope. */
  readonly namespace?: string;
}

/** What a function takes over from the operator that it replaces. */
export interface Adopt {
  /** Its field managers. Their fields in children and in the status become the function's, to apply or to lose. */
  readonly managers?: readonly string[];
  /** Its finalizers on primaries. They are removed after `finalize`. */
  readonly finalizers?: readonly string[];
}

type SetupHook<Resource> = (context: { log: Logger; signal: AbortSignal }) => Resource | Promise<Resource>;

type Handler<Primary, Status, Resource = unknown, Metrics = unknown> = (
  object: Primary,
  ctx: Context<Resource, Metrics>,
) => RunResult<Status> | void | Promise<RunResult<Status> | void>;

export interface FunctionDefinition<
  For extends KindRef,
  Watched extends readonly KindRef[],
  Resource = undefined,
  Seen extends Operation = "CREATE" | "UPDATE",
  Metrics extends MetricDefinitions = Record<never, never>,
> {
  /** A DNS label. It names the field manager and the finalizer, so keep it stable. */
  name: string;
  /** The primary kind. A function with no `reconcile` may have several. */
  for: For | readonly For[];
  /** Kinds of children. A change to a child wakes its owner. */
  owns?: readonly (KindRef | Narrowed<KindRef, Selector>)[];
  /** Other kinds whose changes matter. */
  watches?: { readonly [Index in keyof Watched]: Watch<Watched[Index]> };
  /** Further rights, for the RBAC that `sluice manifests` writes. */
  rights?: readonly Right[];
  /** Narrows the primaries by label. */
  selector?: Selector;
  /** Whether a successful run deletes the children that it no longer applies. Defaults to false. */
  prune?: boolean;
  /** Takes over the objects of an earlier operator. */
  adopt?: Adopt;
  /** The longest that a run may take. Defaults to 5 minutes. */
  timeout?: Duration;
  /** Runs each key again this long after its last successful run, or up to a tenth sooner. */
  every?: Duration;
  /** How long a key waits after a failure. */
  backoff?: Backoff;
  /** Limits the calls of `reconcile` and `finalize`, across all keys and replicas. It may be a fraction. */
  runsPerSecond?: number;
  /**
   * The type of a condition that Sluice keeps in the primary's status, such as "Reconciled". It is False while the runs
   * have been failing for 5 s or more, and True after a run has succeeded.
   */
  condition?: string;
  /** Its own metrics, by name. A run updates them through `ctx.metrics`. */
  metrics?: Metrics;
  /** Every key runs again when this changes. Defaults to a hash of the source. */
  version?: string;
  /**
   * Makes what effects need, such as a connection pool, once in each worker. No key runs there until it has succeeded,
   * and it is retried until then. A replay never calls it. If it takes an argument, TypeScript infers its result only
   * with a `teardown` after it, or with a type on that argument.
   */
  setup?: SetupHook<Resource>;
  /** Is given what `setup` returned, after the worker's last run. */
  teardown?: (resource: NoInfer<Resource>) => unknown;
  /** A function that has `mutate` or `validate` may do without. */
  reconcile?: NoInfer<Handler<ObjectOf<For>, StatusOf<For>, Resource, MetricsOf<Metrics>>>;
  /** Runs before the primary is deleted. Its presence manages a finalizer. */
  finalize?: NoInfer<Handler<ObjectOf<For>, StatusOf<For>, Resource, MetricsOf<Metrics>>>;
  /** Changes a primary before it is stored: edit the object, or return another. */
  mutate?: NoInfer<Mutate<ObjectOf<For>>>;
  /** Judges a primary before it is stored: call `request.deny` to refuse it. */
  validate?: NoInfer<Validate<ObjectOf<For>, Seen>>;
  /** What the hooks are asked about. Defaults to "CREATE" and "UPDATE". Only `validate` sees a "DELETE". */
  operations?: readonly Seen[];
  /** Whether a write is refused when a hook fails or no worker answers. Defaults to "Fail", which refuses it. */
  failurePolicy?: FailurePolicy;
}

/** A checked function with its defaults filled in, as `defineFunction` returns it and the runtime reads it. */
export interface SluiceFunction extends Hooks {
  readonly name: string;
  readonly for: KindRef;
  readonly owns: readonly KindRef[];
  /** The entries of `owns`, if any of them is narrowed. */
  readonly narrowedOwns?: readonly Narrowed[];
  readonly watches: readonly (Watch & Narrowed)[];
  readonly rights: readonly Right[];
  /** In Kubernetes' text form; "" matches everything. */
  readonly selector: string;
  readonly prune: boolean;
  readonly adopt?: Required<Adopt>;
  readonly timeoutMs: number;
  /** Both are in milliseconds. */
  readonly every?: number;
  readonly backoff?: { first?: number; max?: number };
  readonly runsPerSecond?: number;
  readonly condition?: string;
  readonly metrics?: MetricDefinitions;
  readonly version?: string;
  /** Finds the files, other than modules, that are part of its source. Absolute. */
  readonly files?: () => string[];
  /** Its logic is a program or an endpoint. */
  readonly external?: true;
  readonly setup?: SetupHook<unknown>;
  readonly teardown?: (resource: unknown) => unknown;
  readonly reconcile: Handler<KubeObject, Record<string, unknown>>;
  readonly finalize?: Handler<KubeObject, Record<string, unknown>>;
}

/** A function with hooks and no `reconcile`. It needs no events, so it subscribes to nothing. */
export interface StandaloneFunction
  extends Hooks, Pick<SluiceFunction, "name" | "rights" | "selector" | "timeoutMs"> {
  readonly for: readonly KindRef[];
}

export type AnyFunction = SluiceFunction | StandaloneFunction;

const DEFAULT_TIMEOUT_MS = 5 * 60_000;
/** Node fires a timer of more than 2^31 ms at once. */
const MAX_TIMEOUT_MS = 24 * 24 * 3_600_000;

const kindFields = z.object(
  {
    apiVersion: text('a version or group/version, such as "v1" or "apps/v1"', (value) =>
      /^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/.test(value),
    ),
    kind: text('the name of a kind, such as "ConfigMap"', (value) => /^[A-Za-z][-A-Za-z0-9]*$/.test(value)),
  },
  'must be a kind: the result of defineKind, or such as { apiVersion: "v1", kind: "ConfigMap" }',
);

/** Checks a kind and passes on the very object, schemas and all. */
const kind = z.custom<KindRef>().superRefine((value, ctx) => {
  for (const { path, message } of kindFields.safeParse(value).error?.issues ?? []) {
    ctx.addIssue({ code: "custom", path, message });
  }
});

function callable<T>(): z.ZodType<T> {
  return satisfying("a function", (value) => typeof value === "function");
}

const right = options({
  kind,
  verbs: z
    .array(z.enum(VERBS, `must be one of ${VERBS.join(", ")}`), "must be an array")
    .min(1, "must not be empty"),
  subresource: text('a subresource, such as "status"', isDnsLabel).optional(),
  // To Kubernetes, an empty list of names means every name.
  names: z
    .array(
      text('a name, with no "*"', (value) => /^[^*]+$/.test(value)),
      "must be an array",
    )
    .min(1, "must not be empty; leave it out to mean every object")
    .optional(),
  namespace: text('a namespace, or "*" for all', (value) => value === "*" || isDnsLabel(value)).optional(),
});

const adopt = options({
  // Sluice writes as "sluice" itself, and would then undo its own writes.
  managers: listOf(
    text('the name of a field manager other than "sluice"', (value) => !/^(sluice)?$/.test(value)),
  ),
  finalizers: listOf(
    text(
      "a finalizer other than the garbage collector's",
      (value) => !/^(orphan|foregroundDeletion)?$/.test(value),
    ),
  ),
});

const selector = z.custom<Selector>().transform((given, ctx) => {
  try {
    return selectorText(given);
  } catch (error) {
    ctx.addIssue(`is a ${messageOf(error)}`);
    return z.NEVER;
  }
});

const narrowing = {
  kind,
  selector: selector.optional(),
  metadataOnly: z.boolean("must be true or false").optional(),
};
const narrowed = options(narrowing);

/** A kind's own `kind` is text. */
const owned = z.unknown().transform((given, ctx): Narrowed => {
  const isEntry = isRecord(given) && isRecord(given.kind);
  const { data, error } = narrowed.safeParse(isEntry ? given : { kind: given });
  // A selector on the kind itself would otherwise be ignored.
  if (!isEntry && isRecord(given) && ("selector" in given || "metadataOnly" in given))
    ctx.addIssue("must be { kind, selector, metadataOnly }, with the kind in a field of its own");
  for (const { path, message } of error?.issues ?? [])
    ctx.addIssue({ code: "custom", path: path.slice(isEntry ? 0 : 1), message });
  return data ?? z.NEVER;
});

const definition = options({
  name: text('a DNS label (up to 63 lower-case letters, digits and inner "-")', isDnsLabel),
  for: satisfying<KindRef>(
    "one kind, since the function has a reconcile",
    (value) => !Array.isArray(value),
  ).pipe(kind),
  owns: listOf(owned),
  watches: listOf(options({ ...narrowing, map: callable<Watch["map"]>().optional() })),
  rights: listOf(right),
  selector: selector.default(""),
  prune: z.boolean("must be true or false").default(false),
  adopt: adopt.optional(),
  timeout: satisfying<Duration>(
    'a duration above zero and up to 24 days, such as "30s" or "10m"',
    (value) => {
      const millis = toMillis(value) ?? 0;
      return millis > 0 && millis <= MAX_TIMEOUT_MS;
    },
  ).optional(),
  ...pacingOptions,
  condition: text('the type of a condition, such as "Reconciled"', (value) =>
    /^([a-z0-9][-a-z0-9.]{0,252}\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/.test(value),
  ).optional(),
  metrics: metricsOption,
  version: text("a string that is not empty").optional(),
  setup: callable<SluiceFunction["setup"]>().optional(),
  teardown: callable<SluiceFunction["teardown"]>().optional(),
  reconcile: callable<SluiceFunction["reconcile"]>(),
  finalize: callable<SluiceFunction["finalize"]>().optional(),
  mutate: callable<Mutate>().optional(),
  validate: callable<Validate>().optional(),
  ...hookOptions,
}).refine(({ setup, teardown }) => setup || !teardown, { path: ["teardown"], error: "needs a setup" });

const controller = definition
  .superRefine(checkHooks)
  .refine(({ name, adopt }) => !adopt?.managers.includes(name), {
    path: ["adopt", "managers"],
    error: "has the function's own name; rename the function",
  });
const standalone = standaloneSchema<Omit<StandaloneFunction, "timeoutMs"> & { timeout?: Duration }>(
  definition.shape,
);

type OptionName = keyof FunctionDefinition<KindRef, []>;

/** What a definition gives, by the names of the options that it has. */
type Defined<Given> = "reconcile" extends Given ? SluiceFunction : StandaloneFunction;

/** Defines a controller. Make it, or an array of them, a file's default export. Throws if the definition is wrong. */
export function defineFunction<
  const For extends KindRef,
  const Watched extends readonly KindRef[] = [],
  Resource = undefined,
  Seen extends Operation = "CREATE" | "UPDATE",
  const Metrics extends MetricDefinitions = Record<never, never>,
  Given extends OptionName = OptionName,
  Status = unknown,
  Reconcile = unknown,
  Finalize = unknown,
>(
  this: OnlyKnownStatus<Status, Reconcile, Finalize>,
  given: FunctionDefinition<For, Watched, Resource, Seen, Metrics> & { [Name in Given]?: unknown } & Handlers<
      Status,
      Reconcile,
      Finalize
    >,
): Defined<Given>;
export function defineFunction(given: { name: string; reconcile?: unknown }): AnyFunction {
  if (standsAlone(given)) {
    const { timeout, ...fn } = checked("defineFunction", given.name, standalone, given);
    return { ...fn, timeoutMs: toMillis(timeout) ?? DEFAULT_TIMEOUT_MS };
  }
  const { timeout, owns, ...fn } = checked("defineFunction", given?.name, controller, given);
  return {
    ...fn,
    owns: owns.map((entry) => entry.kind),
    ...(owns.some((entry) => entry.selector || entry.metadataOnly) && { narrowedOwns: owns }),
    timeoutMs: toMillis(timeout) ?? DEFAULT_TIMEOUT_MS,
  };
}

/** Whether `value` came from `defineFunction`, and has a `reconcile`. */
export function isFunction(value: unknown): value is SluiceFunction {
  return isRecord(value) && "timeoutMs" in value && value.reconcile !== undefined;
}

/** Whether `value` came from `defineFunction`, and has only hooks. */
export function isStandalone(value: unknown): value is StandaloneFunction {
  return isRecord(value) && "timeoutMs" in value && standsAlone(value);
}
