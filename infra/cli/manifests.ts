// `sluice manifests`: from function files to what a cluster needs to run them.
import { Console } from "node:console";
import { mkdir, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { teamAccountId } from "../../functions/teams/accounts/ids.js";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { isDnsLabel, isDnsSubdomain, isLetterLabel } from "../../shared/api/names.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { manifestsOf } from "../manifests/index.js";
import type { Monitoring } from "../manifests/monitoring.js";
import { bundleFiles, bundleManifests } from "../manifests/olm.js";
import { PLATFORM, planOf, type Settings, softWarnings } from "../manifests/plan.js";
import { callWarnings } from "../manifests/rights.js";
import { METRICS_PORT } from "../manifests/workload.js";
import { toYaml } from "../manifests/yaml.js";
import { type ScopeFlags, scopeOf } from "./settings.js";

export interface ManifestsFlags extends ScopeFlags, Monitoring {
  namespace: string;
  image: string;
  name?: string;
  replicas?: string;
  crds?: Settings["crds"];
  forwarder?: string;
  team?: string;
  natsUrl?: string;
  natsSecret?: string | false;
  natsAccount?: string;
  natsMonitor?: string;
  webhookPort?: string;
  env?: string[];
  monitoringLabel?: string[];
  keda?: boolean;
  olm?: boolean;
  bundleVersion?: string;
  out?: string;
}

const LABEL = 'up to 63 of a-z, 0-9 and inner "-"';
const ADDRESS = String.raw`([\w.-]+|\[[\da-fA-F:]+\])`;
const NATS_URL = new RegExp(String.raw`^((nats|tls)://)?${ADDRESS}(:\d{1,5})?$`);
const LABEL_WORD = String.raw`[a-zA-Z\d](?:[-\w.]{0,61}[a-zA-Z\d])?`;
const LABEL_PAIR = new RegExp(`^(?:([^/]+)/)?${LABEL_WORD}=(?:${LABEL_WORD})?$`);
const VERSION = /^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[a-z0-9]+([-.][a-z0-9]+)*)?$/;

function check(flag: string, value: string | undefined, rule: string, test: (text: string) => boolean): void {
  if (value !== undefined && !test(value))
    throw new UsageError(`bad ${flag}: ${JSON.stringify(value)} is not ${rule}`);
}

/** Of a repeated flag's NAME=VALUE words. The last value of a name wins. */
function pairsOf(words: string[] = []): Record<string, string> {
  return Object.fromEntries(words.map((word) => word.split(/=(.*)/s, 2) as [string, string]));
}

function isLabelPair(text: string): boolean {
  const match = LABEL_PAIR.exec(text);
  return match !== null && (match[1] === undefined || isDnsSubdomain(match[1]));
}

/** `platform` is the forwarder's namespace. */
function natsSettingsOf(flags: ManifestsFlags, platform: string): Settings["nats"] {
  const { team, natsSecret } = flags;
  check("--team", team, `a team's name: use ${LABEL}`, isDnsLabel);
  if (team && natsSecret !== undefined)
    throw new UsageError(
      "--team logs in with the Pod's own token, so leave out --nats-secret and --no-nats-secret",
    );
  const url = flags.natsUrl ?? (team ? undefined : PLATFORM.natsUrl);
  if (url?.includes("@"))
    throw new UsageError(
      "bad --nats-url: a login does not belong in a manifest; give --team, or name a Secret with --nats-secret",
    );
  const host = url?.trim().replace(/^(?:\w+:\/\/)?(\[.*?\]|[^:,\s]*).*/s, "$1") ?? `nats.${platform}.svc`;
  const monitor = flags.natsMonitor ?? `${host}:8222`;
  const secret = team || natsSecret === false ? undefined : (natsSecret ?? PLATFORM.natsSecret);
  const account = flags.natsAccount ?? (team ? teamAccountId(team) : secret ? PLATFORM.natsAccount : "$G");
  check("--nats-url", url, "a comma list such as nats://nats:4222", (text) =>
    text.split(",").every((each) => NATS_URL.test(each.trim())),
  );
  check("--nats-secret", secret, "a Secret's name", isDnsSubdomain);
  check("--nats-account", account, "an account's name", (text) => /^[$\w-]{1,255}$/.test(text));
  check("--nats-monitor", monitor, "host:port", (text) => new RegExp(`^${ADDRESS}:\\d{1,5}$`).test(text));
  return { url, secret, team, account, monitor };
}

export function settingsOf(files: string[], flags: ManifestsFlags): Settings {
  const { name, namespace, image, crds = "own", forwarder = PLATFORM.forwarder } = flags;
  const [home = "", forwarderName = "", ...rest] = forwarder.split("/");
  check("--namespace", namespace, `a namespace name: use ${LABEL}`, isDnsLabel);
  check("--name", name, `a name: use ${LABEL}, starting with a letter`, isLetterLabel);
  check("--image", image, "an image, such as example.com/website:1.0", (text) =>
    /^[!-~]{1,1024}$/.test(text),
  );
  check(
    "--forwarder",
    forwarder,
    "a ServiceAccount's namespace/name",
    () => isDnsLabel(home) && isDnsSubdomain(forwarderName) && rest.length === 0,
  );
  const nats = natsSettingsOf(flags, home);
  // A Pod that is not root cannot listen below 1024.
  check(
    "--webhook-port",
    flags.webhookPort,
    `a port from 1024 to 65535, other than ${METRICS_PORT}`,
    (text) =>
      /^\d+$/.test(text) && Number(text) >= 1024 && Number(text) <= 65535 && Number(text) !== METRICS_PORT,
  );
  check(
    "--bundle-version",
    flags.bundleVersion,
    "a version such as 1.2.3",
    (text) => text.length <= 64 && VERSION.test(text),
  );
  check("--replicas", flags.replicas, "a whole number from 1 to 1000", (text) =>
    /^([1-9]\d{0,2}|1000)$/.test(text),
  );
  check("--out", flags.out, "a path", Boolean);
  // The word is not repeated in the error, since it may hold a token.
  if (flags.env?.some((word) => !/^[A-Za-z_]\w*=/.test(word)))
    throw new UsageError('bad --env: give NAME=VALUE, with a name of letters, digits and "_"');
  for (const word of flags.monitoringLabel ?? [])
    check("--monitoring-label", word, "a label such as release=prometheus", isLabelPair);
  if (flags.monitoringLabel && !(flags.podMonitor || flags.alerts || flags.dashboard))
    throw new UsageError("--monitoring-label needs --pod-monitor, --alerts or --dashboard");
  if (flags.natsAccount && !flags.keda) throw new UsageError("--nats-account needs --keda");
  if (flags.natsMonitor && !flags.keda) throw new UsageError("--nats-monitor needs --keda");
  if (flags.bundleVersion && !flags.olm) throw new UsageError("--bundle-version needs --olm");
  return {
    files,
    name,
    namespace,
    image,
    scope: scopeOf(flags),
    replicas: flags.replicas === undefined ? undefined : Number(flags.replicas),
    crds,
    forwarder: { namespace: home, name: forwarderName },
    nats,
    webhookPort: flags.webhookPort === undefined ? undefined : Number(flags.webhookPort),
    env: pairsOf(flags.env),
    monitoringLabels: pairsOf(flags.monitoringLabel),
  };
}

export async function manifests(files: string[], flags: ManifestsFlags): Promise<void> {
  const { out, olm, bundleVersion = "0.1.0" } = flags;
  const settings = settingsOf(files, flags);
  // What a function file prints as it loads must not end up in the YAML.
  globalThis.console = new Console(process.stderr);
  const { functions, standalone, sources } = await loadFunctions(files);
  if (out && sources.includes(await realpath(out).catch(() => out)))
    throw new UsageError(
      `bad --out: ${JSON.stringify(out)} is a function's source, and would be overwritten`,
    );
  const plan = planOf(functions, settings, standalone);
  const texts = await Promise.all(files.map((file) => readFile(file, "utf8")));
  plan.warnings.push(...softWarnings(plan, texts), ...callWarnings(plan.access.worker, texts));
  if (olm && plan.scope.namespaces)
    plan.warnings.push("WATCH_NAMESPACE is ignored: with --olm, the OperatorGroup chooses the namespaces");

  if (olm && out) await writeBundle(out, bundleFiles(plan, bundleVersion));
  else {
    const text = toYaml(olm ? bundleManifests(plan, bundleVersion) : manifestsOf(plan, flags));
    if (out) await write(out, text);
    else process.stdout.write(text);
  }
  for (const warning of plan.warnings)
    process.stderr.write(`sluice: warning: ${warning.replace(/\p{Cc}+/gu, " ")}\n`);
}

async function writeBundle(dir: string, files: Record<string, string>): Promise<void> {
  for (const [path, text] of Object.entries(files)) await write(join(dir, path), text);
  for (const name of await readdir(join(dir, "manifests"))) {
    if (!(`manifests/${name}` in files))
      process.stderr.write(
        `sluice: warning: ${JSON.stringify(name)} was already in the bundle's manifests, and stays\n`,
      );
  }
}

export async function write(path: string, text: string): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  } catch (cause) {
    throw new UsageError(`bad --out: ${messageOf(cause)}`, { cause });
  }
}
