// Keeps the API server's webhook configurations as the running code would have them.
import { hookedKinds, HOOKS } from "../api/admission.js";
import { hasCode, KindMissingError, messageOf } from "../api/errors.js";
import type { AnyFunction } from "../api/function.js";
import type { KindRef, KubeObject, Manifest, ObjectRef, OwnerReference, Resource } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import type { Scope } from "../protocol/scope.js";
import { Authorities } from "./authorities.js";
import { isWantedByOthers, ownPod, replicasOf } from "./replicas.js";
import {
  clientConfigOf,
  configurationName,
  configurationOf,
  CONFIGURATIONS,
  pointsAt,
  roleName,
  type Route,
} from "./webhooks.js";

const CLUSTER_ROLE = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole" };

export class Registry {
  readonly #authorities = new Authorities();
  /** By kind and name, what was last applied and the resourceVersion that it left. */
  readonly #applied = new Map<string, string>();

  constructor(
    private readonly api: KubeApi,
    private readonly functions: AnyFunction[],
    private readonly scope: Scope,
    private readonly route: Route,
  ) {}

  /**
   * Also deletes the configuration of a hook that a function no longer has. Leaves out the kinds that the API server
   * does not serve, and resolves to a message for each. A configuration that does not point here yet waits for
   * `isReachable`.
   */
  async register(
    ca: string,
    signal: AbortSignal,
    isReachable = () => Promise.resolve(true),
  ): Promise<string[]> {
    const { api, scope, route } = this;
    const missing = new Set<string>();
    const ownerReferences = await this.#owners(signal);
    let reachable: boolean | undefined;
    for (const { fn, hook, ref } of this.#all()) {
      const stored = await api.get(ref, signal);
      if (!fn[hook]) {
        if (stored && !(await this.#isWantedByOthers(signal)))
          await api.delete(ref, { uid: stored.metadata.uid, signal });
        continue;
      }
      const resources = new Map<KindRef, Resource>();
      for (const kind of hookedKinds(fn)) {
        try {
          resources.set(kind, await api.resource(kind, signal));
        } catch (error) {
          if (!(error instanceof KindMissingError)) throw error;
          missing.add(`${fn.name} cannot judge ${kind.kind} yet: ${error.message}`);
        }
      }
      const kinds = [...resources.keys()];
      if (kinds.length === 0) continue;
      if (!pointsAt(stored, route) && !(reachable ??= await isReachable())) continue;
      const resolve = (kind: KindRef): Resource => resources.get(kind)!;
      const key = `${ref.kind} ${ref.name}`;
      const bundle = this.#authorities.bundle(key, ca, clientConfigOf(stored).caBundle);
      const wanted = configurationOf({ fn, hook, kinds, resolve, scope, route, ca: bundle, stored });
      Object.assign(wanted.metadata, ownerReferences && { ownerReferences });
      const stamp = JSON.stringify(wanted);
      if (this.#applied.get(key) === stamp + stored?.metadata.resourceVersion) continue;
      const { metadata } = await this.#apply(wanted, signal);
      this.#applied.set(key, stamp + metadata.resourceVersion);
    }
    return [...missing];
  }

  /** Deletes the configurations that still point here. Another process may have taken them over. */
  async withdraw(signal: AbortSignal): Promise<void> {
    for (const { ref } of this.#all()) {
      const stored = await this.api.get(ref, signal);
      if (stored && pointsAt(stored, this.route))
        await this.api.delete(ref, { resourceVersion: stored.metadata.resourceVersion, signal });
    }
  }

  async #apply(wanted: Manifest, signal: AbortSignal): Promise<KubeObject> {
    const options = { manager: "sluice", signal };
    return this.api.apply(wanted, options).catch((error: unknown) => {
      // Kubernetes has the field from 1.27.
      if (!messageOf(error).includes("matchConditions: field not declared")) throw error;
      const webhooks = (wanted.webhooks as object[]).map((webhook) => ({
        ...webhook,
        matchConditions: undefined,
      }));
      return this.api.apply({ ...wanted, webhooks }, options);
    });
  }

  /** So the garbage collector removes the configurations when the deployment's manifests are deleted or pruned. */
  async #owners(signal: AbortSignal): Promise<OwnerReference[] | undefined> {
    if ("url" in this.route || this.functions.length === 0) return undefined;
    const name = roleName(this.route.service);
    const role = await this.api
      .get({ ...CLUSTER_ROLE, namespace: "", name }, signal)
      .catch((error: unknown) => {
        if (!hasCode(error, 403)) throw error;
      });
    return role ? [{ ...CLUSTER_ROLE, name, uid: role.metadata.uid }] : undefined;
  }

  async #isWantedByOthers(signal: AbortSignal): Promise<boolean> {
    const { api, route } = this;
    return "service" in route && isWantedByOthers(await replicasOf(api, route.service, signal), ownPod());
  }

  #all(): { fn: AnyFunction; hook: (typeof HOOKS)[number]; ref: ObjectRef }[] {
    return this.functions.flatMap((fn) => {
      const name = configurationName(fn.name, this.scope, this.route);
      return HOOKS.map((hook) => ({ fn, hook, ref: { ...CONFIGURATIONS[hook], namespace: "", name } }));
    });
  }
}
