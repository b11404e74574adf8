// The other controllers in the cluster: a garbage collector, and a rival that shares the Widgets' status.
import { refOf } from "../../shared/api/objects.js";
import { ConfigMap, NAMESPACES, ORPHANING, stampOf, Widget } from "./objects.js";
import { deleteAsOther, type Surroundings } from "./users.js";

export async function listAll({ api }: Pick<Surroundings, "api">, kind): Promise<any[]> {
  return (await api.list(kind, { namespace: "" })).filter(({ metadata }) =>
    NAMESPACES.includes(metadata.namespace!),
  );
}

/** One pass of the garbage collector. Unlike the real one, it needs no restart when etcd is restored. */
export async function collectGarbage(around: Surroundings): Promise<void> {
  const as = { manager: "collector" };
  const dying = (await listAll(around, Widget)).filter(
    ({ metadata }) => metadata.deletionTimestamp && metadata.finalizers?.includes(ORPHANING),
  );
  // Children are listed before their owners, so an owner that the later list lacks is really gone.
  const children = (await listAll(around, ConfigMap)).filter(
    (child) => stampOf(child) && child.metadata.ownerReferences,
  );
  const live = new Set((await listAll(around, Widget)).map(({ metadata }) => metadata.uid));
  for (const child of children) {
    const {
      resourceVersion,
      ownerReferences: [owner],
    } = child.metadata;
    if (dying.some(({ metadata }) => metadata.uid === owner.uid))
      await around.api.patch(refOf(child), { metadata: { resourceVersion, ownerReferences: null } }, as);
    else if (!live.has(owner.uid)) await deleteAsOther(around, child);
  }
  for (const widget of dying) {
    const { resourceVersion, finalizers } = widget.metadata;
    const others = finalizers.filter((name) => name !== ORPHANING);
    await around.api.patch(refOf(widget), { metadata: { resourceVersion, finalizers: others } }, as);
  }
}

/** The rival keeps a condition of its own on a Widget. That wakes no key, and Sluice must never drop it. */
export async function setRivalCondition(around: Surroundings): Promise<void> {
  const widget = around.random.pick(await listAll(around, Widget));
  const others = widget.status?.conditions?.filter(({ type }) => type !== "Rival") ?? [];
  const conditions = [...others, { type: "Rival", status: "True", message: `${around.random.next()}` }];
  const patch = { metadata: { resourceVersion: widget.metadata.resourceVersion }, status: { conditions } };
  await around.api.patch(refOf(widget), patch, { manager: "rival", subresource: "status" });
}

/** Repeats `step`, whatever the API server makes of it, until `signal` aborts. */
export async function keepDoing(
  step: (around: Surroundings) => Promise<void>,
  everyMs: number,
  around: Surroundings,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    await step(around).catch(() => {});
    await around.clock.sleep(around.random.between(0, 2 * everyMs), signal);
  }
}
