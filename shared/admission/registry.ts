// Keeps the API server's webhook configurations as the running code would have them.
import { systemClock } from "../adapters/clock.js";
import { hookedKinds, HOOKS } from "../api/admission.js";
import type { AnyFunction } from "../api/function.js";
import type { KindRef, KubeObject, ObjectRef, Resource } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import type { Scope } from "../protocol/scope.js";
import { configurationName, configurationOf, CONFIGURATIONS, type Route } from "./webhooks.js";

/** Replicas get a new authority at different times: a kubelet takes a minute or two. */
const OVERLAP_MS = 10 * 60_000;
const MAX_OTHER_AUTHORITIES = 8;

const certificatesIn = (pem: string): string[] =>
  pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];

function clientConfigOf(stored: KubeObject | undefined): { url?: string; caBundle?: string } {
  return (stored?.webhooks as { clientConfig: object }[] | undefined)?.[0]?.clientConfig ?? {};
}

export class Registry {
  /** By kind and name, the authorities there that are not this replica's, and when it first saw each as such. */
  readonly #others = new Map<string, Map<string, number>>();
  /** By kind and name, what was last applied and the resourceVersion that it left. */
  readonly #applied = new Map<string, string>();

  constructor(
    private readonly api: KubeApi,
    private readonly functions: AnyFunction[],
    private readonly scope: Scope,
    private readonly route: Route,
  ) {}

  /** Also deletes the configuration of a hook that a function no longer has. */
  async register(ca: string, signal: AbortSignal): Promise<void> {
    const { api, scope, route } = this;
    for (const { fn, hook, ref } of this.#all()) {
      const stored = await api.get(ref, signal);
      if (!fn[hook]) {
        if (stored) await api.delete(ref, { uid: stored.metadata.uid, signal });
        continue;
      }
      const resources = new Map<KindRef, Resource>();
      for (const kind of hookedKinds(fn)) resources.set(kind, await api.resource(kind, signal));
      const resolve = (kind: KindRef): Resource => resources.get(kind)!;
      const key = `${ref.kind} ${ref.name}`;
      const wanted = configurationOf({ fn, hook, resolve, scope, route, ca: this.#bundle(key, ca, stored) });
      const stamp = JSON.stringify(wanted);
      if (this.#applied.get(key) === stamp + stored?.metadata.resourceVersion) continue;
      const { metadata } = await api.apply(wanted, { manager: "sluice", signal });
      this.#applied.set(key, stamp + metadata.resourceVersion);
    }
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

  /** Another authority may be the old one that some replicas still serve, or the new one that this has yet to get. */
  #bundle(key: string, ca: string, stored: KubeObject | undefined): string {
    const [own, now] = [certificatesIn(ca), systemClock.elapsed()];
    const trusted = certificatesIn(Buffer.from(clientConfigOf(stored).caBundle ?? "", "base64").toString());
    const others = new Map(
      trusted
        .filter((one) => !own.includes(one))
        .map((one) => [one, this.#others.get(key)?.get(one) ?? now] as const)
        .filter(([, since]) => now - since < OVERLAP_MS)
        .slice(0, MAX_OTHER_AUTHORITIES),
    );
    this.#others.set(key, others);
    // The stored order stays, or replicas would take turns to rewrite it.
    const kept = trusted.filter((one) => own.includes(one) || others.has(one));
    return `${[...own.filter((one) => !trusted.includes(one)), ...kept].join("\n")}\n`;
  }
}
