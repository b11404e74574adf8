// The settings that commands share. Each has a flag and a variable, and the flag wins.
import { type Command, Option } from "commander";
import { toMillis } from "../../shared/api/duration.js";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { isDnsLabel } from "../../shared/api/names.js";
import { selectorText } from "../../shared/api/selector.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import { parseNamespaces, type Scope } from "../../shared/protocol/scope.js";
import { LOG_FORMATS, LOG_LEVELS, type LogSettings } from "../../shared/telemetry/log.js";
import type { Address } from "../../shared/telemetry/http.js";

/** Whatever `parse` throws becomes a UsageError that names the flag. */
export function parseFlag<T>(
  flag: string,
  text: string | undefined,
  parse: (text: string) => T,
): T | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch (cause) {
    throw new UsageError(`bad ${flag}: ${messageOf(cause)}`, { cause });
  }
}

/** A flag and its variable. Manifests often leave a variable empty, so empty is the same as unset. */
export function setting<T>(
  flags: string,
  variable: string,
  description: string,
  parse: (text: string) => T,
  fallback?: string,
): Option {
  const option = new Option(flags, description).env(variable);
  const read = (text: string): T | undefined =>
    parseFlag(`${option.long} (${variable})`, text.trim() === "" ? fallback : text, parse);
  return fallback === undefined
    ? option.argParser(read)
    : option.argParser(read).default(read(fallback), fallback);
}

export const text = (value: string): string => value;

export const wholeNumber =
  (min: number, max: number) =>
  (value: string): number => {
    if (/^\s*\d+\s*$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
    throw new Error(`${JSON.stringify(value)} is not a whole number from ${min} to ${max}`);
  };

/** Gives milliseconds. */
export const duration =
  (min: string, max: string) =>
  (value: string): number => {
    const millis = toMillis(value);
    if (millis !== undefined && millis >= (toMillis(min) ?? 0) && millis <= (toMillis(max) ?? 0))
      return millis;
    throw new Error(`${JSON.stringify(value)} is not a duration from ${min} to ${max}, such as 30s or 5m`);
  };

export const oneOf =
  <T extends string>(choices: readonly T[]) =>
  (value: string): T => {
    const choice = choices.find((candidate) => candidate === value.trim().toLowerCase());
    if (choice) return choice;
    throw new Error(`${JSON.stringify(value)} is not one of ${choices.join(", ")}`);
  };

function group(heading: string, options: Option[]): (command: Command) => void {
  return (command) => {
    for (const option of options) command.addOption(option.helpGroup(heading));
  };
}

/** As they are typed. */
export const FORWARDER_DEFAULTS = { watchTimeout: "1m", retireAfter: "1d", history: "1h", historyMib: "64" };

export const WORKER_DEFAULTS = { concurrency: 16, resync: 10 * 3_600_000 };

export interface KubeFlags {
  kubeconfig?: string;
  context?: string;
}

export const kubeSettings = group("Kubernetes:", [
  setting(
    "--kubeconfig <file>",
    "KUBECONFIG",
    "defaults to the in-cluster account, else ~/.kube/config",
    text,
  ),
  setting(
    "--context <name>",
    "KUBE_CONTEXT",
    "the kubeconfig context to use; defaults to the current one",
    text,
  ),
]);

export interface ScopeFlags {
  watchNamespace?: string[];
  watchNamespaceSelector?: string;
}

export const scopeSettings = group("Scope:", [
  setting(
    "--watch-namespace <names>",
    "WATCH_NAMESPACE",
    "a comma list of namespaces; empty for all",
    parseNamespaces,
  ),
  setting(
    "--watch-namespace-selector <selector>",
    "WATCH_NAMESPACE_SELECTOR",
    "a label selector for namespaces, followed live",
    selectorText,
  ),
]);

export function scopeOf(flags: ScopeFlags): Scope {
  return {
    namespaces: flags.watchNamespace || undefined,
    selector: flags.watchNamespaceSelector || undefined,
  };
}

export interface NatsFlags {
  natsUrl: string;
  natsCreds?: string;
  natsNkey?: string;
  natsCa?: string;
  natsCert?: string;
  natsKey?: string;
  natsReplicas?: number;
}

export const DEFAULT_NATS_URL = "nats://127.0.0.1:4222";

export const natsSettings = group("NATS:", [
  setting(
    "--nats-url <urls>",
    "NATS_URL",
    "a URL or a comma list; may hold user:password@, percent-encoded",
    text,
    DEFAULT_NATS_URL,
  ),
  setting("--nats-creds <file>", "NATS_CREDS", "a .creds file", text),
  setting("--nats-nkey <file>", "NATS_NKEY", "a file with an nkey seed", text),
  setting(
    "--nats-ca <file>",
    "NATS_CA",
    "the CA that signed the server's certificate; this, or tls://, makes TLS required",
    text,
  ),
  setting("--nats-cert <file>", "NATS_CERT", "a client certificate", text),
  setting("--nats-key <file>", "NATS_KEY", "the client certificate's key", text),
  setting(
    "--nats-replicas <n>",
    "NATS_REPLICAS",
    "copies of each new stream; 3 on a NATS cluster that allows it, else 1",
    wholeNumber(1, 5),
  ),
]);

export function natsOf(flags: NatsFlags): NatsSettings {
  return {
    url: flags.natsUrl,
    credsFile: flags.natsCreds || undefined,
    nkeyFile: flags.natsNkey || undefined,
    caFile: flags.natsCa || undefined,
    certFile: flags.natsCert || undefined,
    keyFile: flags.natsKey || undefined,
    replicas: flags.natsReplicas || undefined,
  };
}

export interface PlatformFlags {
  sluiceNamespace: string;
}

export const platformSettings = group("Teams:", [
  setting("--sluice-namespace <name>", "SLUICE_NAMESPACE", "where the chart is installed", label, "sluice"),
]);

export interface TeamFlags extends Partial<PlatformFlags> {
  team?: string;
  natsTokenFile?: string;
}

export function teamSettings(command: Command): void {
  group("Teams:", [
    setting("--team <name>", "SLUICE_TEAM", "find NATS through the cluster, and log in to this Team", label),
    setting("--nats-token-file <file>", "NATS_TOKEN_FILE", "a member's ServiceAccount token for NATS", text),
  ])(command);
  platformSettings(command);
}

export interface MetricsFlags {
  metricsAddress?: Address;
}

function address(value: string): Address {
  const [, name, ipv6, port] = /^(?:([\w.-]*)|\[([\w:.%]+)\]):(\d{1,5})$/.exec(value.trim()) ?? [];
  if (Number(port) <= 65535) return { host: name || ipv6, port: Number(port) };
  throw new Error(`${JSON.stringify(value)} is not [host]:port, such as :8080 or 127.0.0.1:8080`);
}

export const metricsSettings = group("Monitoring:", [
  setting(
    "--metrics-address <address>",
    "SLUICE_METRICS_ADDRESS",
    "serve /metrics, /healthz and /readyz on [host]:port, with an IPv6 host in brackets; :8080 is every interface, and port 0 picks a free one",
    address,
  ),
]);

function label(value: string): string {
  if (isDnsLabel(value.trim())) return value.trim();
  throw new Error(`${JSON.stringify(value)} is not a name of up to 63 of a-z, 0-9 and inner "-"`);
}

function origin(value: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol === "https:" && url.href === `${url.origin}/`) return url.origin;
  throw new Error(`${JSON.stringify(value)} is not https://host[:port], with nothing after it`);
}

export const webhookUrlSettings = group("Admission:", [
  setting(
    "--webhook-url <url>",
    "WEBHOOK_URL",
    "https://host[:port] at which the API server reaches the hooks, in place of a Service; outside a Pod, defaults to where they listen",
    origin,
  ),
  setting(
    "--webhook-address <address>",
    "WEBHOOK_ADDRESS",
    "serve the hooks on [host]:port; defaults to :9443 in a cluster, else the URL's port, else a free port on loopback",
    address,
  ),
]);

export const webhookSettings = group("Admission:", [
  setting(
    "--webhook-service <name>",
    "WEBHOOK_SERVICE",
    "the hooks' Service, on port 443; defaults to FUNCTION-webhook",
    label,
  ),
  setting(
    "--webhook-namespace <name>",
    "WEBHOOK_NAMESPACE",
    "that Service's namespace; defaults to the Pod's",
    label,
  ),
  setting(
    "--pod-namespace <name>",
    "POD_NAMESPACE",
    "this process's namespace; defaults to its ServiceAccount's",
    label,
  ),
  setting(
    "--webhook-cert-dir <dir>",
    "WEBHOOK_CERT_DIR",
    "holds tls.crt, tls.key and, optionally, ca.crt; without it, certificates are self-signed",
    text,
  ),
  setting(
    "--webhook-registration <on|off>",
    "WEBHOOK_REGISTRATION",
    "off if something else writes the webhook configurations, which needs --webhook-cert-dir",
    oneOf(["on", "off"]),
    "on",
  ),
]);

export interface LogFlags {
  logLevel: LogSettings["level"];
  logFormat?: LogSettings["format"];
}

export const logSettings = group("Logging:", [
  setting("--log-level <level>", "LOG_LEVEL", LOG_LEVELS.join(", "), oneOf(LOG_LEVELS), "info"),
  setting(
    "--log-format <format>",
    "LOG_FORMAT",
    "json or pretty; pretty on a terminal, else json",
    oneOf(LOG_FORMATS),
  ),
]);

export function logOf(flags: LogFlags): LogSettings {
  return { level: flags.logLevel, format: flags.logFormat || undefined };
}
