// Installs the CRDs of the loaded code. Workers write where a CRD's conversions go, and a reload must not undo that.
import { CONVERSION_PATH } from "../../../shared/api/conversion.js";
import { clientConfigIn, withClientConfig } from "../../../shared/api/crd.js";
import { type KubeObject, type Manifest, refOf } from "../../../shared/api/objects.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { applyAll } from "./manifests.js";

export async function applyCrds(api: KubeApi, crds: Manifest[], signal: AbortSignal): Promise<KubeObject[]> {
  const wanted: Manifest[] = [];
  for (const crd of crds) {
    const stored = await api.get(refOf(crd), signal);
    const live = stored && clientConfigIn(stored);
    const converts = clientConfigIn(crd) !== undefined;
    wanted.push(live && converts ? withClientConfig(crd, live) : crd);
    if (converts || !(live?.url ?? live?.service?.path)?.endsWith(CONVERSION_PATH)) continue;
    // An apply would leave the worker's fields behind. The versions that needed them go in the same write.
    const { versions } = crd.spec as { versions: object[] };
    await api.patch(refOf(crd), { spec: { conversion: null, versions } }, { manager: "sluice-dev", signal });
  }
  return applyAll(api, wanted, signal);
}
