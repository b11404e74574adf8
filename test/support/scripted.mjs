// A function that reads all that concerns its key, logs what it saw, and then makes the writes that the key's script
// lists. Others write only `theirs`, so the last run's log must agree with the cluster on that. See racing.test.ts.
import { setTimeout as sleep } from "node:timers/promises";
import { defineFunction } from "kube-sluice";

const Widget = { apiVersion: "test.example.com/v1", kind: "Widget" };
const Service = { apiVersion: "v1", kind: "Service" };
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };

/** What others have written to an object: its annotations, and the items of one list. */
export function theirs(object) {
  if (!object) return null;
  const notes = Object.entries(object.metadata.annotations ?? {}).filter(([name]) =>
    name.startsWith("theirs"),
  );
  const items = object.spec?.items ?? object.spec?.ports ?? object.metadata.finalizers ?? [];
  return [
    object.metadata.name,
    notes.sort(),
    items.map((item) => item.name ?? item).filter((name) => name.startsWith("theirs")),
  ];
}

/** Each write differs from run to run, so a key that took its own write for a change would never rest. */
const stamp = () => ({ annotations: { ours: `${Math.random()}` } });
const addressOf = ({ apiVersion, kind, metadata: { name } }) => ({ apiVersion, kind, metadata: { name } });

const WRITES = {
  apply: (ctx, target) =>
    ctx.apply(
      { ...addressOf(target), metadata: { name: target.metadata.name, ...stamp() } },
      { owner: "none" },
    ),
  merge: (ctx, target) => ctx.patch(addressOf(target), { metadata: stamp() }),
  json(ctx, target) {
    const path = { Widget: "/spec/items/0/ours", Service: "/spec/ports/0/targetPort" }[target.kind];
    const value = 1 + Math.floor(Math.random() * 60_000);
    return ctx.patch(target, [
      path ? { op: "add", path, value } : { op: "add", path: "/data", value: { ours: `${value}` } },
    ]);
  },
  status: (ctx, target) =>
    target.kind === "Widget" &&
    ctx.patch(target, { status: { patched: Math.random() } }, { subresource: "status" }),
  // A finalizer keeps it, and so it is still listed.
  delete: (ctx, target) => target.kind === "ConfigMap" && target.metadata.finalizers && ctx.delete(target),
  get: (ctx, target) => ctx.get(target, target.metadata),
};

export default defineFunction({
  name: "scripted",
  for: Widget,
  owns: [Service],
  watches: [
    { kind: ConfigMap, map: ({ metadata: { labels } }) => (labels?.for ? [{ name: labels.for }] : []) },
  ],
  async reconcile(primary, ctx) {
    const { name } = primary.metadata;
    const [child, listed] = await Promise.all([
      ctx.get(Service, { name }),
      ctx.list(ConfigMap, { selector: { for: name } }),
    ]);
    const saw = { primary: theirs(primary), child: theirs(child), listed: listed.map(theirs) };
    const ports = [{ name: "ours", port: 1 }];
    const applyChild = () =>
      ctx.apply({ ...Service, metadata: { name, ...stamp() }, spec: { clusterIP: "None", ports } });
    if (!child) saw.child = theirs(await applyChild());

    for (const { waitMs, together } of primary.spec.script) {
      await sleep(waitMs);
      await Promise.all(
        together.flatMap(({ verb, on }) => {
          if (on === "child" && verb === "apply") return applyChild();
          // A listed object may be one that the list did not have.
          const targets = { primary: [primary], child: child ? [child] : [], listed }[on];
          return targets
            ? targets.map((target) => WRITES[verb](ctx, target))
            : ctx.get(ConfigMap, { name: `${name}-1` });
        }),
      );
    }
    ctx.log.info({ saw }, "saw");
    return { status: { at: Math.random() } };
  },
});
