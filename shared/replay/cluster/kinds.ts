// What a replay knows of kinds, with no discovery to ask: their scope, and where the input is complete.
import { hasGeneration } from "../../adapters/memory/kube/rules.js";
import type { SluiceFunction } from "../../api/function.js";
import { definitionOf, isDefinedKind } from "../../api/kind.js";
import { kindId, type KindRef, type KubeObject, type Resource } from "../../api/objects.js";
import { resourceOf } from "../../api/resources.js";
import { isRecord } from "../../util/json.js";
import type { Covered } from "../capture/records.js";

const CRD = "CustomResourceDefinition.apiextensions.k8s.io";

export class Kinds {
  readonly #resources = new Map<string, Resource>();
  readonly #covered = new Map<string, Set<string> | "all">();

  /** With `complete`, whatever the input lacks does not exist. */
  constructor(
    functions: readonly SluiceFunction[],
    private readonly complete = false,
  ) {
    // A kind may be defined more than once. The definition that the functions name comes first.
    for (const fn of functions) {
      const kinds = [fn.for, ...fn.owns, ...[...fn.watches, ...fn.rights].map(({ kind }) => kind)];
      for (const kind of kinds.filter(isDefinedKind)) this.resource(kind);
    }
  }

  resource(kind: KindRef): Resource {
    let resource = this.#resources.get(kindId(kind));
    if (!resource) {
      resource = resourceOf(isDefinedKind(kind) ? kind : (definitionOf(kind) ?? kind));
      this.#resources.set(kindId(kind), resource);
    }
    return resource;
  }

  /** Notes the scope that `object` shows: that of the kind it defines if it is a CRD, and its own if it was stored. */
  learn(object: KubeObject, wasStored: boolean): void {
    const { metadata, spec } = object;
    if (wasStored) this.resource(object).namespaced = Boolean(metadata.namespace);
    if (kindId(object) !== CRD || !isRecord(spec) || !isRecord(spec.names)) return;
    const defined = { apiVersion: `${String(spec.group)}/v1`, kind: String(spec.names.kind) };
    this.resource(defined).namespaced = spec.scope !== "Cluster";
  }

  /** Gives a manifest the namespace that a cluster would: "default" if it needs one, and none at cluster scope. */
  place(manifest: KubeObject): void {
    if (this.resource(manifest).namespaced) manifest.metadata.namespace ||= "default";
    else delete manifest.metadata.namespace;
  }

  hasGeneration(object: KindRef): boolean {
    return hasGeneration(object, this.resource(object));
  }

  cover({ kind, namespaces }: Covered): void {
    this.#covered.set(kindId(kind), namespaces === "all" ? namespaces : new Set(namespaces));
    if (namespaces !== "all" && namespaces.includes("")) this.resource(kind).namespaced = false;
  }

  /** For a namespaced kind, "" asks about all namespaces. */
  covers(kind: KindRef, namespace: string): boolean {
    const covered = this.#covered.get(kindId(kind));
    return this.complete || covered === "all" || (covered?.has(namespace) ?? false);
  }
}
