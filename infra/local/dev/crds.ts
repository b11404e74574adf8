// Installs the CRDs of the loaded code. Workers write where a CRD's conversions go, and a reload must not undo that.
import { isLoopback, type WebhookSettings } from "../../../shared/admission/place.js";
import { CONVERSION_PATH, UNSERVED } from "../../../shared/api/conversion.js";
import { type ClientConfig, clientConfigIn, withClientConfig } from "../../../shared/api/crd.js";
import { UsageError } from "../../../shared/api/errors.js";
import { type KubeObject, type Manifest, refOf } from "../../../shared/api/objects.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { applyAll } from "./manifests.js";

/** Throws UsageError, and writes nothing, if that would take a CRD's conversions from a deployment. */
export async function applyCrds(
  api: KubeApi,
  crds: Manifest[],
  settings: WebhookSettings,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const wanted: Manifest[] = [];
  const noLongerConverted: Manifest[] = [];
  for (const crd of crds) {
    const stored = await api.get(refOf(crd), signal);
    const live = stored && clientConfigIn(stored);
    const converts = clientConfigIn(crd) !== undefined;
    // A worker leaves another's Service alone, but takes over a URL.
    if (live && !isOwn(live, settings) && (live.url || !converts)) throw refusal(crd, live, converts);
    wanted.push(live && converts ? withClientConfig(crd, live) : crd);
    if (live && !converts) noLongerConverted.push(crd);
  }
  for (const crd of noLongerConverted) {
    // An apply would leave the worker's fields behind. The versions that needed them go in the same write.
    const { versions } = crd.spec as { versions: object[] };
    await api.patch(refOf(crd), { spec: { conversion: null, versions } }, { manager: "sluice-dev", signal });
  }
  return applyAll(api, wanted, signal);
}

/** Whether it names no worker, or one that these settings start. Each of those may have another port. */
function isOwn({ url, service }: ClientConfig, { webhookUrl, webhookAddress }: WebhookSettings): boolean {
  if (!url) return service?.namespace === UNSERVED.namespace && service.name === UNSERVED.name;
  if (webhookUrl && url === webhookUrl + CONVERSION_PATH) return true;
  const { hostname, pathname } = new URL(url);
  return pathname === CONVERSION_PATH && (isLoopback(hostname) || hostname === webhookAddress?.host);
}

function refusal({ metadata }: Manifest, { url, service }: ClientConfig, converts: boolean): UsageError {
  const place = url ?? `the Service ${service?.namespace}/${service?.name}`;
  const harm = converts
    ? "sluice dev would take that over"
    : "this code's kind has no conversions, so stored objects could lose fields";
  return new UsageError(
    `the CRD ${metadata.name} is converted at ${place}, and ${harm}; ` +
      "use another cluster, or give the kind external: true to leave its CRD alone",
  );
}
