// The API server of one replayed run: it answers from the store, and notes each write. The rules of a write are
// the memory cluster's.
/* eslint-disable @typescript-eslint/require-await -- The port is asynchronous, and reports failures by rejecting. */
import { isDeepStrictEqual } from "node:util";
import { applied, patched } from "../../adapters/memory/kube/patches.js";
import {
  advance,
  checkPreconditions,
  checkStatusSubresource,
  completesDeletion,
  missing,
  patchedObject,
  type Preconditions,
  refusal,
  storable,
} from "../../adapters/memory/kube/rules.js";
import type { Patch } from "../../api/context.js";
import { ApiError, InvalidError, NotCapturedError } from "../../api/errors.js";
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
import { wireCopy } from "../../util/json.js";
import type { Write } from "../steps.js";
import { InferredOwnership } from "./ownership.js";
import { isCapturedSecret, onlyFillsIn } from "./secrets.js";
import { nextVersion, type Store } from "./store.js";

type Request = Pick<Write, "verb" | "ref" | "intent">;

export class MemoryApi implements KubeApi {
  readonly writes: Write[] = [];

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
    return this.#read("get", ref);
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

  /** The runtime creates only Events and access reviews, and neither is read again. */
  async create(object: Manifest): Promise<KubeObject> {
    if (object.kind === "Event") {
      this.writes.push({ verb: "event", ref: refOf(object), intent: wireCopy(object) });
      return object as KubeObject;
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
    const stored = this.#update({ verb: subresource ?? "apply", ref, intent }, current, next);
    const slot = this.store.slot(ref);
    if (slot?.current) slot.managers = managers.set(id, wanted);
    return stored;
  }

  async patch(ref: ObjectRef, patch: Patch, { subresource }: WriteOptions): Promise<KubeObject> {
    if (isBinding(patch)) return this.store.follow(ref, (object) => patched(object, patch) as KubeObject);
    const current = this.#read("patch", ref);
    if (!current) throw missing("patch", ref);
    const intent = wireCopy(patch);
    const next = withPlainErrors(() => patchedObject(ref, current, intent));
    checkPreconditions("patch", current, next.metadata);
    return this.#update({ verb: subresource ?? "patch", ref, intent }, current, next);
  }

  async delete(ref: ObjectRef, preconditions: Preconditions): Promise<KubeObject | undefined> {
    const slot = this.store.slot(ref);
    const before = slot?.current;
    if (!before) {
      const known = slot ?? this.store.kinds.covers(ref, ref.namespace);
      this.writes.push(known ? { verb: "delete", ref, unchanged: true } : { verb: "delete", ref });
      return undefined;
    }
    checkPreconditions("delete", before, preconditions);
    return this.#commit({ verb: "delete", ref }, before, this.store.afterDelete(before));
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

    if (before && isDeepStrictEqual(before, after)) return this.#commit(request, before, before)!;
    if (before && onlyFillsIn(before, after)) {
      this.store.slot(ref)!.current = after;
      return this.#commit(request, after, after)!;
    }
    const last = before?.metadata.resourceVersion ?? this.store.cached(ref)?.object.metadata.resourceVersion;
    advance(before, after, nextVersion(last));
    return this.#commit(request, before, completesDeletion(before, after) ? undefined : after) ?? after;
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
