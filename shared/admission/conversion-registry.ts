// Tells CRDs where their conversions are served, and whom to trust. A CRD has one webhook, however many deployments
// use its kind, so a worker leaves alone a CRD that names another's Service. It never changes the strategy.
import type { Logger } from "pino";
import { CONVERSION_PATH, UNSERVED } from "../api/conversion.js";
import { CRD, crdName, type ClientConfig, clientConfigIn } from "../api/crd.js";
import { hasCode } from "../api/errors.js";
import type { Kind } from "../api/kind.js";
import { type KubeObject, refOf } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import { Authorities } from "./authorities.js";
import { type Route, targetOf } from "./webhooks.js";

const MAX_CONFLICTS = 5;

const names = ({ service }: ClientConfig, { namespace, name }: typeof UNSERVED): boolean =>
  service?.namespace === namespace && service.name === name;

export class ConversionRegistry {
  readonly #authorities = new Authorities();
  readonly #warned = new Set<string>();
  #isStarting = true;

  constructor(
    private readonly api: KubeApi,
    private readonly kinds: Kind[],
    private readonly route: Route,
    private readonly log: Logger,
  ) {}

  async register(ca: string, signal: AbortSignal): Promise<void> {
    for (const kind of this.kinds) await this.#update(kind, signal, (crd) => this.#wanted(kind, crd, ca));
    this.#isStarting = false;
  }

  /** Gives up the CRDs that still point at `url`, so that another process can take them on. */
  async withdraw(url: string, signal: AbortSignal): Promise<void> {
    const unserved = targetOf({ service: UNSERVED }, CONVERSION_PATH);
    for (const kind of this.kinds)
      await this.#update(kind, signal, (crd) =>
        clientConfigIn(crd)?.url === url + CONVERSION_PATH ? unserved : undefined,
      );
  }

  /** Undefined if the CRD should stay as it is. */
  #wanted(kind: Kind, crd: KubeObject, ca: string): ClientConfig | undefined {
    const { route } = this;
    const { name } = crd.metadata;
    const stored = clientConfigIn(crd);
    if (!stored)
      return this.#warn(`the CRD ${name} has no conversion webhook; apply the one that this code defines`);
    const older = (crd.status as { storedVersions?: string[] } | undefined)?.storedVersions?.filter(
      (version) => !kind.apiVersion.endsWith(`/${version}`),
    );
    if (older?.length)
      this.#warn(
        `${name} may be stored as ${older.join(", ")}, and cannot be read without a worker until they are rewritten`,
      );

    const target = targetOf(route, CONVERSION_PATH);
    const isOwn = "url" in route ? stored.url === target.url : names(stored, route.service);
    // A URL may be that of a process that was killed. It is taken over once, or two live processes would take turns.
    const isFree = stored.url ? this.#isStarting : names(stored, UNSERVED);
    if (!isOwn && !isFree) {
      const other = stored.service
        ? `the Service ${stored.service.namespace}/${stored.service.name}`
        : "another URL";
      return this.#warn(`${name} are converted at ${other}, and not by this worker`);
    }
    const caBundle = Buffer.from(this.#authorities.bundle(name, ca, stored.caBundle)).toString("base64");
    // Each change of a CRD ends the watches of its kind.
    return isOwn && caBundle === stored.caBundle ? undefined : { ...target, caBundle };
  }

  /** A CRD that is not installed has nothing to convert. */
  async #update(
    kind: Kind,
    signal: AbortSignal,
    decide: (crd: KubeObject) => ClientConfig | undefined,
  ): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const crd = await this.api.get({ ...CRD, namespace: "", name: crdName(kind) }, signal);
      const wanted = crd && decide(crd);
      if (!wanted) return;
      const clientConfig = { url: null, service: null, caBundle: null, ...wanted };
      const { resourceVersion } = crd.metadata;
      const patch = { metadata: { resourceVersion }, spec: { conversion: { webhook: { clientConfig } } } };
      try {
        return void (await this.api.patch(refOf(crd), patch, { manager: "sluice", signal }));
      } catch (error) {
        if (!hasCode(error, 409) || attempt > MAX_CONFLICTS) throw error;
      }
    }
  }

  #warn(message: string): undefined {
    if (!this.#warned.has(message)) this.log.warn(message);
    this.#warned.add(message);
  }
}
