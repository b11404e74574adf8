// A worker's copy of what the forwarders have granted its subscription.
import type { Logger } from "pino";
import type { KindRef } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import { describeGrant, GrantTable, isGranted, isOnlyTheRemainder } from "../protocol/grants.js";
import { type GrantsRecord, readGrants } from "../records/control.js";
import { freshRead } from "../util/fresh-read.js";

export class WorkerGrants {
  /** One for each forwarder. */
  records: GrantsRecord[] = [];
  table = new GrantTable([]);
  #reported = new Set<string>();

  constructor(
    private readonly bus: Bus,
    private readonly subscription: string,
    private readonly log: Logger,
  ) {}

  /** Resolves after a read that began after this call. Calls made meanwhile share it. */
  readonly refresh = freshRead(async () => {
    this.records = await readGrants(this.bus, this.subscription);
    this.table = new GrantTable(this.records.map(({ grants }) => grants));
    this.#report();
  });

  /** A forwarder records a grant before it publishes under it, so a "no" holds only after a fresh look. */
  async allows(kind: KindRef, namespace: string): Promise<boolean> {
    if (!this.table.allows(kind, namespace)) await this.refresh();
    return this.table.allows(kind, namespace);
  }

  /** Says once why something is not being served. */
  #report(): void {
    const problems = new Map<string, "info" | "warn">();
    const all = this.table.lists.flat();
    for (const grant of all.filter(({ state }) => !isGranted(state))) {
      const [what, why] = [describeGrant(grant), grant.reason];
      if (isOnlyTheRemainder(grant, all))
        problems.set(`${what} is served in some namespaces only: ${why}`, "info");
      else problems.set(`waiting for ${what} (${grant.state}): ${why}`, "warn");
    }
    for (const [problem, level] of problems) if (!this.#reported.has(problem)) this.log[level](problem);
    this.#reported = new Set(problems.keys());
  }
}
