// `sluice forget`: retires a function. Only its finalizers and its webhooks need more than NATS.
import { messageOf, UsageError } from "../../api/errors.js";
import { isDnsLabel } from "../../api/names.js";
import type { KindRef } from "../../api/objects.js";
import type { Bus } from "../../ports/bus.js";
import type { KubeApi, KubeWatch } from "../../ports/kube.js";
import { finalizerOf } from "../../protocol/marks.js";
import { describeScope, type Scope } from "../../protocol/scope.js";
import { subjects } from "../../protocol/subjects.js";
import { functionOf, scopeId, subscriptionId } from "../../protocol/subscription.js";
import { ALIVE_MS } from "../../protocol/timings.js";
import { forgetSubscription } from "../../records/forget.js";
import { lastHeartbeat } from "../../records/presence.js";
import { type GrantedSubscription, readAccount } from "../account.js";
import { knownHolders, releaseFinalizers } from "./finalizers.js";
import { forgetWebhooks, isStandaloneIn } from "./webhooks.js";

const HOLDERS_SHOWN = 100;
const POLL_MS = 200;

export interface ForgetRequest {
  /** A function's, or a subscription's. */
  name: string;
  scope: Scope;
  releaseFinalizers: boolean;
  /** The kind to release finalizers from, if no subscription says so. */
  kind: KindRef | undefined;
  webhooksOnly: boolean;
}

interface ForgetPorts {
  /** Each call has a deadline of its own. */
  inNats: <T>(task: (bus: Bus) => Promise<T>) => Promise<T>;
  connectKube: () => Promise<KubeApi & KubeWatch>;
  say: (line: string) => void;
}

export async function forgetFunction(
  request: ForgetRequest,
  { inNats, connectKube, say }: ForgetPorts,
): Promise<void> {
  const { name, scope, kind } = request;
  const fn = functionOf(name);
  const wanted =
    name !== fn ? name : scopeId(scope) === "all" ? undefined : subscriptionId({ function: fn, scope });
  const removeWebhooks = async (of: Scope): Promise<void> => forgetWebhooks(await connectKube(), fn, of, say);

  if (request.webhooksOnly) {
    if (!isDnsLabel(name))
      throw new UsageError(`--webhooks needs a function's name, not ${JSON.stringify(name)}`);
    return removeWebhooks(scope);
  }

  const { subscriptions: all } = await inNats(readAccount);
  const scopes = all.filter((known) => known.function === fn);
  const going = scopes.filter(({ id }) => id === (wanted ?? id));
  const staying = scopes.filter((known) => !going.includes(known));
  if (going.length === 0 && !(kind && isDnsLabel(name))) {
    // Whoever cannot read webhook configurations still learns which functions NATS knows.
    const standsAlone = await connectKube()
      .then((api) => isStandaloneIn(api, name, scope))
      .catch(() => false);
    if (standsAlone) return removeWebhooks(scope);
    throw unknown(request, all, scopes);
  }
  await inNats((bus) => refuseIfAlive(bus, going));

  for (const { scope: its } of going.filter(({ revisions }) => revisions.some((one) => one.admission))) {
    await removeWebhooks(its).catch((error: unknown) => {
      say(`Its webhooks may remain, and refuse writes: ${messageOf(error)}`);
      say(`To remove them, in the same scope: sluice forget ${fn} --webhooks`);
    });
  }
  if (request.releaseFinalizers)
    await releaseFinalizers(await connectKube(), { fn, going, staying, kind, scope }, say);
  await inNats(async (bus) => {
    await refuseIfAlive(bus, going);
    // Read first: the forwarder drops the events as soon as the subscription is gone.
    const holders = request.releaseFinalizers ? [] : await knownHolders(bus, fn, going, staying);
    for (const subscription of going) {
      await forgetSubscription(bus, subscription);
      say(`Forgot ${fn} in ${describeScope(subscription.scope)}.`);
    }
    // The forwarder, when it retires a function, leaves this for the day that a worker comes back.
    if (staying.length === 0 && going.length > 0) await bus.purge("CONTROL", subjects.pause(fn));
    if (holders.length === 0) return;
    say(`These still hold the finalizer ${finalizerOf(fn)}, and cannot be deleted:`);
    for (const { kind: itsKind, namespace, name: itsName } of holders.slice(0, HOLDERS_SHOWN))
      say(`  ${itsKind} ${namespace && `${namespace}/`}${itsName}`);
    if (holders.length > HOLDERS_SHOWN) say(`  and ${holders.length - HOLDERS_SHOWN} more`);
    say("To release them without their clean-up:");
    for (const held of new Set(holders.map((ref) => `${ref.apiVersion}/${ref.kind}`))) {
      const namespaces = [...new Set(holders.map(({ namespace }) => namespace))].filter(isDnsLabel).join(",");
      say(`  sluice forget ${fn} --release-finalizers --kind ${held} --watch-namespace=${namespaces}`);
    }
  });
  for (const { id, scope: its } of staying) say(`Kept ${fn} in ${describeScope(its)} (${id}).`);
}

function unknown(
  request: ForgetRequest,
  all: GrantedSubscription[],
  scopes: GrantedSubscription[],
): UsageError {
  const { name } = request;
  const hint = request.releaseFinalizers ? "; to release finalizers without a subscription, give --kind" : "";
  if (scopes.length === 0) {
    const names = [...new Set(all.map((known) => known.function))].join(", ") || "none";
    return new UsageError(`no function ${JSON.stringify(name)} is known here; known: ${names}${hint}`);
  }
  const where =
    name === functionOf(name)
      ? ` in ${describeScope(request.scope)}, the scope that WATCH_NAMESPACE, WATCH_NAMESPACE_SELECTOR or their flags name`
      : "";
  const known = scopes.map(({ id, scope }) => `${id} (${describeScope(scope)})`).join(", ");
  return new UsageError(`${name} is not subscribed${where}; known: ${known}${hint}`);
}

/** A recent heartbeat may be a worker's last, so this waits to see whether another follows. */
async function refuseIfAlive(bus: Bus, going: GrantedSubscription[]): Promise<void> {
  await Promise.all(
    going.map(async ({ function: fn, scope, revisions }) => {
      const beat = await lastHeartbeat(bus, revisions);
      while ((await bus.serverTime()) - beat < ALIVE_MS) {
        await bus.clock.sleep(POLL_MS);
        if ((await lastHeartbeat(bus, revisions)) > beat)
          throw new Error(`${fn} has workers alive in ${describeScope(scope)}: stop them first`);
      }
    }),
  );
}
