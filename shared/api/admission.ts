// What a function's `validate` and `mutate` are given.
import type { Context } from "./context.js";
import type { KindRef, KubeObject, Metadata } from "./objects.js";

export const OPERATIONS = ["CREATE", "UPDATE", "DELETE"] as const;
export type Operation = (typeof OPERATIONS)[number];

export const FAILURE_POLICIES = ["Fail", "Ignore"] as const;
export type FailurePolicy = (typeof FAILURE_POLICIES)[number];

/** An object on its way in. A new one has no uid yet and, under `generateName`, may have no name. */
export type Incoming<Stored> = {
  [Field in keyof Stored]: Field extends "metadata"
    ? Partial<Metadata> & { generateName?: string }
    : Stored[Field];
};

/** A write that the API server asks about. A hook can read, but not write: the request may yet fail. */
export interface AdmissionRequest<
  Stored = KubeObject,
  Seen extends Operation = "CREATE" | "UPDATE",
> extends Pick<Context, "get" | "list" | "log"> {
  readonly operation: Seen;
  /** The stored object, on UPDATE and DELETE. */
  readonly oldObject: Stored | undefined;
  readonly user: { username: string; groups: string[]; uid?: string; extra?: Record<string, string[]> };
  readonly dryRun: boolean;
  /** Refuses the write with this message, and ends the hook. */
  deny(message: string): never;
  /** Shows the client a warning, whether or not the write is allowed. */
  warn(message: string): void;
  /** Aborts when the hook runs out of time. */
  readonly signal: AbortSignal;
}

export type Validate<Stored = KubeObject, Seen extends Operation = Operation> = (
  object: Incoming<Stored>,
  request: AdmissionRequest<Stored, Seen>,
) => void | Promise<void>;

export type Mutate<Stored = KubeObject> = (
  object: Incoming<Stored>,
  request: AdmissionRequest<Stored>,
) => Incoming<Stored> | void | Promise<Incoming<Stored> | void>;

/** The part of a checked function that concerns admission. */
export interface Hooks {
  readonly mutate?: Mutate;
  readonly validate?: Validate;
  readonly operations?: readonly Operation[];
  readonly failurePolicy?: FailurePolicy;
}

/** In the order that the API server calls them. */
export const HOOKS = ["mutate", "validate"] as const;
export type Hook = (typeof HOOKS)[number];

export function hasAdmission(fn: Partial<Record<Hook, unknown>>): boolean {
  return HOOKS.some((hook) => fn[hook]);
}

/** The operations that a hook is asked about. */
export function operationsOf({ operations = ["CREATE", "UPDATE"] }: Hooks, hook: Hook): Operation[] {
  return OPERATIONS.filter((one) => operations.includes(one) && (hook === "validate" || one !== "DELETE"));
}

/** The kinds that a function's hooks are for. */
export function hookedKinds(fn: { for: KindRef | readonly KindRef[] }): KindRef[] {
  return [fn.for].flat();
}
