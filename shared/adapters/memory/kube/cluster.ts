// A Kubernetes API server in memory, for simulations. It is a deterministic model with no latency and no faults of
// its own: a request takes effect during the call. It knows little of schemas, and collects no garbage.
// test/contract/kube.test.ts holds it to the behaviour of a real server.
/* eslint-disable @typescript-eslint/require-await -- The port is asynchronous, and reports failures by rejecting. */
import type { Patch } from "../../../api/context.js";
import { ApiError, messageOf } from "../../../api/errors.js";
import { definitionOf, isDefinedKind } from "../../../api/kind.js";
import { rememberManagers } from "../../../api/managed-fields.js";
import {
  kindId,
  type KindRef,
  type KubeObject,
  kubeTime,
  type Manifest,
  type ObjectRef,
  refOf,
  type Resource,
} from "../../../api/objects.js";
import { resourceOf } from "../../../api/resources.js";
import { compileFieldSelector } from "../../../api/field-selector.js";
import { compileSelector } from "../../../api/selector.js";
import type { Clock } from "../../../ports/clock.js";
import type {
  Kube,
  KubeApi,
  Page,
  PageOptions,
  VersionOptions,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from "../../../ports/kube.js";
import { ownTheSame } from "./managers.js";
import { afterEviction, BUDGET, gracePeriodOf, judgeEviction } from "./pods.js";
import { type Authorize, isAccessReview, reviewed } from "./reviews.js";
import * as rules from "./rules.js";
import { scaleOf, scalePathsOf } from "./scale.js";
import { Schema } from "./schema.js";
import { type Address, Storage, type Stored } from "./storage.js";
import { validate } from "./validation.js";
import { copied, isEqual, sorted } from "./values.js";
import { handOut, Watcher } from "./watcher.js";
import * as writes from "./writes.js";

export interface MemoryClusterOptions {
  /** Answers access reviews. By default all is allowed. */
  authorize?: Authorize;
  /** At least so many changes are kept for watches and `getPast`, and fewer than twice as many. Defaults to 5000. */
  history?: number;
}

/** A stored change. `before` is absent for a new object, and `after` for one that has gone. */
export interface StoredWrite {
  before?: KubeObject;
  after?: KubeObject;
  /** "" for a delete. */
  manager: string;
  subresource?: string;
}

/** For `restore` alone, which may be given it any number of times. */
export type Snapshot = Pick<Storage, "copy" | "version">;

interface ServedKind {
  id: string;
  resource: Resource;
  schema: Schema;
}

export class MemoryCluster implements Kube {
  /** Is called during each write that changes something, once the change is stored. */
  onWrite?: (write: StoredWrite) => void;

  #storage: Storage;
  readonly #kinds = new Map<string, ServedKind>();
  readonly #watchers = new Set<Watcher>();

  constructor(
    private readonly clock: Clock,
    private readonly options: MemoryClusterOptions = {},
  ) {
    this.#storage = new Storage(options.history ?? 5000);
  }

  async resource(kind: KindRef): Promise<Resource> {
    return this.#served(kind).resource;
  }

  async statusSchema(): Promise<undefined> {
    return undefined;
  }

  async get(ref: ObjectRef, signal?: AbortSignal): Promise<KubeObject | undefined> {
    signal?.throwIfAborted();
    const stored = this.#storage.get(this.#locate("get", ref));
    return stored && answer(stored);
  }

  async getPast(
    ref: ObjectRef,
    resourceVersion: string,
    signal?: AbortSignal,
  ): Promise<KubeObject | undefined> {
    signal?.throwIfAborted();
    const action = `get an earlier state of ${ref.kind} ${ref.name}`;
    const address = this.#locate("get", ref);
    const version = parseVersion(resourceVersion, action);
    if (version > this.#storage.version)
      throw new ApiError(`cannot ${action}: too large resource version (504 Timeout)`, 504, "Timeout");
    const next = this.#storage
      .since(version, action)
      .find(({ kind, key }) => key === address.key && kind === address.kind);
    const stored = next ? next.before : this.#storage.get(address);
    return stored && handOut(stored.object);
  }

  async list(kind: KindRef, options: Omit<PageOptions, "metadataOnly" | "limit">): Promise<KubeObject[]> {
    options.signal?.throwIfAborted();
    return this.#select(kind, options).map(copied);
  }

  /** The snapshot is taken when the first page is asked for. */
  async *pages(kind: KindRef, options: PageOptions): AsyncGenerator<Page> {
    const { limit = 500, metadataOnly, signal } = options;
    const { version } = this.#storage;
    const objects = this.#select(kind, options);
    do {
      signal?.throwIfAborted();
      // Throws if the snapshot has expired since the last page.
      this.#storage.since(version, `list ${kindId(kind)}`);
      const items = objects.splice(0, limit || Infinity).map((object) => handOut(object, metadataOnly));
      yield { items, resourceVersion: String(version) };
    } while (objects.length > 0);
  }

  /** The watch opens when its first batch is asked for. */
  async checkVersion(kind: KindRef, { resourceVersion, signal }: VersionOptions): Promise<void> {
    signal?.throwIfAborted();
    const action = `watch ${this.#served(kind).id}`;
    this.#storage.since(parseVersion(resourceVersion, action), action);
  }

  async *watch(kind: KindRef, options: WatchOptions): AsyncGenerator<WatchEvent[]> {
    const { metadataOnly, timeoutSeconds, signal } = options;
    signal?.throwIfAborted();
    const { id, resource } = this.#served(kind);
    const namespace = resource.namespaced ? options.namespace : "";
    const from = parseVersion(options.resourceVersion, `watch ${id}`);
    // A real server accepts the watch, and only then says that its version is too old.
    options.onOpen?.();
    const watcher = new Watcher(id, namespace, from, metadataOnly);
    if (from > 0) for (const revision of this.#storage.since(from, `watch ${id}`)) watcher.notify(revision);
    else
      for (const object of this.#storage.list(id, namespace))
        watcher.send({ type: "ADDED", object: handOut(object, metadataOnly) });

    const abort = (): void => watcher.fail(signal?.reason);
    const cancelTimeout = this.clock.after(timeoutSeconds * 1000, () => watcher.end(this.#storage.version));
    signal?.addEventListener("abort", abort);
    this.#watchers.add(watcher);
    try {
      signal?.throwIfAborted();
      yield* watcher.batches();
    } finally {
      this.#watchers.delete(watcher);
      signal?.removeEventListener("abort", abort);
      cancelTimeout();
    }
  }

  async create(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    options.signal?.throwIfAborted();
    if (isAccessReview(object)) return reviewed(object, this.options.authorize);
    return this.#write("create", refOf(object), options, (request) => writes.create(request, object));
  }

  async apply(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    return this.#write("apply", refOf(object), options, (request) => writes.apply(request, object));
  }

  async patch(ref: ObjectRef, patch: Patch, options: WriteOptions): Promise<KubeObject> {
    const stored = this.#write("patch", ref, options, (request) => writes.patch(request, patch));
    if (options.subresource !== "scale") return stored;
    return scaleOf(stored, scalePathsOf(stored, this.#served(ref).resource));
  }

  async evict(pod: ObjectRef, options: Parameters<KubeApi["evict"]>[1]): Promise<boolean> {
    options.signal?.throwIfAborted();
    const stored = this.#storage.get(this.#locate("evict", pod));
    if (!stored) return true;
    const verdict = judgeEviction(stored.object, this.#storage.list(kindId(BUDGET), pod.namespace));
    if (verdict === "refused") return false;
    if (verdict !== "free") {
      const as = { manager: "kube-apiserver", subresource: "status" };
      const { status } = afterEviction(verdict);
      this.#write("patch", refOf(verdict), as, (request) => writes.patch(request, { status }));
    }
    await this.delete(pod, options);
    return true;
  }

  async delete(ref: ObjectRef, options: Parameters<KubeApi["delete"]>[1]): Promise<KubeObject | undefined> {
    options.signal?.throwIfAborted();
    const address = this.#locate("delete", ref);
    const stored = this.#storage.get(address);
    if (!stored) return undefined;
    rules.checkPreconditions("delete", stored.object, options);
    const grace = gracePeriodOf(stored.object, options.gracePeriodSeconds);
    const how = { ...options, gracePeriodSeconds: grace };
    const left = rules.terminating(stored.object, this.#timestamp(), this.#nextVersion(), how);
    if (left === stored.object) return copied(left);
    const object =
      left && sorted({ ...left, metadata: { ...left.metadata, deletionGracePeriodSeconds: grace } });
    this.#commit(address, object && { object, managers: stored.managers }, { manager: "" });
    return copied(object);
  }

  /** Copies of the current objects, of one kind or of all, ordered by kind, namespace and name. */
  objects(kind?: KindRef): KubeObject[] {
    const kinds = kind ? [kindId(kind)] : this.#storage.kinds();
    return kinds.flatMap((id) => this.#storage.list(id).map(copied));
  }

  snapshot(): Snapshot {
    return this.#storage.copy();
  }

  /** As a restore of etcd: objects, history and the version counter go back, with no event, and open watches break. */
  restore(snapshot: Snapshot): void {
    this.#storage = snapshot.copy();
    this.breakWatches(new Error("cannot watch: the API server has restarted"));
  }

  /** Forgets the history, so that any version but the current one is too old. Open watches go on. */
  compact(): void {
    this.#storage.compact();
  }

  /** Each open watch throws `error`, and loses the events that its reader has not taken. */
  breakWatches(error: unknown): void {
    for (const watcher of this.#watchers) watcher.fail(error);
    this.#watchers.clear();
  }

  #write(
    verb: string,
    given: ObjectRef,
    options: WriteOptions,
    propose: (request: writes.WriteRequest) => Stored,
  ): KubeObject {
    options.signal?.throwIfAborted();
    const { resource, schema } = this.#served(given);
    const ref = resource.namespaced ? given : { ...given, namespace: "" };
    if (options.subresource === "status") rules.checkStatusSubresource(ref, resource);
    const address = this.#locate(verb, ref);
    const stored = this.#storage.get(address);
    const before = stored?.object;
    const time = this.#timestamp();

    const { object: proposed, managers } = propose({ ref, resource, schema, options, time, stored });
    const stamps = before?.metadata ?? {
      uid: this.clock.uniqueId(),
      generation: rules.hasGeneration(proposed, resource) ? 0 : undefined,
      creationTimestamp: time,
    };
    const how = rules.writesStatus(options.subresource) ? "status" : verb;
    const object = sorted(rules.storable(how, before, proposed, resource, stamps));
    validate(verb, object, schema);
    if (stored && isEqual(before, object) && ownTheSame(stored.managers, managers)) return answer(stored);

    // A write that completes a deletion is not stored, so its answer keeps the old version, as a dry run's does.
    const isGone = rules.completesDeletion(before, object);
    rules.advance(
      before,
      object,
      options.dryRun || isGone ? object.metadata.resourceVersion : this.#nextVersion(),
    );
    if (!options.dryRun) this.#commit(address, isGone ? undefined : { object, managers }, options);
    return answer({ object, managers });
  }

  #commit(address: Address, after: Stored | undefined, { manager, subresource }: WriteOptions): void {
    const revision = this.#storage.put(address, after);
    for (const watcher of this.#watchers) watcher.notify(revision);
    this.onWrite?.({
      ...(revision.before && { before: copied(revision.before.object) }),
      ...(after && { after: copied(after.object) }),
      manager,
      ...(subresource && { subresource }),
    });
  }

  #select(kind: KindRef, { namespace, selector = "", fieldSelector = "" }: PageOptions): KubeObject[] {
    const { id, resource } = this.#served(kind);
    const objects = this.#storage.list(id, resource.namespaced ? namespace : "");
    if (!selector && !fieldSelector) return objects;
    try {
      const selects = compileSelector(selector);
      return objects
        .filter(({ metadata }) => selects(metadata.labels))
        .filter(compileFieldSelector(fieldSelector));
    } catch (error) {
      throw new ApiError(`cannot list ${id}: ${messageOf(error)} (400 BadRequest)`, 400, "BadRequest");
    }
  }

  #locate(verb: string, ref: ObjectRef): Address {
    const { id, resource } = this.#served(ref);
    if (resource.namespaced && !ref.namespace)
      throw rules.refusal(verb, ref, `a ${ref.kind} needs a namespace`, 400);
    if (!ref.name || /^\.\.?$|[/%]/.test(ref.name))
      throw rules.refusal(verb, ref, "no object can have this name", 400);
    return { kind: id, key: `${resource.namespaced ? ref.namespace : ""}/${ref.name}` };
  }

  #served(kind: KindRef): ServedKind {
    const id = kindId(kind);
    let served = this.#kinds.get(id);
    if (!served) {
      const { guessed, ...resource } = resourceOf(isDefinedKind(kind) ? kind : (definitionOf(kind) ?? kind));
      const isDefined = isDefinedKind(kind) || definitionOf(kind) !== undefined;
      const schema = new Schema(!resource.custom ? "built-in" : isDefined ? "defined" : "schemaless");
      this.#kinds.set(id, (served = { id, resource: Object.freeze(resource), schema }));
    }
    return served;
  }

  #nextVersion(): string {
    return String(this.#storage.version + 1);
  }

  #timestamp(): string {
    return kubeTime(new Date(this.clock.now()));
  }
}

/** The answer to a get or a write, of which `managersOf` can tell who wrote what. */
function answer({ object, managers }: Stored): KubeObject {
  const copy = copied(object);
  rememberManagers(
    copy,
    managers.map((entry) => ({ ...entry })),
  );
  return copy;
}

function parseVersion(text: string, action: string): number {
  if (/^\d*$/.test(text)) return Number(text);
  throw new ApiError(`cannot ${action}: invalid resource version (400 BadRequest)`, 400, "BadRequest");
}
