// The cluster as one run of a diff sees it: the live objects, with the run's own writes laid over them.
import type { ScalePaths } from "../adapters/memory/kube/scale.js";
import { KindMissingError, NotAuthorizedError } from "../api/errors.js";
import {
  groupOf,
  isSecret,
  kindId,
  type KindRef,
  type KubeObject,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
  sameKind,
} from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import { scopeTest } from "../protocol/lists.js";
import { Draft } from "./draft.js";

interface CrdSpec {
  group: string;
  scope: string;
  names: { kind: string; plural: string };
  versions: {
    name: string;
    subresources?: { status?: object; scale?: { specReplicasPath: string; statusReplicasPath: string } };
  }[];
}

const CRD_KIND = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" };
const CRD = kindId(CRD_KIND);

export class Drafts {
  readonly #drafts = new Map<string, Draft>();
  readonly #listedSecrets: KubeObject[] = [];

  constructor(private readonly client: Pick<KubeApi, "resource" | "get" | "list">) {}

  /** In a fixed order. */
  all(): Draft[] {
    return [...this.#drafts.keys()].sort().map((id) => this.#drafts.get(id)!);
  }

  /** Every state of a Secret that the run has met. */
  secrets(): KubeObject[] {
    const states = this.all().flatMap(({ live, current }) => [live ?? [], current ?? []].flat());
    return [...states.filter(isSecret), ...this.#listedSecrets];
  }

  /** Reads an object from the API server the first time, and from then on knows it. */
  async of(ref: ObjectRef, signal?: AbortSignal): Promise<Draft> {
    const id = `${objectId(ref)} ${ref.apiVersion}`;
    if (!this.#drafts.has(id)) {
      const live = await this.client
        .get(ref, signal)
        .catch((error: unknown) => this.#ifNewKind(ref, error, undefined));
      if (!this.#drafts.has(id)) this.#drafts.set(id, new Draft(ref, live));
    }
    return this.#drafts.get(id)!;
  }

  async list(kind: KindRef, options: Parameters<KubeApi["list"]>[1]): Promise<KubeObject[]> {
    const { namespace, selector = "", fieldSelector = "" } = options;
    const listed = await this.client
      .list(kind, options)
      .catch((error: unknown) => this.#ifNewKind(kind, error, []));
    if (isSecret(kind)) for (const secret of listed) this.#listedSecrets.push(secret);
    const objects = new Map(listed.map((object) => [objectId(refOf(object)), object]));
    const selects = scopeTest({ kind, namespace, selector, fieldSelector });
    for (const { ref, current } of this.all()) {
      if (!sameKind(ref, kind) || ref.apiVersion !== kind.apiVersion) continue;
      if (current && selects(current)) objects.set(objectId(ref), current);
      else objects.delete(objectId(ref));
    }
    return [...objects.keys()].sort().map((id) => objects.get(id)!);
  }

  resource(kind: KindRef, signal?: AbortSignal): Promise<Resource> {
    return this.client
      .resource(kind, signal)
      .catch((error: unknown) => this.#ifNewKind(kind, error, this.#newKind(kind)!));
  }

  /** Where a custom kind keeps its replicas. Undefined if its CRD does not say, or may not be read. */
  async scalePaths(kind: KindRef, signal?: AbortSignal): Promise<ScalePaths | undefined> {
    const { custom, plural } = await this.resource(kind, signal);
    if (!custom) return undefined;
    const ref = { ...CRD_KIND, namespace: "", name: `${plural}.${groupOf(kind)}` };
    const crd = await this.of(ref, signal).catch((error: unknown) => {
      if (!(error instanceof NotAuthorizedError)) throw error;
    });
    const { versions = [] } = (crd?.current?.spec ?? {}) as Partial<CrdSpec>;
    const scale = versions.find(({ name }) => kind.apiVersion.endsWith(`/${name}`))?.subresources?.scale;
    return scale && { spec: scale.specReplicasPath, status: scale.statusReplicasPath };
  }

  /** Whether the object's namespace or CRD would exist only because of this run. The API server then knows neither. */
  restsOnDraft(ref: ObjectRef): boolean {
    const isItsNamespace = (draft: Draft): boolean =>
      kindId(draft.ref) === "Namespace" && draft.ref.name === ref.namespace && !draft.live && !!draft.current;
    return [...this.#drafts.values()].some(isItsNamespace) || this.#newKind(ref) !== undefined;
  }

  #ifNewKind<T>(kind: KindRef, error: unknown, answer: T): T {
    if (error instanceof KindMissingError && this.#newKind(kind)) return answer;
    throw error;
  }

  /** What discovery would say of a kind that this run has added to the cluster. */
  #newKind(kind: KindRef): Resource | undefined {
    for (const { ref, live, current } of this.#drafts.values()) {
      const resource = kindId(ref) === CRD && !resourceIn(live, kind) ? resourceIn(current, kind) : undefined;
      if (resource) return resource;
    }
    return undefined;
  }
}

/** The API server has accepted `crd`, so it has this shape. */
function resourceIn(crd: KubeObject | undefined, { apiVersion, kind }: KindRef): Resource | undefined {
  if (!crd) return undefined;
  const { group, scope, names, versions } = crd.spec as CrdSpec;
  const version = versions.find(({ name }) => `${group}/${name}` === apiVersion);
  if (!version || names.kind !== kind) return undefined;
  const statusSubresource = version.subresources?.status !== undefined;
  return { plural: names.plural, namespaced: scope === "Namespaced", statusSubresource, custom: true };
}
