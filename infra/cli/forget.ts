// `sluice forget`: retires a function. Only its finalizers and its webhooks need more than NATS.
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { isDnsLabel } from "../../shared/api/names.js";
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import { readGrants, readSubscriptions } from "../../shared/records/control.js";
import { forgetSubscription } from "../../shared/records/forget.js";
import { ALIVE_MS, lastHeartbeat } from "../../shared/records/presence.js";
import { visit } from "../../shared/adapters/nats/once.js";
import { finalizerOf } from "../../shared/protocol/marks.js";
import { GrantTable } from "../../shared/protocol/grants.js";
import { describeScope } from "../../shared/protocol/scope.js";
import { demandsOf, functionOf, scopeId, subscriptionId } from "../../shared/protocol/subscription.js";
import { pause } from "../../shared/loops/supervise.js";
import {
  type Known,
  knownHolders,
  parseKind,
  releaseFinalizers,
} from "../../shared/inspect/forget/finalizers.js";
import { forgetWebhooks } from "../../shared/inspect/forget/webhooks.js";
import { type KubeFlags, type NatsFlags, natsOf, type ScopeFlags, scopeOf } from "./settings.js";

export interface ForgetFlags extends KubeFlags, ScopeFlags, NatsFlags {
  releaseFinalizers?: boolean;
  kind?: string;
  webhooks?: boolean;
}

const HOLDERS_SHOWN = 100;
const POLL_MS = 200;

/** Scopes and names come from NATS, where a team can write anything. */
function say(line: string): void {
  process.stdout.write(`${line.replace(/\p{C}/gu, "?")}\n`);
}

/** `name` is a function's, or a subscription's. */
export async function forget(name: string, flags: ForgetFlags): Promise<void> {
  const kind = flags.kind === undefined ? undefined : parseKind(flags.kind);
  if (kind && !flags.releaseFinalizers) throw new UsageError("--kind needs --release-finalizers");
  const [fn, scope] = [functionOf(name), scopeOf(flags)];
  const wanted = name !== fn ? name : scopeId(scope) === "all" ? undefined : `${fn}_${scopeId(scope)}`;
  const inNats = <T>(task: (bus: Bus) => Promise<T>): Promise<T> =>
    visit(natsOf(flags), "sluice forget", task);
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => {});

  if (flags.webhooks) {
    if (!isDnsLabel(name))
      throw new UsageError(`--webhooks needs a function's name, not ${JSON.stringify(name)}`);
    return forgetWebhooks(fn, scope, flags, say);
  }

  const all = await inNats(readKnown);
  const scopes = all.filter((known) => known.function === fn);
  const going = scopes.filter(({ id }) => id === (wanted ?? id));
  const staying = scopes.filter((known) => !going.includes(known));
  if (going.length === 0 && !(kind && isDnsLabel(name))) throw unknown(name, flags, all, scopes);
  await inNats((bus) => refuseIfAlive(bus, going));

  for (const { scope: its } of going.filter(({ revisions }) => revisions.some((one) => one.admission))) {
    await forgetWebhooks(fn, its, flags, say).catch((error: unknown) => {
      say(`Its webhooks may remain, and refuse writes: ${messageOf(error)}`);
      say(`To remove them, in the same scope: sluice forget ${fn} --webhooks`);
    });
  }
  if (flags.releaseFinalizers) await releaseFinalizers({ fn, going, staying, kind, scope }, flags, say);
  await inNats(async (bus) => {
    await refuseIfAlive(bus, going);
    // Read first: the forwarder drops the events as soon as the subscription is gone.
    const holders = flags.releaseFinalizers ? [] : await knownHolders(bus, fn, going, staying);
    for (const { id, revisions, scope: its } of going) {
      await forgetSubscription(bus, id, revisions);
      say(`Forgot ${fn} in ${describeScope(its)}.`);
    }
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

async function readKnown(bus: Bus): Promise<Known[]> {
  const { streams } = await bus.api<{ streams: string[] | null }>("STREAM.NAMES");
  if (!streams?.includes("CONTROL")) return [];
  const { valid } = await readSubscriptions(bus);
  const records = await readGrants(bus);
  return demandsOf(valid).map((demand) => ({
    ...demand,
    revisions: valid.filter((one) => subscriptionId(one) === demand.id),
    grants: new GrantTable(records.filter((one) => one.subscription === demand.id).map((one) => one.grants)),
  }));
}

function unknown(name: string, flags: ForgetFlags, all: Known[], scopes: Known[]): UsageError {
  const hint = flags.releaseFinalizers ? "; to release finalizers without a subscription, give --kind" : "";
  if (scopes.length === 0) {
    const names = [...new Set(all.map((known) => known.function))].join(", ") || "none";
    return new UsageError(`no function ${JSON.stringify(name)} is known here; known: ${names}${hint}`);
  }
  const where =
    name === functionOf(name)
      ? ` in ${describeScope(scopeOf(flags))}, the scope that WATCH_NAMESPACE, WATCH_NAMESPACE_SELECTOR or their flags name`
      : "";
  const known = scopes.map(({ id, scope }) => `${id} (${describeScope(scope)})`).join(", ");
  return new UsageError(`${name} is not subscribed${where}; known: ${known}${hint}`);
}

/** A recent heartbeat may be a worker's last, so this waits to see whether another follows. */
async function refuseIfAlive(bus: Bus, going: Known[]): Promise<void> {
  await Promise.all(
    going.map(async ({ function: fn, scope, revisions }) => {
      const beat = await lastHeartbeat(bus, revisions);
      while ((await bus.now()) - beat < ALIVE_MS) {
        await pause(POLL_MS);
        if ((await lastHeartbeat(bus, revisions)) > beat)
          throw new Error(`${fn} has workers alive in ${describeScope(scope)}: stop them first`);
      }
    }),
  );
}
