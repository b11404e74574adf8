// Changes Notes while something else happens. A Note is changed again only once its status shows the last change, so
// no later change can hide one that was lost.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { CustomObjectsApi, KubeConfig } from "@kubernetes/client-node";
import { TEAMS, type Tools } from "./tools.js";

const NOTES = { group: "e2e.kube-sluice.dev", version: "v1", plural: "notes" };
const EVERY_MS = 750;
const LOST_AFTER_MS = 180_000;

export const noteOf = (namespace: string, name: string, text: string) => ({
  apiVersion: `${NOTES.group}/${NOTES.version}`,
  kind: "Note",
  metadata: { namespace, name },
  spec: { text },
});

/** Fails if a write is refused, or a change is not reconciled. Resolves to a line of figures. */
export async function underChanges({ context }: Tools, action: () => Promise<unknown>): Promise<string> {
  const config = new KubeConfig();
  config.loadFromDefault();
  config.setCurrentContext(context);
  const api = config.makeApiClient(CustomObjectsApi);
  const waits: number[] = [];
  const refusals: string[] = [];
  let isOver = false;

  async function churn(namespace: string): Promise<void> {
    const changedAt = new Map<string, number>();
    do {
      const { items } = await api.listNamespacedCustomObject({ ...NOTES, namespace });
      if (items.length === 0) throw new Error(`there is no Note in ${namespace}`);
      for (const { metadata, spec, status } of items) {
        const { name } = metadata;
        const waited = performance.now() - (changedAt.get(name) ?? NaN);
        if (waited > LOST_AFTER_MS) throw new Error(`a change to ${namespace}/${name} was lost`);
        if (changedAt.has(name) && status?.text !== spec.text) continue;
        if (changedAt.delete(name)) waits.push(waited);
        if (isOver) continue;
        const body = [{ op: "replace", path: "/spec/text", value: randomUUID() }];
        await api.patchNamespacedCustomObject({ ...NOTES, namespace, name, body }).then(
          () => changedAt.set(name, performance.now()),
          (error) => refusals.push(error.body ?? error.message),
        );
      }
      await sleep(EVERY_MS);
    } while (!isOver || changedAt.size > 0);
  }

  // The changes start a little before the action, and end a little after it.
  const acting = sleep(1000)
    .then(action)
    .then(() => sleep(3000));
  await Promise.all([acting, ...TEAMS.map(churn)].map((task) => task.finally(() => (isOver = true))));
  if (refusals.length > 0) throw new Error(`${refusals.length} writes were refused, first: ${refusals[0]}`);
  const longest = (Math.max(...waits) / 1000).toFixed(1);
  return `${waits.length} changes, none refused or lost; the slowest took ${longest} s`;
}
