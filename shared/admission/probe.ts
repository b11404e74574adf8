// Finds out whether the API server can call the workers, before a hook that would refuse writes is registered. A ready
// Pod is not proof: the Service's rules lag behind, and a firewall may be in the way. So a webhook is registered that
// matches one ConfigMap, and that ConfigMap is written as a dry run.
import { systemClock } from "../adapters/clock.js";
import { messageOf, NotAuthorizedError } from "../api/errors.js";
import { type Manifest, refOf } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import { CONFIGURATIONS, probeName, type Route, type Service, targetOf } from "./webhooks.js";

export const PROBE_PATH = "/probe";
/** A worker denies the probe in these words. */
export const PROBE_ANSWER = "a Sluice worker was reached";

const WEBHOOK = "probe.kube-sluice.dev";
/** A cluster may keep webhooks from this namespace, or refuse the ConfigMap itself. Then the probe can never tell. */
const MAX_UNCALLED = 20;
/** A policy must not stay unenforced for ever. Refused writes then show that the Service cannot be reached. */
const MAX_WAIT_MS = 60_000;
/** One API server has answered. The others may sit on nodes whose rules are a moment behind. */
const OTHER_SERVERS_LAG_MS = 1000;

export class Probe {
  #uncalled = 0;
  #since: number | undefined;
  #isRegistered = false;

  constructor(
    private readonly api: KubeApi,
    private readonly service: Service,
    private readonly route: Route,
  ) {}

  /** Makes one attempt. Resolves to why the hooks must wait, if they must. */
  async obstacle(ca: string, signal: AbortSignal): Promise<string | undefined> {
    if (systemClock.elapsed() - (this.#since ??= systemClock.elapsed()) > MAX_WAIT_MS) return undefined;
    const reason = await this.#attempt(ca, signal).catch((error: unknown) => {
      // Rights that were written by hand, or by an earlier release, allow no probe.
      if (!(error instanceof NotAuthorizedError)) throw error;
    });
    const { namespace, name } = this.service;
    return reason
      ? `the hooks are not registered until the API server reaches the Service ${namespace}/${name}: ${reason}`
      : undefined;
  }

  /** Removes the probe's webhook. */
  async end(signal: AbortSignal): Promise<void> {
    if (this.#isRegistered) await this.api.delete(refOf(this.#configuration("")), { signal });
    this.#isRegistered = false;
    this.#uncalled = 0;
    this.#since = undefined;
  }

  async #attempt(ca: string, signal: AbortSignal): Promise<string | undefined> {
    const options = { manager: "sluice", signal };
    await this.api.apply(this.#configuration(ca), options);
    this.#isRegistered = true;
    const metadata = {
      name: probeName(this.service),
      namespace: this.service.namespace,
      labels: this.#labels(),
    };
    const outcome = await this.api
      .apply({ apiVersion: "v1", kind: "ConfigMap", metadata }, { ...options, dryRun: true })
      .then(() => "it has not called yet", messageOf);
    if (outcome.includes(PROBE_ANSWER)) return void (await systemClock.sleep(OTHER_SERVERS_LAG_MS, signal));
    const [, failure] = outcome.split(`failed calling webhook "${WEBHOOK}": `);
    this.#uncalled = failure ? 0 : this.#uncalled + 1;
    return this.#uncalled > MAX_UNCALLED ? undefined : (failure ?? outcome);
  }

  #labels(): Record<string, string> {
    const { namespace, name } = this.service;
    return { "kube-sluice.dev/probe": name, "kube-sluice.dev/probe-namespace": namespace };
  }

  #configuration(ca: string): Manifest {
    return {
      ...CONFIGURATIONS.validate,
      metadata: { name: probeName(this.service) },
      webhooks: [
        {
          name: WEBHOOK,
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          failurePolicy: "Fail",
          timeoutSeconds: 2,
          objectSelector: { matchLabels: this.#labels() },
          rules: [
            { apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] },
          ],
          clientConfig: { ...targetOf(this.route, PROBE_PATH), caBundle: Buffer.from(ca).toString("base64") },
        },
      ],
    };
  }
}
