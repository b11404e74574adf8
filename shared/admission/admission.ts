// Serves a worker's hooks and conversions: listens, keeps a certificate fresh, registers, and drains. None of it
// depends on NATS.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import type { Logger } from "pino";
import { systemClock } from "../adapters/clock.js";
import type { KubeClient } from "../adapters/kube/client.js";
import type { KubeSettings } from "../adapters/kube/kubeconfig.js";
import { messageOf, UsageError } from "../api/errors.js";
import type { AnyFunction } from "../api/function.js";
import type { Kind } from "../api/kind.js";
import { matchExpressions } from "../api/selector.js";
import { FailureLog, supervise } from "../loops/supervise.js";
import type { Scope } from "../protocol/scope.js";
import { LastFault, type Vitals } from "../telemetry/vitals.js";
import { aborted, scoped } from "../util/signals.js";
import { type Certificate, expiryOf, inMemory, mounted, shared } from "./certificates.js";
import { ConversionRegistry } from "./conversion-registry.js";
import { hostOf, placeOf, type WebhookSettings } from "./place.js";
import { Probe } from "./probe.js";
import { Registry } from "./registry.js";
import { untilReplacedWithoutHooks } from "./replicas.js";
import { admissionServer, closerOf } from "./server.js";
import { secretName } from "./webhooks.js";

const READ_FILES_EVERY_MS = 1000;
const ASK_API_EVERY_MS = 10_000;
const ASK_FOR_MISSING_EVERY_MS = 3000;
const PROBE_EVERY_MS = 500;
/** A Service goes on sending requests to a Pod for a moment after its SIGTERM. */
const SERVICE_LAG_MS = 5000;
/** An API server learns of a changed configuration by a watch, and tells nobody when it has. */
const CONFIGURATION_LAG_MS = 250;
const WITHDRAW_TIMEOUT_MS = 2000;

export interface AdmissionOptions {
  /** The function that names the Service, unless a setting does. */
  name: string;
  /** Each has a hook. */
  functions: AnyFunction[];
  /** The kinds whose versions it converts. */
  converted: Kind[];
  scope: Scope;
  settings: WebhookSettings & KubeSettings;
  api: KubeClient;
  log: Logger;
  vitals: Vitals;
  drain: AbortSignal;
  halt: AbortSignal;
  /** Called once the hooks are served and registered. */
  onReady?: (() => void) | undefined;
}

/** Resolves, once it listens, to what stops it. Throws UsageError if the settings cannot work. */
export async function serveAdmission(options: AdmissionOptions): Promise<() => Promise<void>> {
  const { functions, converted, scope, settings, api, log, vitals, drain, halt } = options;
  for (const selector of functions.flatMap((fn) => [scope.selector ?? "", fn.selector]))
    matchExpressions(selector);
  const place = placeOf(settings, options.name, api.server);
  const registers = settings.webhookRegistration !== "off";
  const server = admissionServer(
    functions,
    converted,
    { api, log },
    { sharesService: registers && !place.alone },
  );
  const close = closerOf(server);
  await once(server.listen(place.address), "listening").catch((error: unknown) => {
    throw new UsageError(`bad --webhook-address (WEBHOOK_ADDRESS): ${messageOf(error)}`, { cause: error });
  });
  server.on("error", (error) => log.warn(`cannot serve admission: ${messageOf(error)}`));

  const { port } = server.address() as AddressInfo;
  const route = place.routeTo(port);
  const host = hostOf(route);
  const conversions = new ConversionRegistry(api, converted, route, log);
  const hooks = new Registry(api, functions, scope, route);
  const service = registers && "service" in route ? route.service : undefined;
  const probe = service && new Probe(api, service, route);
  const { webhookCertDir: folder } = settings;
  const source = folder
    ? mounted(folder, registers ? host : undefined)
    : place.namespace
      ? shared(api, { namespace: place.namespace, name: secretName(place.service) }, host)
      : inMemory(host);
  if (folder) {
    await source(drain).catch((error: unknown) => {
      throw new UsageError(`bad --webhook-cert-dir (WEBHOOK_CERT_DIR): ${messageOf(error)}`);
    });
  }

  let served: Certificate | undefined;
  let [expiry, registeredAt] = [0, -Infinity];
  let registeredCa: string | undefined;
  /** Why some hooks are not registered. The process is ready all the same, or its Service could never reach it. */
  let missing = "";
  let [isProbing, hasAnnounced] = [false, false];
  const missingLog = new FailureLog({ clock: systemClock, log });
  const askEveryMs = (): number =>
    isProbing ? PROBE_EVERY_MS : missing ? ASK_FOR_MISSING_EVERY_MS : ASK_API_EVERY_MS;
  const fault = new LastFault();
  vitals.admission = { fault, isUp: () => registeredCa !== undefined && systemClock.now() < expiry };

  function serve(certificate: Certificate): void {
    if (certificate["tls.crt"] === served?.["tls.crt"]) return;
    server.setSecureContext({ cert: certificate["tls.crt"], key: certificate["tls.key"] });
    expiry = expiryOf(certificate["tls.crt"]);
    if (served) log.info({ expires: new Date(expiry) }, "serving a new webhook certificate");
    served = certificate;
  }

  async function refresh(): Promise<void> {
    const certificate = await source(drain);
    const ca = certificate["ca.crt"];
    // A certificate from a new authority waits until the API server trusts that, unless the old one is of no use.
    if (ca === served?.["ca.crt"] || systemClock.now() >= expiry) serve(certificate);
    if (ca === registeredCa && systemClock.elapsed() - registeredAt < askEveryMs()) return;
    if (registers) {
      // Conversions come first, since a hook on the same kind may need them.
      await conversions.register(ca, drain);
      let obstacle: string | undefined;
      const isReachable = async (): Promise<boolean> => !(obstacle = await probe?.obstacle(ca, drain));
      const absent = await hooks.register(ca, drain, isReachable);
      missing = [...absent, ...(obstacle ? [obstacle] : [])].join("; ");
      isProbing = Boolean(obstacle);
      if (!isProbing) await probe?.end(drain);
    }
    if (ca !== registeredCa || !hasAnnounced) await systemClock.sleep(CONFIGURATION_LAG_MS, drain);
    serve(certificate);
    [registeredCa, registeredAt] = [ca, systemClock.elapsed()];
    if (hasAnnounced || isProbing) return;
    hasAnnounced = true;
    log.info({ port, ...(registers && route) }, "admitting");
    options.onReady?.();
  }

  const refreshing = supervise({ clock: systemClock, log, signal: drain, fault }, async (healthy) => {
    await refresh();
    healthy();
    if (missing) for (const report of [fault, missingLog]) report.raise(missing);
    else missingLog.clear();
    await systemClock.sleep(folder ? READ_FILES_EVERY_MS : askEveryMs(), drain);
  });
  const unlisted = aborted(drain).then(() => systemClock.sleep(place.alone ? 0 : SERVICE_LAG_MS, halt));
  const warnOfLeftovers = (error: unknown): void =>
    log.warn(`${messageOf(error)}; \`sluice forget FUNCTION --webhooks\` removes what is left`);

  // If Pods with no hooks replace this one, the webhooks go while it still answers, so that no write is refused.
  const left = refreshing.then(() =>
    scoped([], async (leaving) => {
      const { signal } = leaving;
      void unlisted.then(() => leaving.abort());
      try {
        await probe?.end(signal);
        if (service && functions.length > 0 && (await untilReplacedWithoutHooks(api, service, signal)))
          await hooks.withdraw(signal);
      } catch (error) {
        if (!signal.aborted) warnOfLeftovers(error);
      }
    }),
  );

  return async () => {
    await Promise.all([left, unlisted]);
    if (registers && place.alone && "url" in route) {
      const signal = AbortSignal.timeout(WITHDRAW_TIMEOUT_MS);
      await hooks.withdraw(signal).catch(warnOfLeftovers);
      await conversions.withdraw(route.url, signal).catch(warnOfLeftovers);
      await systemClock.sleep(CONFIGURATION_LAG_MS, halt);
    }
    await scoped([halt], ({ signal }) => Promise.race([close(), aborted(signal)]));
  };
}
