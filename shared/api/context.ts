// The `ctx` that a function is handed, as its author sees it.
import type { Logger } from "pino";
import type { BodyOf, MergePatchOf, NewBodyOf, ObjectOf } from "./infer.js";
import type { KindRef, Metadata } from "./objects.js";
import type { FieldSelector } from "./field-selector.js";
import type { Selector } from "./selector.js";

/** Enough of an object to address it. Any object that was read or applied will do. */
export interface Target extends KindRef {
  readonly metadata: { name: string; namespace?: string; uid?: string };
}

export interface CreateOptions {
  /**
   * - "controller" (default): the primary becomes the controlling owner. Throws across namespaces.
   * - "soft": no ownerReference; Sluice deletes the object once the primary is gone. Its kind must be in `owns`.
   * - "none": the object outlives the primary.
   */
  owner?: "controller" | "soft" | "none";
}

export interface ApplyOptions extends CreateOptions {
  /** For an object that exists and is not this primary's: "adopt" it (default), or "refuse" with a 409. */
  existing?: "adopt" | "refuse";
}

export interface DeleteOptions {
  /** What becomes of the object's dependents. Defaults to "Background". With "Orphan", they stay. */
  propagationPolicy?: "Background" | "Foreground" | "Orphan";
  /** How long a Pod has to stop. Defaults to the Pod's own setting. */
  gracePeriodSeconds?: number;
}

/** What the subresource "scale" shows of an object. */
export type Scale = {
  apiVersion: "autoscaling/v1";
  kind: "Scale";
  metadata: Metadata;
  /** `replicas` is absent if it is zero. */
  spec: { replicas?: number };
  status: { replicas: number; selector?: string };
};

export interface ListOptions {
  /** Defaults to the primary's. "*" lists across all namespaces. */
  namespace?: string;
  /** A label selector, as for `selector` on a function. */
  selector?: Selector;
  /** Such as `{ "spec.nodeName": "n1" }` or `"status.phase!=Failed"`. */
  fieldSelector?: FieldSelector;
  /** Reads the shared cache, which may lag behind others' writes. The kind must be in `for`, `owns` or `watches`. */
  cached?: boolean;
}

export interface JsonPatchOperation {
  op: "add" | "remove" | "replace" | "move" | "copy" | "test";
  path: string;
  from?: string;
  value?: unknown;
}

/** A JSON merge patch, or a JSON Patch. */
export type Patch = Record<string, unknown> | JsonPatchOperation[];

export interface EventInput {
  /** Defaults to "Normal". */
  type?: "Normal" | "Warning";
  reason: string;
  message: string;
}

export interface ConditionInput {
  type: string;
  status: boolean | "True" | "False" | "Unknown";
  reason: string;
  message?: string;
}

export interface AccessQuestion {
  serviceAccount: { namespace: string; name: string };
  /** Such as "get". */
  verb: string;
  kind: KindRef;
  /** Defaults to the primary's. "*" asks about all namespaces. */
  namespace?: string;
  /** Without it, the question is about every object of the kind. */
  name?: string;
}

export interface EffectOptions {
  /** Keeps the result out of the run's record. */
  secret?: boolean;
}

/** What a run can do. Wherever a namespace is left out, it is the primary's. `Resource` is what `setup` returns. */
export interface Context<Resource = unknown, Metrics = unknown> {
  /** Server-side apply. Resolves to the stored object, and writes nothing if that already is as asked. */
  apply<Version extends string, Name extends string>(
    object: { apiVersion: Version; kind: Name } & BodyOf<{ apiVersion: Version; kind: Name }>,
    options?: ApplyOptions,
  ): Promise<ObjectOf<{ apiVersion: Version; kind: Name }>>;
  /**
   * Creates an object once, under its `name` or its `generateName` and a random suffix. Throws an `ApiError` of code
   * 409 if the name is taken. Later runs neither repair nor prune the object.
   */
  create<Version extends string, Name extends string>(
    object: { apiVersion: Version; kind: Name } & NewBodyOf<{ apiVersion: Version; kind: Name }>,
    options?: CreateOptions,
  ): Promise<ObjectOf<{ apiVersion: Version; kind: Name }>>;
  /** Resolves to undefined only if the API server says that the object does not exist. */
  get<const K extends KindRef>(
    kind: K,
    at: { name: string; namespace?: string },
  ): Promise<ObjectOf<K> | undefined>;
  /** Asks the API server, unless `cached`. For a kind in `owns`, or watched with no `map`, a change wakes the key. */
  list<const K extends KindRef>(kind: K, options?: ListOptions): Promise<ObjectOf<K>[]>;
  /** Sets the replicas of any kind that has the subresource "scale". */
  patch(
    target: Target,
    patch: { metadata?: { resourceVersion?: string }; spec: { replicas: number } } | JsonPatchOperation[],
    options: { subresource: "scale" },
  ): Promise<Scale>;
  /** Patches an object that exists. If `target` has a uid, only that incarnation is patched. */
  patch<const T extends Target, const Subresource extends string = "status">(
    target: T,
    patch: NoInfer<MergePatchOf<T>> | JsonPatchOperation[],
    options?: { subresource?: Subresource extends "scale" ? never : Subresource },
  ): Promise<ObjectOf<T>>;
  /** Deletes `target`. If it has a uid, a successor of the same name is left alone. Already gone is no error. */
  delete(target: Target, options?: DeleteOptions): Promise<void>;
  /** Deletes a Pod if its disruption budget allows that. Resolves to false if not, and to true if it had already gone. */
  evict(pod: Target): Promise<boolean>;
  /** Whether the API server would let a ServiceAccount do this. A review that fails throws: it is never a no. */
  can(question: AccessQuestion): Promise<boolean>;
  /**
   * Calls an outside system, and resolves to a JSON copy of the result, of 64 KiB at most. A replay does not call
   * `callback`: it gives the recorded result or error. Every live run calls it again.
   */
  effect<Result>(
    name: string,
    callback: (signal: AbortSignal, resource: Resource) => Result | Promise<Result>,
    options?: EffectOptions,
  ): Promise<Result>;
  /** Records a Kubernetes Event on the primary. Repeats are counted, and their rate is limited. Never throws. */
  event(event: EventInput): void;
  /** Sets a condition in the primary's status, even if the run then throws. */
  condition(condition: ConditionInput): void;
  /** The time. Use it in place of `new Date()`, so that a test can set it. */
  now(): Date;
  readonly log: Logger;
  /** By name, the metrics that the function declares. */
  readonly metrics: Metrics;
  /** Aborts when the run times out, loses its lease, or outlasts a shutdown. `ctx` then refuses to write. */
  readonly signal: AbortSignal;
}
