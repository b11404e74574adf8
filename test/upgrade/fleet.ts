// The processes under test: a forwarder, its standby and two workers, each of either version.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { node, type Process, ROOT } from "../support/process.js";

export type Version = "release" | "checkout";
export type Replica = "forwarder-0" | "forwarder-1" | "worker-0" | "worker-1";

const FUNCTIONS = ["test/upgrade/function.mjs", "test/upgrade/follower.mjs"].map((file) => join(ROOT, file));

interface Member {
  replica: Replica;
  version: Version;
  process: Process;
  /** It was told to stop. */
  replaced: boolean;
}

export class Fleet {
  /** Every process so far, oldest first. */
  readonly members: Member[] = [];

  constructor(
    /** The path of each version's `sluice` command. */
    private readonly commands: Record<Version, string>,
    private readonly env: Record<string, string>,
  ) {}

  /** A rolling update of one replica: once the new process is ready, the old one, if any, gets SIGTERM. */
  async roll(replica: Replica, version: Version): Promise<void> {
    const old = this.members.findLast((member) => member.replica === replica);
    const isWorker = replica.startsWith("worker");
    const process = node(
      [this.commands[version], ...(isWorker ? ["run", ...FUNCTIONS] : ["forward"])],
      this.env,
    );
    this.members.push({ replica, version, process, replaced: false });
    await process.waitForLog(isWorker ? /^serving$/ : /^(active$|standing by)/);
    if (!old) return;
    old.replaced = true;
    await old.process.stop();
  }

  /** The versions of the active forwarder and of the workers. */
  describe(): string {
    const live = this.members.filter(({ replaced }) => !replaced);
    const active = live.find(({ process }) => process.logsMatching(/^active$/).length > 0);
    const workers = live.filter(({ replica }) => replica.startsWith("worker")).map(({ version }) => version);
    return `forwarder: ${active?.version}; workers: ${workers.sort().join(", ")}`;
  }

  /** The log lines of finished runs, by the workers of one version or of both. */
  runs(version?: Version): any[] {
    return this.members
      .filter((member) => !version || member.version === version)
      .flatMap(({ process }) => process.logsMatching(/^(reconciled|finalized|failed)/));
  }

  /** One line for each process that ended by itself, or badly. */
  async badEnds(): Promise<string[]> {
    const found: string[] = [];
    for (const { replica, version, process, replaced } of this.members) {
      if (process.running) continue;
      const { code, signal } = await process.exited;
      if (replaced && code === 0) continue;
      found.push(`${replica} of the ${version} ended ${replaced ? "" : "by itself "}with ${signal ?? code}`);
    }
    return found;
  }

  saveLogs(dir: string): void {
    for (const { replica, version, process } of this.members)
      writeFileSync(join(dir, `${replica}-${version}-${process.pid}.log`), process.output);
  }
}
