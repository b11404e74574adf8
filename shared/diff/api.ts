// The API server of one run of a diff. Each write is tried on the real one as a dry run, and its answer becomes a draft.
import { applied } from "../adapters/memory/kube/patches.js";
import { gracePeriodOf } from "../adapters/memory/kube/pods.js";
import { isAccessReview } from "../adapters/memory/kube/reviews.js";
import {
  checkPreconditions,
  missing,
  patchedObject,
  type Preconditions,
  refusal,
  storable,
  terminating,
  writesStatus,
} from "../adapters/memory/kube/rules.js";
import { scaled, scaleOf, scalePathsOf } from "../adapters/memory/kube/scale.js";
import type { Patch } from "../api/context.js";
import { ApiError, hasCode, InvalidError, NotAuthorizedError } from "../api/errors.js";
import {
  isSecret,
  kindId,
  type KindRef,
  type KubeObject,
  kubeTime,
  type Manifest,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
} from "../api/objects.js";
import type { FieldSchema, KubeApi, WriteOptions } from "../ports/kube.js";
import { isBinding } from "../protocol/marks.js";
import { InferredOwnership } from "../replay/cluster/ownership.js";
import { secretPatchedIn } from "../runtime/record/hiding.js";
import { wireCopy } from "../util/json.js";
import { type Draft, type Part, withStamps } from "./draft.js";
import type { Drafts } from "./drafts.js";

/** Only the client of adapters/kube/dry-run.ts fits. */
export type DryRuns = KubeApi & { readonly storesNothing: true };

export interface WouldRecord {
  type: string;
  reason: string;
  message: string;
}

const MAX_CONFLICTS = 8;
/** No stored object has this version, so an apply that demands it can only create. */
const ABSENT = "1";
const NEW_UID = "00000000-0000-0000-0000-000000000000";

/** Someone else has changed the live object since the run read it. */
class Rebased extends Error {}

export class DiffApi implements KubeApi {
  /** Kubernetes Events are not sent at all. */
  readonly events: WouldRecord[] = [];
  /** The API server's refusals, by what was asked. A later success clears one: the runtime has found a way around it. */
  readonly refusals = new Map<string, string>();
  /** What the run asked to write to Secrets. No draft holds the values of a write that was refused. */
  readonly sentSecrets: Manifest[] = [];

  constructor(
    private readonly client: DryRuns,
    private readonly drafts: Drafts,
  ) {}

  resource(kind: KindRef, signal?: AbortSignal): Promise<Resource> {
    return this.drafts.resource(kind, signal);
  }

  statusSchema(kind: KindRef, refetch: boolean, signal?: AbortSignal): Promise<FieldSchema | undefined> {
    return this.client.statusSchema(kind, refetch, signal);
  }

  async get(ref: ObjectRef, signal?: AbortSignal): Promise<KubeObject | undefined> {
    return (await this.#read(this.drafts.of(ref, signal))).current;
  }

  list(kind: KindRef, options: Parameters<KubeApi["list"]>[1]): Promise<KubeObject[]> {
    return this.#read(this.drafts.list(kind, options));
  }

  async create(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    if (isAccessReview(object)) return this.#read(this.client.create(object, options));
    if (kindId(object) === "Event") {
      const { type, reason, message } = object as Manifest & WouldRecord;
      this.events.push({ type, reason, message });
      return object as KubeObject;
    }
    if (isSecret(object)) this.sentSecrets.push(object);
    return this.#write(refOf(object), options.signal, async (draft) => {
      const { ref, current, live } = draft;
      if (current) throw refusal("create", ref, "it already exists", 409, "AlreadyExists");
      if (live) await this.#try(draft, options, () => this.#tryReplacement(object, options));
      if (live || this.drafts.restsOnDraft(ref)) return this.#guess(draft, object as KubeObject, options);
      return draft.take(await this.#try(draft, options, () => this.client.create(object, options)), "all");
    });
  }

  apply(manifest: Manifest, options: WriteOptions): Promise<KubeObject> {
    if (isSecret(manifest)) this.sentSecrets.push(manifest);
    return this.#write(refOf(manifest), options.signal, async (draft) => {
      const { ref, current, live, base } = draft;
      const demanded = { ...options.precondition, ...manifest.metadata };
      if (current) checkPreconditions("apply", current, demanded);
      else if (options.subresource) throw missing("apply", ref);
      else if (demanded.uid) throw refusal("apply", ref, "it no longer exists", 409);

      const part = await this.#partOf(ref, options);
      const sent = withStamps(manifest, undefined);
      if (!base && (live || options.subresource || this.drafts.restsOnDraft(ref))) {
        if (live && !options.subresource)
          await this.#try(draft, options, () => this.#tryReplacement(sent, options));
        return this.#guess(draft, await this.#appliedHere(draft, sent), options);
      }
      try {
        const answer = await this.#try(draft, options, (precondition) =>
          this.client.apply(sent, { ...options, precondition }),
        );
        return draft.takeApplied(answer, sent, options.manager, part);
      } catch (error) {
        // An earlier write of this run may have removed the field that the manifest clashes with.
        if (!(error instanceof InvalidError) || !base || current === base) throw error;
        return this.#patchTo(draft, await this.#appliedHere(draft, sent), options);
      }
    });
  }

  patch(ref: ObjectRef, patch: Patch, options: WriteOptions): Promise<KubeObject> {
    if (isSecret(ref)) this.sentSecrets.push(secretPatchedIn(patch));
    return this.#write(ref, options.signal, async (draft) => {
      const { current, base } = draft;
      if (!current) throw missing("patch", ref);
      if (options.subresource === "scale") return this.#scale(draft, current, wireCopy(patch), options);
      const wanted = patchedObject(ref, current, wireCopy(patch));
      for (const demanded of [options.precondition ?? {}, wanted.metadata])
        checkPreconditions("patch", current, demanded);
      // The binding is Sluice's own bookkeeping, and a worker goes on without it if it is refused.
      if (isBinding(patch)) return draft.take(wanted, "all");
      return base ? this.#patchTo(draft, wanted, options) : this.#guess(draft, wanted, options);
    });
  }

  delete(ref: ObjectRef, options: Parameters<KubeApi["delete"]>[1]): Promise<KubeObject | undefined> {
    const { propagationPolicy, gracePeriodSeconds, signal } = options;
    return this.#write(ref, signal, async (draft) => {
      const { current, base } = draft;
      if (!current) return undefined;
      checkPreconditions("delete", current, options);
      const send = (version: Preconditions): Promise<KubeObject | undefined> =>
        this.client.delete(ref, { ...version, propagationPolicy, gracePeriodSeconds, signal });
      const left = base && (await this.#try(draft, options, send));
      // A live run would wait for the garbage collector to remove this finalizer.
      const isReleased = left?.metadata.finalizers?.join() === "orphan";
      draft.takeDelete(isReleased ? undefined : left, { action: "delete", propagationPolicy });
      return draft.current;
    });
  }

  evict(ref: ObjectRef, options: Parameters<KubeApi["evict"]>[1]): Promise<boolean> {
    return this.#write(ref, options.signal, async (draft) => {
      const { current, base } = draft;
      if (!current) return true;
      checkPreconditions("evict", current, options);
      if (base && !(await this.#try(draft, options, () => this.client.evict(ref, options)))) return false;
      // The answer does not show the Pod. The time is a stand-in.
      const how = { gracePeriodSeconds: gracePeriodOf(current, undefined) };
      draft.takeDelete(terminating(current, kubeTime(new Date(0)), "", how), { action: "evict" });
      return true;
    });
  }

  /** The answer to the dry run is only a Scale, so the object's new state is worked out here. */
  async #scale(draft: Draft, current: KubeObject, patch: Patch, options: WriteOptions): Promise<KubeObject> {
    const { ref, base } = draft;
    checkPreconditions("patch", current, options.precondition ?? {});
    const resource = await this.resource(ref);
    const paths = (await this.drafts.scalePaths(ref, options.signal)) ?? scalePathsOf(current, resource);
    const wanted = scaled(current, patch, paths);
    const { spec } = scaleOf(wanted, paths);
    if (!base) return scaleOf(await this.#guess(draft, wanted, options), paths);
    const answer = await this.#try(draft, options, (precondition) =>
      this.client.patch(ref, { spec: { replicas: spec.replicas ?? 0 } }, { ...options, precondition }),
    );
    return { ...scaleOf(draft.take(wanted, "all"), paths), status: answer.status };
  }

  /** One patch carries all that the run has changed so far, so the API server judges the whole result. */
  async #patchTo(draft: Draft, wanted: KubeObject, options: WriteOptions): Promise<KubeObject> {
    const { ref } = draft;
    const answer = await this.#try(draft, options, (precondition) =>
      this.client.patch(ref, draft.patchTo(wanted), { ...options, precondition }),
    );
    if (options.dryRun) return answer;
    const part = await this.#partOf(ref, options);
    // A subresource such as "resize" ignores the run's other changes, so its answer lacks them.
    if (options.subresource && part !== "status")
      return draft.takeApplied(answer, wanted, options.subresource, part);
    return draft.take(answer, part);
  }

  /** For a write that the API server cannot try, since it rests on an earlier write that was never stored. */
  async #guess(draft: Draft, wanted: KubeObject, options: WriteOptions): Promise<KubeObject> {
    if (options.dryRun) return wanted;
    const { ref, current } = draft;
    const stamps = current?.metadata ?? { uid: NEW_UID, generation: 1 };
    draft.unchecked = true;
    return draft.take(
      storable(
        writesStatus(options.subresource) ? "status" : "write",
        current,
        wanted,
        await this.resource(ref),
        stamps,
      ),
      "all",
    );
  }

  async #appliedHere({ ref, current }: Draft, manifest: Manifest): Promise<KubeObject> {
    const { custom } = await this.resource(ref);
    return applied(
      current,
      wireCopy(manifest),
      new InferredOwnership(undefined, [], custom),
      custom,
    ) as KubeObject;
  }

  /** For an object that the run has deleted and makes anew. The name is found taken only after all other checks. */
  async #tryReplacement(manifest: Manifest, options: WriteOptions): Promise<void> {
    await this.client.create(manifest, options).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
    });
  }

  async #partOf(ref: ObjectRef, { subresource }: WriteOptions): Promise<Part> {
    if (writesStatus(subresource)) return "status";
    return (await this.resource(ref)).statusSubresource ? "all but status" : "all";
  }

  /** `attempt` checks the caller's preconditions against the draft, and is made again if the live object has changed. */
  async #write<T>(
    ref: ObjectRef,
    signal: AbortSignal | undefined,
    attempt: (draft: Draft) => Promise<T>,
  ): Promise<T> {
    const draft = await this.#read(this.drafts.of(ref, signal));
    for (let conflicts = 1; ; conflicts++) {
      try {
        return await attempt(draft);
      } catch (error) {
        if (!(error instanceof Rebased)) throw error;
        if (conflicts === MAX_CONFLICTS) throw new Error(`${objectId(ref)} keeps changing in the cluster`);
      }
    }
  }

  /** Sends a dry run. It names the live version, or someone else's change could pass for the function's. */
  async #try<T>(
    draft: Draft,
    { subresource, dryRun: isProbe, signal }: Partial<WriteOptions>,
    request: (precondition: { resourceVersion: string }) => Promise<T>,
  ): Promise<T> {
    const id = `${objectId(draft.ref)} ${subresource ?? ""}`;
    const version = draft.live?.metadata.resourceVersion;
    try {
      const answer = await request({ resourceVersion: version ?? ABSENT });
      if (!isProbe) this.refusals.delete(id);
      return answer;
    } catch (error) {
      const live = hasCode(error, 404, 409) ? await this.client.get(draft.ref, signal) : draft.live;
      if (live?.metadata.resourceVersion !== version) {
        draft.rebase(live);
        throw new Rebased();
      }
      if (error instanceof ApiError && !isProbe) this.refusals.set(id, error.message);
      throw error;
    }
  }

  /** A function may catch the error, and then does what it would not do with the worker's rights. */
  #read<T>(request: Promise<T>): Promise<T> {
    return request.catch((error: unknown) => {
      if (error instanceof NotAuthorizedError) this.refusals.set(error.message, error.message);
      throw error;
    });
  }
}
