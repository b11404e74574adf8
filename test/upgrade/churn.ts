// What users do to the cluster meanwhile. A few hot keys change without pause, so that runs contend for leases.
// Every other key is touched once between two checks at most, so that no later change repairs a lost one.
import { systemClock } from "../../shared/adapters/clock.js";
import type { Client } from "../support/client.js";
import { Widget } from "../support/kinds.js";
import type { History } from "../soak/history.js";
import type { Random } from "../workload/random.js";

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };

const HOT = { "hot-0": 100, "hot-1": 250, "hot-2": 600, "hot-3": 1300 };
const COLD = Array.from({ length: 60 }, (_, index) => `cold-${index}`);
const EVERY_MS = 200;

export class Churn {
  changes = 0;
  #serial = 0;

  constructor(
    private readonly admin: Client,
    private readonly history: History,
    private readonly random: Random,
  ) {}

  async populate(): Promise<void> {
    for (const name of ["home", "away"])
      await this.admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
    await Promise.all([...Object.keys(HOT), ...COLD.slice(20)].map((name) => this.#write(name)));
  }

  async run(signal: AbortSignal): Promise<void> {
    const untouched = this.random.shuffle(COLD);
    const pending: Promise<unknown>[] = [];
    // A change that the API server refuses, or never answers, is one that the cluster may or may not hold.
    const attempt = (change: Promise<unknown>) =>
      pending.push(change.then(() => this.changes++).catch(() => {}));
    while (!signal.aborted) {
      attempt(this.#write(this.random.pick(Object.keys(HOT))));
      if (untouched.length > 0) attempt(this.#touch(untouched.pop()!));
      await systemClock.sleep(EVERY_MS, signal);
    }
    await Promise.all(pending);
  }

  /** Does the garbage collector's job, which spares a process that would have to restart with each restore. */
  async collect(widgets: any[], configMaps: any[]): Promise<void> {
    const live = new Set(widgets.map(({ metadata }) => metadata.uid));
    for (const child of configMaps)
      if (child.metadata.ownerReferences?.every(({ uid }: any) => !live.has(uid))) await this.#delete(child);
  }

  #write(name: string, parts = ["hard", "soft", "hard-2", "soft-2"].filter(() => this.random.between(0, 2))) {
    const spec = { serial: ++this.#serial, parts, busyMs: HOT[name as keyof typeof HOT] ?? 20 };
    return this.admin.apply({ ...Widget, metadata: { name, namespace: "home" }, spec });
  }

  async #touch(name: string): Promise<unknown> {
    const action = this.random.pick(["spec", "spec", "delete", "edit child", "delete child", "copy child"]);
    const part = this.random.pick(action === "copy child" ? ["soft"] : ["hard", "soft"]);
    const widget = await this.admin.find({ ...Widget, name, namespace: "home" });
    if (widget && action === "delete") return this.admin.delete(widget);
    const namespace = part === "soft" ? "away" : "home";
    const child = await this.admin.find({ ...ConfigMap, name: `${name}-${part}`, namespace });
    if (!widget || !child || action === "spec") return this.#write(name);
    if (action === "edit child") return this.admin.patch(child, { data: { text: "edited" } });
    if (action === "delete child") return this.#delete(child);
    const { annotations } = child.metadata;
    const metadata = { name: `${name}-copy`, namespace, annotations, labels: { copy: "yes" } };
    return this.admin.apply({ ...ConfigMap, metadata, data: child.data });
  }

  async #delete(child: any): Promise<void> {
    const { uid, resourceVersion } = child.metadata;
    this.history.deletedByChurn.add(uid);
    const path = await this.admin.path(child);
    const { status } = await this.admin.raw("DELETE", path, { preconditions: { uid, resourceVersion } });
    if (status === 409) this.history.deletedByChurn.delete(uid);
  }
}
