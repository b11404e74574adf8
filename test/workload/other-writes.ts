// The part of the workload that creates, evicts, scales, returns early and takes over: what the function does, what the
// operator before it did, and what must hold.
import { refOf } from "../../shared/api/objects.js";
import { ConfigMap, keyOf, TAKEN } from "./objects.js";

const Pod = { apiVersion: "v1", kind: "Pod" };
const ReplicationController = { apiVersion: "v1", kind: "ReplicationController" };
const containers = [{ name: "work", image: "work" }];

export const ADOPT = { managers: ["legacy"], finalizers: ["example.com/legacy"] };
/** A user's ConfigMap with no owner, which some Widgets ask for under `existing: "refuse"`. */
export const UNOWNED = { ...TAKEN, name: `${TAKEN.name}-unowned` };

export const receiptFor = ({ metadata }): string | undefined => metadata.labels?.receipt;

/** Whether this run is the first for its spec, and is to return before it has applied anything. */
export function holdsBack({ spec, status }, ctx): boolean {
  const reason = `Serial${spec.serial}`;
  if (!spec.hold || status?.serial === spec.serial) return false;
  if (status?.conditions?.some((one) => one.type === "Held" && one.reason === reason)) return false;
  ctx.condition({ type: "Held", status: true, reason });
  return true;
}

export async function otherWrites({ metadata: { name, uid }, spec, status }, ctx): Promise<void> {
  if (spec.take) {
    await ctx
      .apply({ ...ConfigMap, metadata: UNOWNED }, { owner: "soft", existing: "refuse" })
      .catch((error) => {
        if (error.code !== 409) throw error;
      });
  }
  // One receipt for each spec that asks. A lost answer can leave two, and then one is deleted.
  if (spec.receipt) {
    const [labels, text] = [{ receipt: name }, `${uid} ${spec.serial}`];
    const found = await ctx.list(ConfigMap, { namespace: "away", selector: labels });
    const kept = found.find(({ data }) => data.text === text);
    const metadata = { generateName: `${name}-receipt-`, namespace: "away", labels };
    if (!kept) await ctx.create({ ...ConfigMap, metadata, data: { text } }, { owner: "soft" });
    for (const other of found) if (other !== kept) await ctx.delete(other, { gracePeriodSeconds: 0 });
  }
  if (spec.pods && status?.serial !== spec.serial) {
    const template = { metadata: { labels: { set: name } }, spec: { containers } };
    const set = { ...ReplicationController, metadata: { name: `${name}-set` }, spec: { template } };
    await ctx.patch(
      await ctx.apply(set, { owner: "none" }),
      { spec: { replicas: spec.serial } },
      { subresource: "scale" },
    );
    const pod = { ...Pod, metadata: { generateName: `${name}-pod-` }, spec: { containers } };
    if (!(await ctx.evict(await ctx.create(pod, { owner: "none" }))))
      throw new Error("a Pod with no budget stays");
  }
}

/** The operator that the function has replaced comes back for a moment. Each field says what it was written on. */
export async function legacyWrites(api, widget, child): Promise<void> {
  const as = { manager: "legacy" };
  const { resourceVersion, finalizers = [] } = widget.metadata;
  const status = { metadata: { resourceVersion }, status: { legacy: widget.spec.serial } };
  const { metadata } = await api.patch(refOf(widget), status, { ...as, subresource: "status" });
  const held = [...new Set([...finalizers, ...ADOPT.finalizers])];
  await api.patch(
    refOf(widget),
    { metadata: { resourceVersion: metadata.resourceVersion, finalizers: held } },
    as,
  );
  const { uid } = child?.metadata ?? {};
  if (uid) await api.patch(refOf(child), { metadata: { uid, annotations: { legacy: uid } } }, as);
}

/** Follows the history, to tell which receipts the function may have deleted on purpose. */
export class Receipts {
  readonly #live = new Map<string, Set<string>>();
  readonly #hadCompany = new Set<string>();

  add({ metadata: { name, uid } }): void {
    const live = this.#live.get(keyOf(name)) ?? new Set();
    this.#live.set(keyOf(name), live.add(uid));
    if (live.size > 1) for (const each of live) this.#hadCompany.add(each);
  }

  /** Gives whether its key ever had another receipt beside it. */
  remove({ metadata: { name, uid } }): boolean {
    this.#live.get(keyOf(name))?.delete(uid);
    return this.#hadCompany.has(uid);
  }
}
