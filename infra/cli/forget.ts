// `sluice forget`: from flags to the request.
import { connectKube } from "../../shared/adapters/kube/client.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { UsageError } from "../../shared/api/errors.js";
import { parseKind } from "../../shared/inspect/forget/finalizers.js";
import { forgetFunction } from "../../shared/inspect/forget/forget.js";
import { natsFinder } from "./find-nats.js";
import { type KubeFlags, type NatsFlags, type ScopeFlags, scopeOf, type TeamFlags } from "./settings.js";

export interface ForgetFlags extends KubeFlags, ScopeFlags, NatsFlags, TeamFlags {
  releaseFinalizers?: boolean;
  kind?: string;
  webhooks?: boolean;
}

/** Scopes and names come from NATS, where a team can write anything. */
function say(line: string): void {
  process.stdout.write(`${line.replace(/\p{C}/gu, "?")}\n`);
}

/** `name` is a function's, or a subscription's. */
export async function forget(name: string, flags: ForgetFlags): Promise<void> {
  const kind = flags.kind === undefined ? undefined : parseKind(flags.kind);
  if (kind && !flags.releaseFinalizers) throw new UsageError("--kind needs --release-finalizers");
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => {});
  const { releaseFinalizers = false, webhooks: webhooksOnly = false } = flags;
  await forgetFunction(
    { name, scope: scopeOf(flags), kind, releaseFinalizers, webhooksOnly },
    {
      inNats: async (task) => withNatsOnce(await natsFinder(flags, "member")(), "sluice forget", task),
      connectKube: () => connectKube(flags),
      say,
    },
  );
}
