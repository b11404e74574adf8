// Where the hooks are served, and how the API server finds them. What a process watches has no say in this.
import { existsSync, readFileSync } from "node:fs";
import { UsageError } from "../api/errors.js";
import type { KubeSettings } from "../adapters/kube/kubeconfig.js";
import type { Address } from "../telemetry/http.js";
import { POD_PORT, type Route, serviceName } from "./webhooks.js";

const ACCOUNT_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

export interface WebhookSettings {
  webhookAddress?: Address;
  webhookUrl?: string;
  webhookService?: string;
  webhookNamespace?: string;
  podNamespace?: string;
  webhookCertDir?: string;
  /** "off" if something else, such as OLM, writes the webhook configurations. */
  webhookRegistration?: "on" | "off";
}

export interface Place {
  address: Address;
  /** The process's own, if it has one. */
  namespace: string | undefined;
  service: string;
  /** Whether no replica will answer in this process's stead once it has gone. */
  alone: boolean;
  routeTo(port: number): Route;
}

export type PlaceSettings = WebhookSettings & KubeSettings;

export const isInPod = ({ kubeconfig, context }: KubeSettings): boolean =>
  Boolean(process.env.KUBERNETES_SERVICE_HOST) && !kubeconfig && !context;

/** The namespace of the Service, if the process has one. */
export function homeOf(settings: PlaceSettings): string | undefined {
  return (
    settings.webhookNamespace ||
    settings.podNamespace ||
    (isInPod(settings) && existsSync(ACCOUNT_NAMESPACE) && readFileSync(ACCOUNT_NAMESPACE, "utf8").trim()) ||
    undefined
  );
}

/** `fn` names the Service unless a setting does, and `server` is the API server's URL. */
export function placeOf(settings: PlaceSettings, fn: string, server: string): Place {
  const { webhookUrl: url, webhookCertDir: folder } = settings;
  const registers = settings.webhookRegistration !== "off";
  if (!registers && !folder)
    throw new UsageError("WEBHOOK_REGISTRATION=off needs WEBHOOK_CERT_DIR: nothing would trust another");
  const namespace = homeOf(settings);
  const service = settings.webhookService || serviceName(fn);
  const common = { namespace, service, alone: false };
  const everywhere = { host: undefined, port: POD_PORT };

  if (url) {
    const { hostname, port } = new URL(url);
    const host = isLoopback(hostname) ? bare(hostname) : undefined;
    const address = settings.webhookAddress || { host, port: Number(port || POD_PORT) };
    return { ...common, address, alone: !folder && !namespace, routeTo: () => ({ url }) };
  }
  if (isInPod(settings) || settings.webhookService) {
    if (!namespace)
      throw new UsageError("the webhook's Service needs a namespace: set WEBHOOK_NAMESPACE or POD_NAMESPACE");
    const address = settings.webhookAddress || everywhere;
    return { ...common, address, routeTo: () => ({ service: { namespace, name: service } }) };
  }
  const address = settings.webhookAddress || (registers ? { host: "127.0.0.1", port: 0 } : everywhere);
  const host = !address.host || ["0.0.0.0", "::"].includes(address.host) ? "127.0.0.1" : address.host;
  // A webhook that cannot be reached would block every write of the kind.
  if (registers && isLoopback(host) && !isLoopback(new URL(server).hostname)) {
    throw new UsageError(
      `${fn} has webhooks, which ${server} cannot call at ${host}: set WEBHOOK_URL to where it reaches this process`,
    );
  }
  const routeTo = (port: number): Route => ({
    url: `https://${host.includes(":") ? `[${host}]` : host}:${port}`,
  });
  return { ...common, address, alone: true, routeTo };
}

/** The name that the API server expects in the certificate. */
export function hostOf(route: Route): string {
  if ("url" in route) return bare(new URL(route.url).hostname);
  return `${route.service.name}.${route.service.namespace}.svc`;
}

const bare = (host: string): string => host.replace(/^\[|\]$/g, "");
export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1)$/.test(bare(host));
