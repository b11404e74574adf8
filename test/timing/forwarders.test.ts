// Forwarders that come and go: standing by for each other, splitting the namespaces, and missing changes.
import { expect, it } from "vitest";
import { defineKind, z } from "../../shared/index.js";
import { ConfigMap, ECHO, HOME, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const shows = (sys, { metadata: { name, namespace }, ...kind }, text, withinMs = 2 * SECOND) =>
  sys.until(() => expect(sys.find(kind, name, namespace).status.text).toBe(text), withinMs);

/** The envelope of this very version of `object`, once EVENTS has it. */
const held = (sys, { metadata: { uid, resourceVersion } }) =>
  sys.until(() =>
    sys
      .stored("events.>")
      .find(
        ({ object: { metadata } }) => metadata.uid === uid && metadata.resourceVersion === resourceVersion,
      ),
  );

it(
  "has a standby take over events and timers after SIGKILL, and be handed them on SIGTERM",
  onVirtualTime(async (sys) => {
    let active = sys.forwarder();
    sys.worker({
      ...ECHO,
      owns: [],
      reconcile: ({ spec: { text, again } }) => ({ status: { text }, requeueAfter: again }),
    });
    await shows(sys, await sys.widget("ticking", { text: "", again: "100ms" }), "");
    const leases = [...sys.subjects("leases.forwarder.*"), "leases.scheduler"];
    const freed = () =>
      sys.published.flatMap(({ subject, text }) =>
        leases.includes(subject) && !JSON.parse(text).holder ? subject : [],
      );

    // A lease that was freed need not be waited out.
    for (const [signal, withinMs] of Object.entries({ SIGKILL: 6 * SECOND, SIGTERM: 2 * SECOND })) {
      const standby = sys.forwarder();
      await sys.pass(10 * SECOND);
      const doomed = await sys.widget("doomed", { text: signal });
      await shows(sys, doomed, signal);
      expect(standby.logsMatching(/^(active|standing by)/)).toMatchObject([
        { msg: expect.stringContaining("standing by") },
      ]);

      if (signal === "SIGKILL") active.kill();
      else await sys.stop(active);
      await sys.delete(doomed);
      await shows(sys, await sys.widget("changed", { text: signal }), signal, withinMs);
      const ticks = sys.runs("ticking").length;
      await sys.until(() => sys.runs("ticking").length > ticks + 2, 2 * SECOND);
      expect(sys.buried()).toHaveLength(signal === "SIGKILL" ? 1 : 2);
      expect(new Set(freed())).toEqual(new Set(signal === "SIGTERM" ? leases : []));
      active = standby;
    }
  }),
);

it(
  "lets no frozen forwarder lay old state over new when it wakes",
  onVirtualTime(async (sys) => {
    const frozen = sys.forwarder();
    sys.worker(ECHO);
    await shows(sys, await sys.widget("kept", { text: "first" }), "first");
    const standby = sys.forwarder();
    await sys.pass(5 * SECOND);

    // It will wake with two old states to read, before what came after them.
    frozen.clock.freeze();
    const [, shortLived] = await Promise.all(
      ["kept", "short-lived"].map((name) => sys.widget(name, { text: "old" })),
    );
    await sys.pass(100);
    await sys.delete(shortLived);
    await shows(sys, await sys.widget("kept", { text: "new" }), "new", 6 * SECOND);

    frozen.clock.thaw();
    await sys.pass(MINUTE);
    expect(frozen.logsMatching("standing by")).toHaveLength(1);
    expect(sys.events().filter(({ object }) => object.spec?.text === "old")).toEqual([]);
    await held(sys, sys.find(Widget, "kept"));
    expect(sys.subjects("events.*.*.Widget.*")).toHaveLength(1);
    expect(standby.logsMatching(/^active$/)).toHaveLength(1);
  }),
);

it(
  "splits namespaces between forwarders, and still runs once for a cluster-scoped change or a timer",
  onVirtualTime(async (sys) => {
    const text = z.object({ text: z.string() });
    const { apiVersion } = Widget;
    const Planet = defineKind({ apiVersion, kind: "Planet", scope: "Cluster", spec: text, status: text });
    await sys.cluster.resource(Planet);
    const namespaces = [HOME, "other"];
    const forwarders = namespaces.map((namespace) => sys.forwarder({ scope: { namespaces: [namespace] } }));
    const seen = new Set();
    // Each text is run twice: for its change, and for one timer.
    const reconcile = ({ metadata: { uid }, spec: { text } }) =>
      seen.has(uid + text) ? { status: { text } } : (seen.add(uid + text), { requeueAfter: "200ms" });
    const worker = sys.worker(
      [
        { name: "widgets", for: Widget, reconcile },
        { name: "planets", for: Planet, reconcile },
      ],
      { scope: { namespaces } },
    );
    await sys.pass(5 * SECOND);
    const objects: any[] = [
      { ...Widget, metadata: { name: "left", namespace: HOME } },
      { ...Widget, metadata: { name: "right", namespace: "other" } },
      { apiVersion, kind: "Planet", metadata: { name: "shared" } },
    ];
    const change = (text, which = objects) =>
      Promise.all(
        which.map(async (object) => shows(sys, await sys.apply({ ...object, spec: { text } }), text)),
      );
    await change("one");
    await change("two");
    await sys.pass(MINUTE);
    for (const { metadata } of objects)
      expect(sys.runs(metadata.name).map(({ why }) => why === "timer")).toEqual([false, true, false, true]);

    // What they share, the one that is left carries on with, and it takes nothing of the other's for gone.
    await sys.stop(forwarders[0]);
    await change("three", objects.slice(1));
    await sys.pass(50 * SECOND);
    await held(sys, sys.find(Widget, "left"));
    expect(worker.logs.filter(({ level }) => level >= 40)).toEqual([]);
  }),
);

// A write can be undone before any forwarder has seen it, by a person or by an etcd restore. No event tells of that.
it(
  "guarantee 1: a child that was made and lost while no forwarder ran is made again",
  onVirtualTime(async (sys) => {
    const forwarder = sys.forwarder();
    sys.worker({
      ...ECHO,
      async reconcile({ metadata: { name } }, ctx) {
        await sys.pass(10 * SECOND);
        await ctx.apply({ ...ConfigMap, metadata: { name } });
      },
    });
    await sys.widget("a");
    await sys.pass(5 * SECOND);
    await sys.stop(forwarder);
    await sys.pass(MINUTE);
    const lost = sys.find(ConfigMap, "a");
    await sys.delete(lost);
    expect(sys.subjects("events.*.*.ConfigMap.*")).toEqual([]);

    sys.forwarder();
    expect((await sys.until(() => sys.find(ConfigMap, "a"))).metadata.uid).not.toBe(lost.metadata.uid);
  }),
);

it(
  "keeps former owners and missed deletes until a worker has seen them, then clears the tombstones",
  onVirtualTime(async (sys) => {
    const observer = { ...ECHO, reconcile() {} };
    const configMap = (name, metadata = {}) =>
      sys.apply({ ...ConfigMap, metadata: { name, namespace: HOME, ...metadata } });
    const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
      ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
    });
    const [forwarder, worker] = [sys.forwarder(), sys.worker(observer)];
    const owners = await Promise.all(["first", "second", "third", "bereft"].map((name) => sys.widget(name)));
    await configMap("moved", ownedBy(owners[0]));
    const lost = await configMap("lost", ownedBy(owners[3]));
    const [unowned, kept] = [await configMap("unowned"), await configMap("kept")];
    await sys.pass(10 * SECOND);
    await sys.stop(worker);

    await held(sys, await configMap("moved", ownedBy(owners[1])));
    const { former } = await held(sys, await configMap("moved", ownedBy(owners[2])));
    expect(former).toEqual([ownedBy(owners[0]), ownedBy(owners[1])]);

    await sys.stop(forwarder);
    for (const object of [lost, unowned]) await sys.delete(object);
    sys.forwarder();
    await sys.pass(2 * MINUTE);
    expect(sys.buried().sort()).toEqual(["lost", "unowned"]);
    expect(await held(sys, lost)).toMatchObject({ type: "delete", object: { metadata: ownedBy(owners[3]) } });

    const next = sys.worker(observer);
    await sys.until(() => expect(sys.subjects("events.*.core.ConfigMap.lost")).toEqual([]));
    expect(next.logsMatching("reconciled").map(({ object }) => object)).toEqual(
      expect.arrayContaining(["first", "third", "bereft"].map((name) => `${HOME}/${name}`)),
    );
    await held(sys, kept);
  }),
);

it.each(["kept", "wiped"])(
  "deletes the originals of owners that went while all was down, with NATS %s",
  onVirtualTime(async (sys, store: string) => {
    const soft = {
      ...ECHO,
      async reconcile({ metadata: { name } }, ctx) {
        for (const namespace of [HOME, "away"])
          await ctx.apply({ ...ConfigMap, metadata: { name, namespace } }, { owner: "soft" });
      },
    };
    const start = () => [sys.forwarder(), sys.worker(soft)];
    const processes = start();
    const owner = await sys.widget("a");
    await sys.pass(5 * SECOND);
    const originals = sys.cluster.objects(ConfigMap);
    expect(originals).toHaveLength(2);
    for (const {
      metadata: { name, namespace, labels, annotations },
    } of originals)
      for (const at of [
        { name: `${name}-copy`, namespace },
        { name, namespace: `${namespace}-copy` },
      ])
        await sys.apply({ ...ConfigMap, metadata: { ...at, labels, annotations } });
    const copies = sys.cluster
      .objects(ConfigMap)
      .filter(({ metadata }) => /copy/.test(metadata.name + metadata.namespace));
    await sys.pass(SECOND);

    for (const each of processes) each.kill();
    if (store === "wiped") sys.account().wipe();
    await sys.delete(owner);
    start();
    await sys.until(() => expect(sys.cluster.objects(ConfigMap)).toEqual(copies), 10 * SECOND);
    await sys.pass(MINUTE);
    expect(sys.cluster.objects(ConfigMap)).toEqual(copies);
  }),
);
