// A client that cannot change the cluster. Every request passes `send`, which makes a dry run of all but a GET.
import { unguarded } from "../../util/guarded.js";
import { KubeClient } from "./client.js";
import type { Answer } from "./exchange.js";
import { type KubeSettings, loadTarget, type Target } from "./kubeconfig.js";
import { type Request, Transport } from "./transport.js";

class DryRunTransport extends Transport {
  /** These are Sluice's own requests, so they pass although a sealed function has asked for them. */
  override send(request: Request): Promise<Answer> {
    return unguarded(() => super.send(request.method ? asDryRun(request) : request));
  }
}

function asDryRun(request: Request): Request {
  const { method, path, body } = request;
  const dry = { ...request, path: `${path}${path.includes("?") ? "&" : "?"}dryRun=All` };
  // The API server ignores the query of a DELETE that has a body.
  if (method !== "DELETE" || body === undefined) return dry;
  return { ...dry, body: JSON.stringify({ ...(JSON.parse(body) as object), dryRun: ["All"] }) };
}

export class DryRunClient extends KubeClient {
  /** Keeps any other client from passing for this one. */
  readonly storesNothing = true;

  constructor(target: Target) {
    super(new DryRunTransport(target));
  }
}

/** Contacts no server. Throws UsageError if the kubeconfig or the context is missing or unusable. */
export async function connectForDryRuns(settings: KubeSettings): Promise<DryRunClient> {
  return new DryRunClient(await loadTarget(settings));
}
