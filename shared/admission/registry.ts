// Keeps the API server's webhook configurations as the running code would have them.
import { hookedKinds, HOOKS } from "../api/admission.js";
import type { ClientConfig } from "../api/crd.js";
import { KindMissingError } from "../api/errors.js";
import type { AnyFunction } from "../api/function.js";
import type { KindRef, KubeObject, ObjectRef, Resource } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import type { Scope } from "../protocol/scope.js";
import { Authorities } from "./authorities.js";
import { configurationName, configurationOf, CONFIGURATIONS, type Route } from "./webhooks.js";

function clientConfigOf(stored: KubeObject | undefined): ClientConfig {
  return (stored?.webhooks as { clientConfig: object }[] | undefined)?.[0]?.clientConfig ?? {};
}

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
   * does not serve, and resolves to a message for each.
   */
  async register(ca: string, signal: AbortSignal): Promise<string[]> {
    const { api, scope, route } = this;
    const missing = new Set<string>();
    for (const { fn, hook, ref } of this.#all()) {
      const stored = await api.get(ref, signal);
      if (!fn[hook]) {
        if (stored) await api.delete(ref, { uid: stored.metadata.uid, signal });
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
      const resolve = (kind: KindRef): Resource => resources.get(kind)!;
      const key = `${ref.kind} ${ref.name}`;
      const bundle = this.#authorities.bundle(key, ca, clientConfigOf(stored).caBundle);
      const wanted = configurationOf({ fn, hook, kinds, resolve, scope, route, ca: bundle });
      const stamp = JSON.stringify(wanted);
      if (this.#applied.get(key) === stamp + stored?.metadata.resourceVersion) continue;
      const { metadata } = await api.apply(wanted, { manager: "sluice", signal });
      this.#applied.set(key, stamp + metadata.resourceVersion);
    }
    return [...missing];
  }

  /** Deletes the configurations that still point at `url`. Another process may have taken them over. */
  async withdraw(url: string, signal: AbortSignal): Promise<void> {
    for (const { ref } of this.#all()) {
      const stored = await this.api.get(ref, signal);
      if (stored && clientConfigOf(stored).url?.startsWith(`${url}/`))
        await this.api.delete(ref, { resourceVersion: stored.metadata.resourceVersion, signal });
    }
  }

  #all(): { fn: AnyFunction; hook: (typeof HOOKS)[number]; ref: ObjectRef }[] {
    return this.functions.flatMap((fn) => {
      const name = configurationName(fn.name, this.scope, this.route);
      return HOOKS.map((hook) => ({ fn, hook, ref: { ...CONFIGURATIONS[hook], namespace: "", name } }));
    });
  }
}
