// The API server of one replayed run: it answers from the store, and notes each write. The rules of a write are
// the memory cluster's.
/* eslint-disable @typescript-eslint/require-await -- The port is asynchronous, and reports failures by rejecting. */
import { isDeepStrictEqual } from "node:util";
import { applied, patched } from "../../adapters/memory/kube/patches.js";
import { afterEviction, BUDGET, gracePeriodOf, judgeEviction } from "../../adapters/memory/kube/pods.js";
import { isAccessReview } from "../../adapters/memory/kube/reviews.js";
import {
  advance,
  checkPreconditions,
  checkStatusSubresource,
  completesDeletion,
  missing,
  patchedObject,
  refusal,
  storable,
  writesStatus,
} from "../../adapters/memory/kube/rules.js";
import { scaled, scaleOf, scalePathsOf } from "../../adapters/memory/kube/scale.js";
import type { DeleteOptions, Patch } from "../../api/context.js";
import { ApiError, InvalidError, NotCapturedError } from "../../api/errors.js";
import { rememberManagers } from "../../api/managed-fields.js";
import {
  kindId,
  type KindRef,
  type KubeObject,
  type Manifest,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
} from "../../api/objects.js";
import type { KubeApi, WriteOptions } from "../../ports/kube.js";
import { needsWholeObject, scopeTest } from "../../protocol/lists.js";
import { isBinding } from "../../protocol/marks.js";
import { isRecord, wireCopy } from "../../util/json.js";
import type { Write } from "../steps.js";
import { InferredOwnership } from "./ownership.js";
import { isCapturedSecret, onlyFillsIn } from "./secrets.js";
import { nextVersion, type Store } from "./store.js";

type Request = Pick<Write, "verb" | "ref" | "intent">;

export class MemoryApi implements KubeApi {
  readonly writes: Write[] = [];
  /** The Pods that the recorded run was allowed to evict, whatever the input says of their budgets. */
  readonly evictable = new Set<string>();
  /** By uid, the disruption budgets as this run's evictions leave them. No controller would renew them in the store. */
  readonly #budgets = new Map<string, KubeObject>();

  constructor(
    private readonly store: Store,
    private readonly can: boolean | undefined,
  ) {}

  async resource(kind: KindRef): Promise<Resource> {
    return this.store.kinds.resource(kind);
  }

  async statusSchema(): Promise<undefined> {
    return undefined;
  }

  async get(ref: ObjectRef): Promise<KubeObject | undefined> {
    const object = this.#read("get", ref);
    return object && this.#withManagers(object);
  }

  async list(
    kind: KindRef,
    { namespace, selector = "", fieldSelector = "" }: Parameters<KubeApi["list"]>[1],
  ): Promise<KubeObject[]> {
    if (!this.store.kinds.covers(kind, namespace))
      throw this.#uncovered(`list ${kindId(kind)}`, kind, namespace);
    const scope = { kind, namespace, selector, fieldSelector };
    if (needsWholeObject(scope) && this.store.objects(kind).some(isCapturedSecret))
      throw new NotCapturedError(
        `cannot list Secrets by ${fieldSelector}: a capture has only their metadata`,
      );
    const place = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
    return this.store
      .objects(kind)
      .filter(scopeTest(scope))
      .map((object) => this.#read("list", { ...refOf(object), apiVersion: kind.apiVersion })!)
      .sort((a, b) => (place(a) < place(b) ? -1 : 1));
  }

  /** Events and access reviews are not stored. */
  async create(object: Manifest): Promise<KubeObject> {
    if (kindId(object) === "Event") {
      this.writes.push({ verb: "event", ref: refOf(object), intent: wireCopy(object) });
      return object as KubeObject;
    }
    if (!isAccessReview(object)) {
      const [ref, intent] = [refOf(object), wireCopy(object)];
      if (this.store.slot(ref)?.current)
        throw refusal("create", ref, "it already exists", 409, "AlreadyExists");
      const stored = this.#update({ verb: "create", ref, intent }, undefined, intent as KubeObject);
      this.store.slot(ref)!.managers ??= new Map();
      return stored;
    }
    if (this.can === undefined)
      throw new NotCapturedError(
        "cannot answer ctx.can: the input has no record of this access review; give the answer with --can yes or --can no (in a test, the option `can`)",
      );
    return { ...(object as KubeObject), status: { allowed: this.can } };
  }

  async apply(object: Manifest, { manager, subresource, precondition }: WriteOptions): Promise<KubeObject> {
    const intent = wireCopy(object);
    const ref = refOf(intent);
    const { current, managers = new Map<string, unknown>() } = this.store.slot(ref) ?? {};
    if (!current && (subresource || intent.metadata.uid)) throw missing("apply", ref);
    if (current) checkPreconditions("apply", current, { ...precondition, ...intent.metadata });
    else if (precondition?.uid) throw refusal("apply", ref, "it no longer exists", 409);

    const id = `${manager}/${subresource ?? ""}`;
    const others = [...managers].flatMap(([other, fields]) => (other === id ? [] : [fields]));
    const { uid, resourceVersion, ...metadata } = intent.metadata;
    const wanted = subresource ? { status: intent.status } : { ...intent, metadata };
    const { custom } = this.store.kinds.resource(ref);
    const ownership = new InferredOwnership(managers.get(id), others, custom);
    const next = applied(current, wanted, ownership, custom) as KubeObject;
    const stored = this.#update({ verb: subresource ? "status" : "apply", ref, intent }, current, next);
    const slot = this.store.slot(ref);
    if (slot?.current) slot.managers = managers.set(id, wanted);
    return stored;
  }

  async patch(ref: ObjectRef, patch: Patch, { subresource }: WriteOptions): Promise<KubeObject> {
    if (isBinding(patch)) return this.store.follow(ref, (object) => patched(object, patch) as KubeObject);
    const current = this.#read("patch", ref);
    if (!current) throw missing("patch", ref);
    // This ends a takeover. It changes nothing that a function can see.
    if (!Array.isArray(patch) && isRecord(patch.metadata) && patch.metadata.managedFields) {
      this.store.slot(ref)!.toAdopt = undefined;
      return current;
    }
    const intent = wireCopy(patch);
    if (subresource === "scale") {
      const paths = scalePathsOf(current, this.store.kinds.resource(ref));
      const after = withPlainErrors(() => scaled(current, intent, paths));
      return scaleOf(this.#update({ verb: "scale", ref, intent }, current, after), paths);
    }
    const next = withPlainErrors(() => patchedObject(ref, current, intent));
    checkPreconditions("patch", current, next.metadata);
    return this.#update({ verb: writesStatus(subresource) ? "status" : "patch", ref, intent }, current, next);
  }

  async delete(ref: ObjectRef, options: Parameters<KubeApi["delete"]>[1]): Promise<KubeObject | undefined> {
    const intent = wireCopy<DeleteOptions>({
      propagationPolicy: options.propagationPolicy,
      gracePeriodSeconds: options.gracePeriodSeconds,
    });
    const request = { verb: "delete", ref, ...(Object.keys(intent).length > 0 && { intent }) } as const;
    const before = this.store.slot(ref)?.current;
    if (!before) return this.#noteAbsent(request);
    checkPreconditions("delete", before, options);
    // The garbage collector's part is done at once, unless the input shows the object waiting for it.
    if (intent.propagationPolicy === "Orphan") this.store.orphanDependents(before);
    const waits = intent.propagationPolicy === "Foreground" && this.store.isAboutToLinger(ref);
    const after = this.store.afterDelete(before, {
      propagationPolicy: waits ? "Foreground" : "Background",
      gracePeriodSeconds: gracePeriodOf(before, intent.gracePeriodSeconds ?? 0),
    });
    return this.#commit(request, before, after);
  }

  async evict(ref: ObjectRef, { uid }: Parameters<KubeApi["evict"]>[1]): Promise<boolean> {
    const before = this.store.slot(ref)?.current;
    if (!before) return this.#noteAbsent({ verb: "evict", ref }) ?? true;
    checkPreconditions("evict", before, { uid });
    const budgets = this.store.objects(BUDGET).map((one) => this.#budgets.get(one.metadata.uid) ?? one);
    const verdict = this.evictable.has(objectId(ref)) ? "free" : judgeEviction(before, budgets);
    if (verdict === "refused") return false;
    if (verdict !== "free") this.#budgets.set(verdict.metadata.uid, afterEviction(verdict));
    const after = this.store.afterDelete(before, { gracePeriodSeconds: gracePeriodOf(before, undefined) });
    this.#commit({ verb: "evict", ref }, before, after);
    return true;
  }

  /** Notes the removal of an object that the store lacks. It changes nothing only if the input would have had it. */
  #noteAbsent(request: Request): undefined {
    const { ref } = request;
    const known = this.store.slot(ref) ?? this.store.kinds.covers(ref, ref.namespace);
    this.writes.push(known ? { ...request, unchanged: true } : request);
  }

  /** Keeps of `given` what this request may change, and adds the API server's bookkeeping. */
  #update(request: Request, before: KubeObject | undefined, given: KubeObject): KubeObject {
    const { verb, ref } = request;
    const { kinds } = this.store;
    const resource = kinds.resource(ref);
    if (verb === "status") checkStatusSubresource(ref, resource);
    const stamps = before?.metadata ?? {
      uid: this.store.newUid(ref),
      generation: kinds.hasGeneration(given) ? 0 : undefined,
      creationTimestamp: this.store.timestamp(),
    };
    const after = wireCopy(withPlainErrors(() => storable(verb, before, given, resource, stamps)));

    if (before && isDeepStrictEqual(before, after))
      return this.#withManagers(this.#commit(request, before, before)!);
    if (before && onlyFillsIn(before, after)) {
      this.store.slot(ref)!.current = after;
      return this.#commit(request, after, after)!;
    }
    const last = before?.metadata.resourceVersion ?? this.store.cached(ref)?.object.metadata.resourceVersion;
    advance(before, after, nextVersion(last));
    return this.#withManagers(
      this.#commit(request, before, completesDeletion(before, after) ? undefined : after) ?? after,
    );
  }

  #withManagers(object: KubeObject): KubeObject {
    const managers = this.store.slot(refOf(object))?.toAdopt;
    if (!managers) return object;
    const copy = { ...object };
    rememberManagers(copy, managers);
    return copy;
  }

  /** What is noted is the write's own effect, without what the real API server added to it. */
  #commit(
    request: Request,
    before: KubeObject | undefined,
    after: KubeObject | undefined,
  ): KubeObject | undefined {
    const unchanged = before === after;
    this.writes.push({
      ...request,
      ...(before && { before }),
      ...(after && { after }),
      ...(unchanged && { unchanged }),
    });
    return unchanged ? after : this.store.write(request.ref, after);
  }

  #read(verb: string, ref: ObjectRef): KubeObject | undefined {
    const slot = this.store.slot(ref);
    if (!slot && !this.store.kinds.covers(ref, ref.namespace))
      throw this.#uncovered(`${verb} ${objectId(ref)}`, ref, ref.namespace);
    if (!slot?.current) return undefined;
    const { apiVersion } = slot.current;
    if (!slot.partial && apiVersion === ref.apiVersion) return slot.current;
    const has = slot.partial ? "only its metadata" : `it as ${apiVersion}, not ${ref.apiVersion}`;
    throw new NotCapturedError(
      `cannot ${verb} ${objectId(ref)}: the input has ${has}; replay the output of kubectl get`,
    );
  }

  #uncovered(action: string, kind: KindRef, namespace: string): NotCapturedError {
    const all = this.store.kinds.resource(kind).namespaced ? " in all namespaces" : "";
    const what = `${kindId(kind)}${namespace ? ` in namespace ${namespace}` : all}`;
    return new NotCapturedError(
      `cannot ${action}: the input does not cover ${what}; record with that kind in a function's "owns" or "watches", or give kubectl's output at least one object of it`,
    );
  }
}

/** An `InvalidError` makes the runtime look for a remedy in `managedFields` and by dry runs. A replay has neither. */
function withPlainErrors<T>(rule: () => T): T {
  try {
    return rule();
  } catch (error) {
    throw error instanceof InvalidError ? new ApiError(error.message, error.code, error.reason) : error;
  }
}
