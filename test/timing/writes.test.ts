// `ctx.create`, `ctx.evict`, the subresource "scale", `prune: false` and `existing: "refuse"`, under a real worker.
import { describe, expect, it } from "vitest";
import { refOf } from "../../shared/api/objects.js";
import { ConfigMap, HOME, MINUTE, onVirtualTime, SECOND, Secret, Widget } from "../support/virtual.js";

const Pod = { apiVersion: "v1", kind: "Pod" };
const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
const names = (sys, kind) => sys.cluster.objects(kind).map(({ metadata }) => metadata.name);

function start(sys, reconcile, more = {}) {
  const forwarder = sys.forwarder();
  const worker = sys.worker({ name: "f", for: Widget, owns: [ConfigMap, Secret], reconcile, ...more });
  return { forwarder, worker };
}

/** Writes a Widget, and waits for all that follows. */
async function change(sys, spec = {}, name = "a") {
  const widget = await sys.widget(name, spec);
  await sys.pass(5 * SECOND);
  return widget;
}

/** Creates the object again, as a backup tool does: with a new uid, and without its owners and managers. */
function restore(sys, { metadata: { name, namespace, annotations }, status, ...object }) {
  return sys.cluster.create(
    { ...object, metadata: { name, namespace, annotations } },
    { manager: "restore" },
  );
}

describe("ctx.create", () => {
  const once = (owner) => async (_, ctx) => {
    const labels = { made: "yes" };
    await ctx.apply({ ...Secret, metadata: { name: "applied" } });
    if ((await ctx.list(ConfigMap, { selector: labels })).length === 0)
      await ctx.create({ ...ConfigMap, metadata: { generateName: "job-", labels } }, { owner });
  };

  it.each(["controller", "soft", "none"])(
    "does not wake its key, and no later run prunes what it made with owner %s",
    onVirtualTime(async (sys, owner) => {
      const { worker } = start(sys, once(owner), { prune: true });
      const widget = await change(sys);
      const [made] = sys.cluster.objects(ConfigMap);
      expect(made!.metadata.name).toMatch(/^job-[a-z2-9]{5}$/);
      expect(made!.metadata.ownerReferences?.[0]!.uid).toBe(
        owner === "controller" ? widget.metadata.uid : undefined,
      );
      expect(sys.runs()).toHaveLength(1);

      worker.requests.length = 0;
      await change(sys, { again: true });
      expect(sys.cluster.objects(ConfigMap)).toEqual([made]);
      expect(worker.requests.filter(({ verb, kind }) => verb === "get" && kind === "ConfigMap")).toEqual([]);

      await sys.delete(widget);
      await sys.pass(5 * SECOND);
      expect(names(sys, ConfigMap)).toHaveLength(owner === "soft" ? 0 : 1);
    }),
  );

  it(
    "leaves a soft child that is found, kept and in the end deleted, though its answer was lost",
    onVirtualTime(async (sys) => {
      const { worker } = start(sys, once("soft"), { prune: true });
      worker.intercept = async ({ verb, kind, target }) => {
        if (verb !== "create" || kind !== "ConfigMap") return;
        await sys.cluster.create(target, { manager: "f-create" });
        throw new Error("no answer from the API server");
      };
      const widget = await change(sys);
      await change(sys, { again: true });
      expect([sys.runs()[0].msg, sys.runs().at(-1).msg]).toEqual([
        expect.stringMatching(/^failed/),
        "reconciled",
      ]);
      expect(names(sys, ConfigMap)).toHaveLength(1);
      await sys.delete(widget);
      await sys.until(() => names(sys, ConfigMap).length === 0);
    }),
  );

  it(
    "keeps a soft child for a primary that was restored while Sluice was down",
    onVirtualTime(async (sys) => {
      const { worker } = start(sys, once("soft"), { prune: true });
      const widget = await change(sys);
      const made = names(sys, ConfigMap);
      await sys.stop(worker);
      await sys.delete(widget);
      const restored = await restore(sys, widget);
      start(sys, once("soft"), { prune: true });
      await sys.pass(MINUTE);
      expect([sys.runs().at(-1).msg, names(sys, ConfigMap)]).toEqual(["reconciled", made]);
      await sys.delete(restored);
      await sys.until(() => names(sys, ConfigMap).length === 0);
    }),
  );

  it(
    "throws if the name is taken, and a later apply removes none of its fields",
    onVirtualTime(async (sys) => {
      const codes: number[] = [];
      start(sys, async ({ spec }, ctx) => {
        const metadata = { name: "login" };
        await ctx
          .create({ ...Secret, metadata, stringData: { password: spec.password } })
          .catch((error) => codes.push(error.code));
        await ctx.apply({ ...Secret, metadata, stringData: { user: spec.password } });
      });
      await change(sys, { password: "one" });
      await change(sys, { password: "two" });
      expect([codes, sys.find(Secret, "login").data]).toEqual([
        [409],
        { password: btoa("one"), user: btoa("two") },
      ]);
    }),
  );
});

it(
  "the next run reads what a create, an eviction and a scaling did, however the cache lags",
  onVirtualTime(async (sys) => {
    await sys.apply({ ...Pod, metadata: { name: "p", namespace: HOME }, spec: { nodeName: "n" } });
    await sys.apply({ ...Deployment, metadata: { name: "d", namespace: HOME }, spec: { replicas: 1 } });
    const steps = {
      Pod: { name: "p", write: (ctx, pod) => ctx.evict(pod) },
      Deployment: {
        name: "d",
        write: (ctx, set) => ctx.patch(set, { spec: { replicas: 3 } }, { subresource: "scale" }),
      },
      ConfigMap: { name: "c", write: (ctx) => ctx.create({ ...ConfigMap, metadata: { name: "c" } }) },
    };
    let seen;
    const { forwarder } = start(
      sys,
      async ({ spec: { kind, write } }, ctx) => {
        seen = await ctx.get(kind, { name: steps[kind.kind].name });
        if (write) await steps[kind.kind].write(ctx, seen);
      },
      { watches: [{ kind: Pod }, { kind: Deployment }] },
    );
    for (const kind of [Pod, Deployment, ConfigMap]) {
      await change(sys, { kind });
      const [before, runs] = [seen, sys.runs().length];
      forwarder.laggingKind = kind.kind;
      await change(sys, { kind, write: true });
      await change(sys, { kind });
      expect(seen).not.toEqual(before);
      expect(seen).toEqual(sys.find(kind, steps[kind.kind].name));
      forwarder.laggingKind = undefined;
      await sys.pass(5 * SECOND);
      expect(sys.runs()).toHaveLength(runs + 2);
    }
  }),
);

it.each([
  ["as soon as the garbage collector has let its dependents go", 300, "reconciled"],
  ["after 5 s if there is no garbage collector", undefined, "failed"],
])(
  "a delete with Orphan returns %s",
  onVirtualTime(async (sys, _, collectAfterMs, outcome) => {
    const old = await sys.apply({ ...Deployment, metadata: { name: "d", namespace: HOME }, spec: {} });
    start(sys, async (_, ctx) => {
      await ctx.delete(old, { propagationPolicy: "Orphan" });
      await ctx.create(old);
    });
    await sys.widget("a");
    await sys.until(() => sys.find(Deployment, "d").metadata.deletionTimestamp);
    if (collectAfterMs) {
      await sys.pass(collectAfterMs);
      await sys.cluster.patch(refOf(old), { metadata: { finalizers: null } }, { manager: "collector" });
    }
    expect((await sys.until(() => sys.runs()[0], collectAfterMs ? SECOND : 6 * SECOND)).msg).toContain(
      outcome,
    );
  }),
);

describe("a run that returns prune: false", () => {
  const partial = async ({ spec: { parts, prune } }, ctx) => {
    for (const name of parts) await ctx.apply({ ...ConfigMap, metadata: { name } }, { owner: name });
    return { prune };
  };

  it(
    "loses no child, and a later full run prunes what is no longer applied",
    onVirtualTime(async (sys) => {
      start(sys, partial, { prune: true });
      await change(sys, { parts: ["controller", "soft"] });
      await change(sys, { parts: [], prune: false });
      await change(sys, { parts: ["none"], prune: false });
      expect(names(sys, ConfigMap)).toEqual(["controller", "none", "soft"]);
      await change(sys, { parts: [], prune: true });
      expect(names(sys, ConfigMap)).toEqual(["none"]);
    }),
  );

  it(
    "keeps the soft children of an earlier primary of its name",
    onVirtualTime(async (sys) => {
      const { worker } = start(sys, partial);
      const widget = await change(sys, { parts: ["soft"] });
      await sys.stop(worker);
      await sys.delete(widget);
      await change(sys, { parts: ["none"], prune: false });
      start(sys, partial);
      await sys.pass(MINUTE);
      expect(names(sys, ConfigMap)).toEqual(["none", "soft"]);
      await change(sys, { parts: ["none"] });
      expect(names(sys, ConfigMap)).toEqual(["none"]);
    }),
  );
});

describe.each(["controller", "soft", "none"])('existing: "refuse", with owner %s,', (owner) => {
  const claim = async ({ spec: { text } }, ctx) => {
    await ctx.apply(
      { ...Secret, metadata: { name: "login" }, stringData: { text } },
      { owner, existing: "refuse" },
    );
  };
  const text = (sys) => atob(sys.find(Secret, "login").data.text);
  const refusal = (name) =>
    `Secret home/login exists, and does not belong to Widget.test.example.com home/${name}`;

  it(
    "writes nothing to someone's object, and creates its own once the name is free",
    onVirtualTime(async (sys) => {
      const theirs = await sys.apply({ ...Secret, metadata: { name: "login", namespace: HOME } });
      start(sys, claim);
      await change(sys, { text: "one" });
      expect(JSON.stringify(sys.runs()[0])).toContain(refusal("a"));
      expect(sys.find(Secret, "login")).toEqual(theirs);
      await sys.delete(theirs);
      await sys.until(() => text(sys) === "one");
    }),
  );

  it(
    "updates its own, also after a restore, and keeps another primary from it",
    onVirtualTime(async (sys) => {
      const { worker } = start(sys, claim);
      await change(sys, { text: "one" });
      const widget = await change(sys, { text: "two" });
      await change(sys, { text: "other" }, "b");
      expect([text(sys), JSON.stringify(sys.runs("b")[0])]).toEqual([
        "two",
        expect.stringContaining(refusal("b")),
      ]);

      await sys.stop(worker);
      for (const object of [widget, sys.find(Secret, "login")]) {
        await sys.delete(object);
        await restore(sys, object);
      }
      start(sys, claim);
      await change(sys, { text: "three" });
      await sys.until(() => text(sys) === "three");
    }),
  );
});
