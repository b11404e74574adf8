// The API server of one run of a diff. Each write is tried on the real one as a dry run, and its answer becomes a draft.
import { applied } from "../adapters/memory/kube/patches.js";
import {
  checkPreconditions,
  missing,
  patchedObject,
  type Preconditions,
  refusal,
  storable,
} from "../adapters/memory/kube/rules.js";
import type { Patch } from "../api/context.js";
import { ApiError, hasCode, InvalidError, NotAuthorizedError } from "../api/errors.js";
import {
  isSecret,
  type KindRef,
  type KubeObject,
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

  /** The runtime creates only Events and access reviews. */
  async create(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    if (object.kind !== "Event") return this.#read(this.client.create(object, options));
    const { type, reason, message } = object as Manifest & WouldRecord;
    this.events.push({ type, reason, message });
    return object as KubeObject;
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
      const wanted = patchedObject(ref, current, wireCopy(patch));
      for (const demanded of [options.precondition ?? {}, wanted.metadata])
        checkPreconditions("patch", current, demanded);
      // The binding is Sluice's own bookkeeping, and a worker goes on without it if it is refused.
      if (isBinding(patch)) return draft.take(wanted, "all");
      return base ? this.#patchTo(draft, wanted, options) : this.#guess(draft, wanted, options);
    });
  }

  delete(ref: ObjectRef, options: Preconditions & { signal?: AbortSignal }): Promise<KubeObject | undefined> {
    const { signal } = options;
    return this.#write(ref, signal, async (draft) => {
      const { current, base } = draft;
      if (!current) return undefined;
      checkPreconditions("delete", current, options);
      const send = (version: Preconditions): Promise<KubeObject | undefined> =>
        this.client.delete(ref, { ...version, signal });
      draft.takeDelete(base && (await this.#try(draft, options, send)));
      return draft.current;
    });
  }

  /** One patch carries all that the run has changed so far, so the API server judges the whole result. */
  async #patchTo(draft: Draft, wanted: KubeObject, options: WriteOptions): Promise<KubeObject> {
    const { ref } = draft;
    const answer = await this.#try(draft, options, (precondition) =>
      this.client.patch(ref, draft.patchTo(wanted), { ...options, precondition }),
    );
    return options.dryRun ? answer : draft.take(answer, await this.#partOf(ref, options));
  }

  /** For a write that the API server cannot try, since it rests on an earlier write that was never stored. */
  async #guess(draft: Draft, wanted: KubeObject, options: WriteOptions): Promise<KubeObject> {
    if (options.dryRun) return wanted;
    const { ref, current } = draft;
    const stamps = current?.metadata ?? { uid: NEW_UID, generation: 1 };
    draft.unchecked = true;
    return draft.take(
      storable(options.subresource ?? "write", current, wanted, await this.resource(ref), stamps),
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
    return subresource ?? ((await this.resource(ref)).statusSubresource ? "all but status" : "all");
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
