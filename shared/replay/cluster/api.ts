// The API server of one replayed run: it answers from the store, and notes each write.
/* eslint-disable @typescript-eslint/require-await -- The port is asynchronous, and reports failures by rejecting. */
import { isDeepStrictEqual } from "node:util";
import type { Patch } from "../../api/context.js";
import { ApiError, messageOf, NotCapturedError } from "../../api/errors.js";
import {
  isSecret,
  kindId,
  type KindRef,
  type KubeObject,
  type Manifest,
  type Metadata,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
} from "../../api/objects.js";
import { compileSelector } from "../../api/selector.js";
import type { KubeApi, WriteOptions } from "../../ports/kube.js";
import { isBinding } from "../../protocol/marks.js";
import { wireCopy } from "../../util/json.js";
import type { Write } from "../steps.js";
import { applied, patched } from "./patches.js";
import { onlyFillsIn, withEncodedData } from "./secrets.js";
import { nextVersion, type Store, terminating } from "./store.js";

type Preconditions = Partial<Pick<Metadata, "uid" | "resourceVersion">>;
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
    { namespace, selector = "" }: Parameters<KubeApi["list"]>[1],
  ): Promise<KubeObject[]> {
    if (!this.store.kinds.covers(kind, namespace))
      throw this.#uncovered(`list ${kindId(kind)}`, kind, namespace);
    const selects = compileSelector(selector);
    const place = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
    return this.store
      .objects(kind)
      .filter(({ metadata }) => (!namespace || metadata.namespace === namespace) && selects(metadata.labels))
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
        "cannot answer ctx.can: no capture holds access reviews; give the answer with --can yes or --can no (in a test, the option `can`)",
      );
    return { ...(object as KubeObject), status: { allowed: this.can } };
  }

  async apply(object: Manifest, { manager, subresource, precondition }: WriteOptions): Promise<KubeObject> {
    const intent = wireCopy(object);
    const ref = refOf(intent);
    const { current, managers = new Map<string, unknown>() } = this.store.slot(ref) ?? {};
    if (!current && (subresource || intent.metadata.uid)) throw missing("apply", ref);
    if (current) check("apply", current, { ...precondition, ...intent.metadata });
    else if (precondition?.uid) throw refusal("apply", ref, "it no longer exists", 409, "Conflict");

    const id = `${manager}/${subresource ?? ""}`;
    const others = [...managers].flatMap(([other, fields]) => (other === id ? [] : [fields]));
    const { uid, resourceVersion, ...metadata } = intent.metadata;
    const wanted = subresource ? { status: intent.status } : { ...intent, metadata };
    const { custom } = this.store.kinds.resource(ref);
    const next = applied(current, { wanted, previous: managers.get(id), others }, custom) as KubeObject;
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
    let next: KubeObject;
    try {
      next = patched(current, intent) as KubeObject;
      if (objectId(refOf(next)) !== objectId(ref))
        throw new Error("the kind, namespace and name cannot change");
    } catch (error) {
      throw refusal("patch", ref, messageOf(error), 422, "Invalid");
    }
    check("patch", current, next.metadata);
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
    check("delete", before, preconditions);
    return this.#commit({ verb: "delete", ref }, before, terminating(before, this.store.timestamp()));
  }

  /** Keeps of `given` what this request may change, and adds the API server's bookkeeping. */
  #update(request: Request, before: KubeObject | undefined, given: KubeObject): KubeObject {
    const { verb, ref } = request;
    const { kinds } = this.store;
    const { statusSubresource } = kinds.resource(ref);
    if (verb === "status" && !statusSubresource)
      throw refusal("write the status of", ref, "it has no status subresource", 405, "MethodNotAllowed");

    const body = verb === "status" ? before! : isSecret(ref) ? withEncodedData(given) : given;
    const { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } = before?.metadata ?? {
      uid: this.store.newUid(ref),
      generation: kinds.hasGeneration(given) ? 0 : undefined,
      creationTimestamp: this.store.timestamp(),
    };
    const finalizers = body.metadata.finalizers?.length ? body.metadata.finalizers : undefined;
    if (deletionTimestamp && finalizers?.some((name) => !before?.metadata.finalizers?.includes(name)))
      throw refusal(
        verb,
        ref,
        "no finalizer can be added to an object that is being deleted",
        422,
        "Invalid",
      );
    const kept = { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, finalizers };
    const after = wireCopy({
      ...body,
      metadata: { ...body.metadata, ...kept },
      status: statusSubresource && verb !== "status" ? before?.status : given.status,
    }) as KubeObject;

    if (before && isDeepStrictEqual(before, after)) return this.#commit(request, before, before)!;
    if (before && onlyFillsIn(before, after)) {
      this.store.slot(ref)!.current = after;
      return this.#commit(request, after, after)!;
    }
    after.metadata.resourceVersion = nextVersion(
      resourceVersion ?? this.store.cached(ref)?.object.metadata.resourceVersion,
    );
    if (generation !== undefined && !isDeepStrictEqual(before && specOf(before), specOf(after)))
      after.metadata.generation = generation + 1;
    const released = deletionTimestamp && !finalizers && before?.metadata.finalizers?.length;
    return this.#commit(request, before, released ? undefined : after) ?? after;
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

function specOf({ metadata, status, ...rest }: KubeObject): unknown {
  return rest;
}

function check(verb: string, current: KubeObject, wanted: Preconditions): void {
  for (const field of ["uid", "resourceVersion"] as const) {
    if (wanted[field] && wanted[field] !== current.metadata[field])
      throw refusal(verb, refOf(current), `its ${field} is no longer ${wanted[field]}`, 409, "Conflict");
  }
}

function missing(verb: string, ref: ObjectRef): ApiError {
  return refusal(verb, ref, "it does not exist", 404, "NotFound");
}

function refusal(verb: string, ref: ObjectRef, why: string, code: number, reason: string): ApiError {
  return new ApiError(`cannot ${verb} ${objectId(ref)}: ${why} (${code} ${reason})`, code, reason);
}
