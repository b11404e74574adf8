// What a live worker asked the API server for, and what a replay of its capture asks for, in one form.
import type { RunStep } from "../../shared/replay/steps.js";
import type { apiProxy } from "./cluster.js";

/**
 * Leaves out what two live runs would not agree on either: Secret values, the time, the preconditions of a write,
 * and the conditions of other functions that it carries along.
 */
function comparable(intent: any, condition: string) {
  const { metadata, data, status, ...rest } = structuredClone(intent);
  delete metadata.resourceVersion;
  delete metadata.uid;
  if (status?.conditions) {
    status.conditions = status.conditions.filter(({ type }) => type === condition);
    for (const each of status.conditions) delete each.lastTransitionTime;
  }
  const id = `${rest.kind} ${metadata.namespace}/${metadata.name}${status ? " status" : ""}`;
  return [
    id,
    { ...rest, metadata, status, data: rest.kind === "Secret" ? Object.keys(data) : data },
  ] as const;
}

/** In order, as [object, write]. `condition` is the type that the function sets. Sluice's own writes are left out. */
export function liveWrites(proxy: Awaited<ReturnType<typeof apiProxy>>, condition: string) {
  return proxy
    .requests("PATCH")
    .filter(({ status, query }) => status! < 300 && query.get("fieldManager") !== "sluice")
    .map(({ body }) => comparable(JSON.parse(body), condition));
}

export function replayedWrites(runs: RunStep[], condition: string) {
  return runs.flatMap(({ writes }) => writes).map(({ intent }) => comparable(intent, condition));
}
