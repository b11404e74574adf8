// `sluice nats-config`: from the root key to the files that a nats-server starts with.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { serverConfig, signAccountsAnew } from "../../functions/teams/accounts/server-config.js";
import { readOrMakeRoot, tlsFiles } from "../../functions/teams/root.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { UsageError } from "../../shared/api/errors.js";
import type { KubeFlags, PlatformFlags } from "./settings.js";

export interface NatsConfigFlags extends KubeFlags, PlatformFlags {
  accountsDir: string;
  out?: string;
  hosts?: string;
}

export async function natsConfig(flags: NatsConfigFlags): Promise<void> {
  const { accountsDir, out } = flags;
  const hosts = (flags.hosts ?? "").split(",").flatMap((host) => host.trim() || []);
  if (hosts.length > 0 && !out) throw new UsageError("--hosts needs --out");
  const now = systemClock.now();
  const root = await readOrMakeRoot(await connectKube(flags), flags.sluiceNamespace, now);
  const config = serverConfig(root.keys, accountsDir, now);
  if (!out) return void process.stdout.write(config);

  await signAccountsAnew(root.keys, accountsDir);
  await mkdir(out, { recursive: true });
  const files = { "sluice.conf": config, ...(hosts.length > 0 && (await tlsFiles(root, hosts, now))) };
  for (const [name, text] of Object.entries(files)) await writeFile(join(out, name), text, { mode: 0o640 });
}
