// The API server in raw JSON: what is sent is the caller's object, and what comes back is the server's.
import type { Duplex } from "node:stream";
import type { Patch } from "../../api/context.js";
import { ApiError, hasCode, KindMissingError } from "../../api/errors.js";
import {
  isSecret,
  kindId,
  type KindRef,
  type KubeObject,
  type Manifest,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
  sameKind,
} from "../../api/objects.js";
import type {
  FieldSchema,
  Kube,
  KubeApi,
  Page,
  PageOptions,
  VersionOptions,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from "../../ports/kube.js";
import type { ServiceAccount } from "../../protocol/identity.js";
import { stringifyExact } from "../../util/exact-json.js";
import { oneLine } from "../../util/terminal.js";
import { withoutEmptied, yamlSafe } from "./apply-body.js";
import { Discovery } from "./discovery.js";
import { abortable, TooLargeError } from "./exchange.js";
import { BudgetError } from "./failures.js";
import { type KubeSettings, loadTarget } from "./kubeconfig.js";
import { PageSize } from "./page-size.js";
import { collectionPath, objectPath, query } from "./paths.js";
import { forwardedPort, PORT_FORWARD_PROTOCOL } from "./port-forward.js";
import { StatusSchemas } from "./schemas.js";
import { Slots } from "./slots.js";
import { type Request, Transport } from "./transport.js";
import { events, normalize, withManagers } from "./wire.js";

interface List {
  items: KubeObject[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

const REQUESTS_AT_ONCE = 64;
/** Many watches list at once after an outage, just when the API server can least afford it. */
const WATCH_PAGES_AT_ONCE = 4;
const MAX_WARNINGS = 1000;
const WATCH_GRACE_S = 3;
const JSON_TYPE = "application/json";
const metadataAs = (kind: string): string => `${JSON_TYPE};as=${kind};g=meta.k8s.io;v=v1`;

/** Contacts no server. Throws UsageError if the kubeconfig or the context is missing or unusable. */
export async function connectKube(settings: KubeSettings): Promise<KubeClient> {
  return new KubeClient(new Transport(await loadTarget(settings)));
}

/** A call whose signal aborts throws the signal's reason. */
export class KubeClient implements Kube {
  readonly server: string;
  readonly #discovery: Discovery;
  readonly #schemas: StatusSchemas;
  readonly #requestSlots = new Slots(REQUESTS_AT_ONCE);
  readonly #pageSlots = new Slots(WATCH_PAGES_AT_ONCE);

  constructor(private readonly transport: Transport) {
    this.server = transport.server;
    this.#discovery = new Discovery(transport);
    this.#schemas = new StatusSchemas(transport);
  }

  resource(kind: KindRef, signal?: AbortSignal): Promise<Resource> {
    return this.#discovery.resource(kind, signal);
  }

  statusSchema(kind: KindRef, refetch: boolean, signal?: AbortSignal): Promise<FieldSchema | undefined> {
    return this.#schemas.get(kind, refetch, signal);
  }

  /** Passes on each different warning of the API server once, such as that of a deprecated version or an unknown field. */
  onWarning(listener: (text: string) => void): void {
    const seen = new Set<string>();
    this.transport.onWarning = (text, action) => {
      if (seen.size >= MAX_WARNINGS) seen.clear();
      if (!seen.has(text)) listener(oneLine(`the API server warns, on ${action}: ${text}`));
      seen.add(text);
    };
  }

  /** Resolves if the API server answers, and accepts the credentials. */
  async ping(signal: AbortSignal): Promise<void> {
    await this.transport
      .send({ action: "get the version", path: "/version", signal })
      .catch((error: unknown) => {
        if (!hasCode(error, 403)) throw error;
      });
  }

  async get(ref: ObjectRef, signal?: AbortSignal): Promise<KubeObject | undefined> {
    const action = `get ${objectId(ref)}`;
    const path = objectPath(action, ref, await this.resource(ref, signal));
    const object = await this.#json<KubeObject>(ref, { action, path, signal }).catch(absent);
    return object && withManagers(object, ref);
  }

  /** Only a list can ask for an exact version. */
  async getPast(
    ref: ObjectRef,
    resourceVersion: string,
    signal?: AbortSignal,
  ): Promise<KubeObject | undefined> {
    const action = `get an earlier state of ${objectId(ref)}`;
    const fieldSelector = `metadata.name=${ref.name.replace(/[\\,=]/g, "\\$&")}`;
    const path =
      collectionPath(action, ref, await this.resource(ref, signal), ref.namespace) +
      query({ fieldSelector, resourceVersion, resourceVersionMatch: "Exact" });
    const object = (await this.#json<List>(ref, { action, path, signal })).items?.[0];
    return object && normalize(object, ref);
  }

  async list(kind: KindRef, options: Omit<PageOptions, "metadataOnly" | "limit">): Promise<KubeObject[]> {
    const objects: KubeObject[] = [];
    for await (const { items } of this.#pages(kind, options, this.#requestSlots))
      for (const item of items) objects.push(item);
    return objects;
  }

  pages(kind: KindRef, options: PageOptions): AsyncGenerator<Page> {
    return this.#pages(kind, options, this.#pageSlots);
  }

  async *#pages(kind: KindRef, options: PageOptions, slots: Slots): AsyncGenerator<Page> {
    const { namespace, selector, fieldSelector, signal, onThrottled } = options;
    const action = `list ${collectionId(kind, namespace)}`;
    const collection = collectionPath(action, kind, await this.resource(kind, signal), namespace);
    const accept = options.metadataOnly ? metadataAs("PartialObjectMetadataList") : undefined;
    const size = new PageSize(options.limit ?? 500);

    const page = async (after: string | undefined): Promise<List> => {
      const path =
        collection + query({ limit: size.limit, labelSelector: selector, fieldSelector, continue: after });
      const request = { action, path, accept, maxBytes: size.maxBytes, signal, onThrottled };
      try {
        const text = await this.#send(slots, kind, namespace, request);
        const list = this.transport.parse<List>(request, text);
        size.received(list.items?.length ?? 0, text.length);
        return list;
      } catch (error) {
        if (!(error instanceof TooLargeError)) throw error;
        size.wasTooLarge();
        return page(after);
      }
    };
    let next: string | undefined;
    do {
      const { items, metadata } = await page(next);
      next = metadata.continue;
      yield {
        items: (items ?? []).map((item) => normalize(item, kind)),
        resourceVersion: metadata.resourceVersion,
      };
    } while (next);
  }

  /** Throws if the API server is late in ending the watch, and after an ERROR event. */
  async checkVersion(kind: KindRef, options: VersionOptions): Promise<void> {
    // No object both has and lacks a label, so only bookmarks come.
    const watch = this.watch(kind, { ...options, timeoutSeconds: 1 }, "any,!any");
    while (!(await watch.next()).done);
  }

  async *watch(kind: KindRef, options: WatchOptions, labelSelector?: string): AsyncGenerator<WatchEvent[]> {
    const { namespace, resourceVersion, timeoutSeconds, signal, onThrottled } = options;
    const action = `watch ${collectionId(kind, namespace)}`;
    const path =
      collectionPath(action, kind, await this.resource(kind, signal), namespace) +
      query({ watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds, labelSelector });
    const accept = options.metadataOnly ? metadataAs("PartialObjectMetadata") : undefined;
    const streamMs = (timeoutSeconds + WATCH_GRACE_S) * 1000;
    try {
      yield* events(
        this.transport,
        { action, path, accept, streamMs, signal, onThrottled },
        kind,
        options.onOpen,
      );
    } catch (error) {
      this.#failed(kind, error);
    }
  }

  create(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    return this.#write("create", refOf(object), object, JSON_TYPE, options);
  }

  apply(object: Manifest, options: WriteOptions): Promise<KubeObject> {
    return this.#write("apply", refOf(object), object, "application/apply-patch+yaml", options).catch(
      (error: unknown) => {
        const smaller = withoutEmptied(object, error);
        if (!smaller) throw error;
        return this.apply(smaller, options);
      },
    );
  }

  patch(ref: ObjectRef, patch: Patch, options: WriteOptions): Promise<KubeObject> {
    const type = Array.isArray(patch) ? "application/json-patch+json" : "application/merge-patch+json";
    return this.#write("patch", ref, patch, type, options);
  }

  async delete(ref: ObjectRef, options: Parameters<KubeApi["delete"]>[1]): Promise<KubeObject | undefined> {
    const { uid, resourceVersion, propagationPolicy = "Background", gracePeriodSeconds, signal } = options;
    const action = `delete ${objectId(ref)}`;
    const answer = await this.#json<KubeObject>(ref, {
      action,
      method: "DELETE",
      path: objectPath(action, ref, await this.resource(ref, signal)),
      contentType: JSON_TYPE,
      body: JSON.stringify({
        propagationPolicy,
        gracePeriodSeconds,
        preconditions: { uid, resourceVersion },
      }),
      // Without a precondition, a second attempt could delete a successor.
      repeatable: Boolean(uid || resourceVersion),
      signal,
    }).catch(absent);
    return answer && lingers(answer) ? normalize(answer, ref) : undefined;
  }

  /** It is never sent twice: a second attempt could spend the budget on a successor. */
  async evict(pod: ObjectRef, { uid, signal }: Parameters<KubeApi["evict"]>[1]): Promise<boolean> {
    const action = `evict ${objectId(pod)}`;
    const path = `${objectPath(action, pod, await this.resource(pod, signal))}/eviction`;
    const body = JSON.stringify({
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: pod.name, namespace: pod.namespace },
      deleteOptions: { preconditions: { uid } },
    });
    try {
      await this.#json(pod, { action, method: "POST", path, contentType: JSON_TYPE, body, signal });
    } catch (error) {
      if (error instanceof BudgetError) return false;
      absent(error);
    }
    return true;
  }

  /** A token of a ServiceAccount, for one audience. */
  async requestToken(
    { namespace, name }: ServiceAccount,
    audience: string,
    expirationSeconds: number,
  ): Promise<string> {
    const ref = { apiVersion: "v1", kind: "ServiceAccount", namespace, name };
    const action = `request a token of ${objectId(ref)}`;
    const path = `${objectPath(action, ref, await this.resource(ref))}/token`;
    const body = JSON.stringify({ spec: { audiences: [audience], expirationSeconds } });
    const request: Request = { action, method: "POST", path, contentType: JSON_TYPE, body, repeatable: true };
    return (await this.#json<{ status: { token: string } }>(ref, request)).status.token;
  }

  /** A connection to a port of a Pod, through the API server. */
  async portForward(
    { namespace, name }: Pick<ObjectRef, "namespace" | "name">,
    port: number,
  ): Promise<Duplex> {
    const ref = { apiVersion: "v1", kind: "Pod", namespace, name };
    const action = `forward a port of ${objectId(ref)}`;
    const path = `${objectPath(action, ref, await this.resource(ref))}/portforward${query({ ports: port })}`;
    return forwardedPort(await this.transport.webSocket({ action, path }, PORT_FORWARD_PROTOCOL));
  }

  /** Fails whatever is under way, and frees every socket. */
  close(): Promise<void> {
    return this.transport.close();
  }

  async #write(
    verb: "create" | "apply" | "patch",
    ref: ObjectRef,
    content: object,
    contentType: string,
    { manager, subresource, precondition, dryRun, signal }: WriteOptions,
  ): Promise<KubeObject> {
    const action = `${verb} ${subresource ? `the ${subresource} of ` : ""}${objectId(ref)}`;
    // The API server's own answer would be a 404, which reads as if the object were gone.
    if (subresource && !(await this.#discovery.canPatch(ref, subresource, signal))) {
      const problem = `it has no ${subresource} subresource that can be patched`;
      throw new ApiError(oneLine(`cannot ${action}: ${problem}`), 405, "MethodNotAllowed");
    }
    const resource = await this.resource(ref, signal);
    const path =
      verb === "create"
        ? collectionPath(action, ref, resource, ref.namespace)
        : objectPath(action, ref, resource) + (subresource ? `/${subresource}` : "");
    const body = stringifyExact(precondition ? withPrecondition(content, precondition) : content);
    const object = await this.#json<KubeObject>(ref, {
      action,
      method: verb === "create" ? "POST" : "PATCH",
      path:
        path +
        query({
          fieldManager: manager,
          force: verb === "apply" || undefined,
          dryRun: dryRun ? "All" : undefined,
        }),
      contentType,
      body: verb === "apply" ? yamlSafe(body) : body,
      repeatable: verb !== "create" && !Array.isArray(content),
      confidential: isSecret(ref),
      signal,
    });
    return withManagers(object, subresource && !sameKind(object, ref) ? object : ref);
  }

  async #json<T>(ref: ObjectRef, request: Request): Promise<T> {
    return this.transport.parse<T>(
      request,
      await this.#send(this.#requestSlots, ref, ref.namespace, request),
    );
  }

  /** Resolves to the answer's text. */
  async #send(slots: Slots, kind: KindRef, namespace: string, request: Request): Promise<string> {
    const answer = slots.run(kindId(kind), namespace, () => this.transport.send(request));
    return (await abortable(answer, request.signal).catch((error: unknown) => this.#failed(kind, error)))
      .body;
  }

  #failed(kind: KindRef, error: unknown): never {
    if (error instanceof KindMissingError) this.#discovery.forget(kind);
    throw error;
  }
}

/** The API server takes a uid and a resourceVersion in the object to be stored for preconditions. */
function withPrecondition(content: object, precondition: NonNullable<WriteOptions["precondition"]>): object {
  if (Array.isArray(content)) {
    const guard = { op: "replace", path: "/metadata/resourceVersion", value: precondition.resourceVersion };
    return [...(content as unknown[]), guard];
  }
  return { ...content, metadata: { ...precondition, ...(content as Partial<Manifest>).metadata } };
}

function collectionId(kind: KindRef, namespace: string): string {
  return namespace ? `${kindId(kind)} in namespace ${namespace}` : kindId(kind);
}

function absent(error: unknown): undefined {
  if (!hasCode(error, 404)) throw error;
}

/** A delete is answered with a Status or with the object, and some kinds send the object even if it is gone. */
function lingers({ kind, metadata, spec }: KubeObject): boolean {
  if (!metadata?.deletionTimestamp) return false;
  const grace = (metadata as { deletionGracePeriodSeconds?: number }).deletionGracePeriodSeconds;
  const heldBySpec =
    kind === "Namespace" && (spec as { finalizers?: string[] } | undefined)?.finalizers?.length;
  return Boolean(metadata.finalizers?.length || grace || heldBySpec);
}
