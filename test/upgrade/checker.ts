// The checks of the upgrade test's workload. Each gives one line for each violation.
import { isDeleteRace } from "../workload/writes.js";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Run, Step } from "../soak/history.js";
import type { Client } from "../support/client.js";
import { Widget } from "../support/kinds.js";
import { eventually } from "../support/wait.js";
import { type Churn, ConfigMap } from "./churn.js";

const FINALIZER = "kube-sluice.dev/soak";

const holdsFinalizer = (object: any) => object?.metadata.finalizers?.includes(FINALIZER) ?? false;
const isSoft = (part: string) => part.startsWith("soft");

/** How the cluster differs from what its Widgets ask for. */
export function divergences(widgets: any[], configMaps: any[]): string[] {
  const found: string[] = [];
  const children = new Map(
    configMaps.filter(({ metadata }) => !metadata.labels?.copy).map((each) => [each.metadata.name, each]),
  );
  for (const widget of widgets) {
    const { name, uid, deletionTimestamp } = widget.metadata;
    const { serial, parts } = widget.spec;
    if (deletionTimestamp) found.push(`${name} is still being deleted`);
    if (!holdsFinalizer(widget)) found.push(`${name} has no finalizer`);
    if (widget.status?.serial !== serial)
      found.push(`${name} has the status of ${widget.status?.serial} and the spec ${serial}`);
    for (const part of parts) {
      const child = children.get(`${name}-${part}`);
      children.delete(`${name}-${part}`);
      if (!isDeepStrictEqual(child?.data, { owner: uid, part, serial: `${serial}`, text: "intact" }))
        found.push(`${name}-${part} holds ${JSON.stringify(child?.data)} under the spec ${serial}`);
      else if (child.metadata.ownerReferences?.[0].uid !== (isSoft(part) ? undefined : uid))
        found.push(`${name}-${part} has the wrong owner`);
    }
  }
  return [...found, ...[...children.keys()].map((name) => `${name} should have been deleted`)];
}

/** `finalize` leaves a mark on its object, so etcd's order shows whether it ran before the finalizer went. */
export function skippedFinalizers(steps: Step[], runs: Run[]): string[] {
  const released = steps.flatMap((step) =>
    "restored" in step ||
    !holdsFinalizer(step.before) ||
    holdsFinalizer(step.after) ||
    isDeleteRace(step.before, step.after)
      ? []
      : [step.before],
  );
  return [
    ...released
      .filter(({ metadata }) => !metadata.annotations?.finalized)
      .map(({ metadata }) => `${metadata.name} (${metadata.uid}) lost its finalizer before finalize ran`),
    ...runs.filter(({ guarded }) => !guarded).map(({ key }) => `${key} was run without its finalizer`),
  ];
}

/**
 * Sluice may delete a child that its owner has stopped asking for since the child was written, and a soft-owned
 * one whose owner is gone. Nothing else: not a copy of a child, nor what is the garbage collector's.
 */
export function wrongDeletes(steps: Step[], deletedByChurn: Set<string>): string[] {
  const found: string[] = [];
  const specs = new Map<string, any[]>();
  const live = new Set<string>();
  const stored = ({ kind, metadata: { uid }, spec }: any) => {
    if (kind !== "Widget") return;
    live.add(uid);
    if (!specs.has(uid)) specs.set(uid, []);
    specs.get(uid)!.push(spec);
  };
  const mayGo = ({ metadata, data: { owner, part, serial } }: any) => {
    if (metadata.labels?.copy) return false;
    if (isSoft(part) && !live.has(owner)) return true;
    const all = specs.get(owner) ?? [];
    const since = all.slice(all.findIndex((spec) => `${spec.serial}` === serial));
    return since.some(({ parts }) => !parts.includes(part));
  };
  for (const step of steps) {
    if ("restored" in step) {
      live.clear();
      step.restored.forEach(stored);
    } else if (step.after) {
      stored(step.after);
    } else {
      const { name, uid } = step.before.metadata;
      if (step.before.kind === "Widget") live.delete(uid);
      else if (!deletedByChurn.has(uid) && !mayGo(step.before))
        found.push(`${name} (${uid}) was wrongly deleted`);
    }
  }
  return found;
}

/** Far less than any resync or periodic list, so none of those can be what repairs the cluster. */
export const CONVERGE_MS = 75_000;

/** Resolves to what is still wrong when the time is up. */
export async function converge(admin: Client, churn: Churn, patienceMs = CONVERGE_MS): Promise<string[]> {
  return eventually(async () => {
    // Children first: an owner that the later list lacks is then really gone.
    const configMaps = [...(await admin.list(ConfigMap, "home")), ...(await admin.list(ConfigMap, "away"))];
    const widgets = await admin.list(Widget, "home");
    await churn.collect(widgets, configMaps);
    const found = divergences(widgets, configMaps);
    if (found.length === 0) return found;
    await sleep(250);
    throw Object.assign(new Error("not converged"), { found });
  }, patienceMs).catch((error) => error.found ?? Promise.reject(error));
}
