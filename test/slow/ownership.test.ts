// Sluice deletes only the very object that it wrote, and takes nothing that is someone else's.
import { rmSync } from "node:fs";
import { beforeAll, beforeEach, describe, expect, it } from "vitest";
import { backupOf, restore } from "../support/backup.js";
import {
  admin,
  apiProxy,
  ConfigMap,
  eventually,
  functionFile,
  gates,
  namespace,
  natsClient,
  needsGarbageCollector,
  Secret,
  system,
  Widget,
} from "../support/index.js";

const gone = (object) => eventually(async () => expect(await admin.find(object)).toBeUndefined());

/** A password is made once, and then only ever read back. */
const VAULT = `
  export default defineFunction({
    name: "vault",
    for: Widget,
    owns: [Secret],
    watches: [{ kind: ConfigMap, map: () => [{ name: "patient" }] }],
    async reconcile({ metadata, spec: { needs, owner = "soft", secrets = ["admin"] } }, ctx) {
      if (needs && (await ctx.list(ConfigMap)).length === 0) return { status: { waiting: true } };
      for (const suffix of secrets) {
        const name = metadata.name + "-" + suffix;
        const data = (await ctx.get(Secret, { name }))?.data ?? { password: btoa(crypto.randomUUID()) };
        await ctx.apply({ ...Secret, metadata: { name }, data }, { owner });
      }
      return { status: { owner: metadata.uid } };
    },
  });`;

async function vaults() {
  const sys = await system();
  const file = functionFile(VAULT);
  let running = await sys.start(file);
  const converged = (widget) =>
    eventually(async () => {
      const { metadata, status } = await admin.get(widget);
      return status?.owner === metadata.uid;
    });
  return {
    ...sys,
    converged,
    worker: () => running.worker,
    stop: () => Promise.all([running.worker.stop(), running.forwarder.stop()]),
    async start() {
      running = { forwarder: sys.forwarder(), worker: sys.worker(file) };
      await running.worker.waitForLog("serving");
    },
    /** A converged Widget and its Secret. */
    async vault(name, spec = {}) {
      const widget = await sys.widget(name, spec);
      await converged(widget);
      return { widget, secret: await admin.get({ ...Secret, name: `${name}-admin`, namespace: sys.ns }) };
    },
    /** The Secret has its old values, and is the restored Widget's from now on. */
    async expectAdopted({ widget, secret }) {
      await converged(widget);
      await sys.idle();
      expect((await admin.get(secret)).data).toEqual(secret.data);
      await admin.delete(widget);
      await gone(secret);
    },
  };
}

describe("a restore from backup loses nothing", () => {
  it.for(["kept", "wiped"])("while Sluice is stopped, with its store %s", async (store, test) => {
    needsGarbageCollector(test);
    const sys = await vaults();
    const soft = await sys.vault("soft");
    const controlled = await sys.vault("controlled", { owner: "controller" });
    const survivor = await sys.vault("survivor");
    await sys.stop();
    if (store === "wiped") {
      await sys.nats.stop();
      rmSync(sys.nats.storeDir, { recursive: true });
      await sys.nats.start();
    }
    const lost = [soft.secret, soft.widget, controlled.secret, controlled.widget, survivor.widget];
    for (const object of lost) await admin.delete(object);
    for (const object of lost) await restore(backupOf(object));
    await sys.start();
    for (const vault of [soft, controlled, survivor]) await sys.expectAdopted(vault);
  });

  describe("while Sluice runs", () => {
    let sys;
    beforeEach(async () => void (sys = await vaults()));

    async function lose(name, spec = {}) {
      const vault = await sys.vault(name, spec);
      await admin.delete(vault.widget);
      await gone(vault.secret);
      return vault;
    }

    it.each([false, true])(
      "when a child returns long before its owner (managedFields kept: %s)",
      async (kept) => {
        const vault = await lose(`early-${kept}`);
        await restore(backupOf(vault.secret));
        if (kept)
          await admin.patch(vault.secret, {
            metadata: { managedFields: vault.secret.metadata.managedFields },
          });
        await sys.worker().waitForLog(`kept Secret ${sys.ns}/early-${kept}-admin`);
        // A start also searches for orphans.
        await sys.stop();
        const { last } = await natsClient(sys.nats.url);
        const searchedAt = async () => (await last("LEASES", "leases.orphans.*")).value?.at ?? 0;
        const before = await searchedAt().catch(() => 0);
        await sys.start();
        await eventually(async () => (await searchedAt()) > before);
        await sys.idle();
        await restore(backupOf(vault.widget));
        await sys.expectAdopted(vault);
      },
    );

    it("when the owner returns first, and the child is written over what its run has made", async () => {
      const vault = await lose("late");
      await sys.converged(await restore(backupOf(vault.widget)));
      await admin.apply(backupOf(vault.secret), "restore");
      await sys.expectAdopted(vault);
    });

    it("when the owner waits for something that has yet to return", async () => {
      const needed = await admin.create({ ...ConfigMap, metadata: { name: "needed", namespace: sys.ns } });
      const vault = await sys.vault("patient", { needs: "needed" });
      await sys.stop();
      for (const object of [needed, vault.widget]) await admin.delete(object);
      await restore(backupOf(vault.widget));
      await sys.start();
      await eventually(async () => (await admin.get(vault.widget)).status.waiting);
      await sys.idle();
      await restore(backupOf(needed));
      await sys.expectAdopted(vault);
    });

    it("but a successor's run deletes the children that it does not want", async () => {
      const { widget, secret } = await sys.vault("heir");
      await sys.stop();
      await admin.delete(widget);
      await sys.widget("heir", { secrets: ["other"] });
      await sys.start();
      await gone(secret);
    });
  });
});

describe("a child", () => {
  let sys, worker, gate, proxy;
  beforeAll(async () => {
    [sys, gate, proxy] = await Promise.all([system(), gates(), apiProxy()]);
    sys.forwarder();
    const code = `
      async function applyAll({ metadata, spec: { wait, children = {}, owner, namespace } }, ctx) {
        if (wait) await gate(ctx, wait);
        for (const [name, data] of Object.entries(children))
          await ctx.apply({ ...ConfigMap, metadata: { name, namespace }, data }, { owner });
        return { status: {} };
      }
      const common = { for: Widget, owns: [ConfigMap], prune: true, reconcile: applyAll };
      export default [
        defineFunction({ ...common, name: "parent", selector: "!use" }),
        defineFunction({ ...common, name: "other", selector: "use=other" }),
        defineFunction({
          ...common, name: "final", selector: "use=final",
          async finalize(widget, ctx) {
            await gate(ctx, "finalize");
            await applyAll({ ...widget, spec: { children: { final: { a: "last" } } } }, ctx);
          },
        }),
      ];`;
    worker = sys.worker(gate.source + code, { KUBECONFIG: proxy.kubeconfig });
  });
  const map = (name) => ({ ...ConfigMap, name, namespace: sys.ns });
  async function parent(name, spec, labels = {}) {
    const widget = await sys.widget(name, spec, { labels });
    await eventually(
      async () => (await admin.get(widget)).status?.observedGeneration === widget.metadata.generation,
    );
    return widget;
  }
  const refusal = (name) => eventually(() => sys.runs(name).find(({ msg }) => /^failed/.test(msg)) ?? false);

  it.each(["soft", "controller"])("of another controller is refused, with the owner %s", async (owner) => {
    const boss = await admin.create({ ...Secret, metadata: { name: `boss-${owner}`, namespace: sys.ns } });
    const ownerReferences = [{ ...Secret, name: `boss-${owner}`, uid: boss.metadata.uid, controller: true }];
    const metadata = { name: `theirs-${owner}`, namespace: sys.ns, ownerReferences };
    const theirs = await admin.create({ ...ConfigMap, metadata, data: { a: "theirs" } });
    const widget = await sys.widget(`thief-${owner}`, {
      owner,
      children: { [metadata.name]: { a: "mine" } },
    });
    expect((await refusal(`thief-${owner}`)).msg).toMatch(/already belongs to Secret .*boss/);
    await admin.delete(widget);
    await sys.idle();
    expect(await admin.get(theirs)).toEqual(theirs);
  });

  it("of a namesake in another namespace is refused", async () => {
    const elsewhere = await namespace();
    const twin = await admin.create({ ...Widget, metadata: { name: "twin", namespace: elsewhere } });
    const ownerReferences = [{ ...Widget, name: "twin", uid: twin.metadata.uid, controller: true }];
    const theirs = await admin.create({
      ...ConfigMap,
      metadata: { name: "twin", namespace: elsewhere, ownerReferences },
    });
    const widget = await sys.widget("twin", {
      owner: "soft",
      namespace: elsewhere,
      children: { twin: { a: "1" } },
    });
    expect((await refusal("twin")).msg).toMatch(/already belongs to Widget.*twin/);
    await admin.delete(widget);
    expect(await admin.get(theirs)).toEqual(theirs);
  });

  it("that another function owns softly is refused", async () => {
    await parent("first", { owner: "soft", children: { contested: { by: "first" } } });
    await sys.widget(
      "second",
      { owner: "soft", children: { contested: { by: "second" } } },
      { labels: { use: "other" } },
    );
    expect((await refusal("second")).msg).toMatch(/already belongs to .*first/);
    expect((await admin.get(map("contested"))).data).toEqual({ by: "first" });
    await parent("second", { owner: "soft" }, { use: "other" });
  });

  it("goes to one of several primaries that claim it at the same moment", async () => {
    const names = ["racer-1", "racer-2", "racer-3"];
    for (const name of names) await sys.widget(name, { wait: "race", children: { prize: { by: name } } });
    await eventually(() => worker.logsMatching("at gate race").length >= names.length);
    gate.open("race");
    await eventually(() => names.every((name) => sys.runs(name).length > 0));
    const winners = names.filter((name) => sys.runs(name)[0].msg === "reconciled");
    expect(winners).toEqual([(await admin.get(map("prize"))).data.by]);
    for (const name of names) await parent(name, { owner: "controller" });
  });

  it.for(["same", "new"])(
    "that is orphaned during a run with the %s manifest lives on",
    async (manifest, test) => {
      needsGarbageCollector(test);
      const name = `orphan-${manifest}`;
      await parent(name, { children: { [name]: { a: "same" } } });
      const widget = await sys.widget(name, { wait: name, children: { [name]: { a: manifest } } });
      await worker.waitForLog(`at gate ${name}`);
      await admin.delete(widget, { propagationPolicy: "Orphan" });
      await gone(widget);
      const orphan = await admin.get(map(name));
      gate.open(name);
      await sys.idle();
      expect(await admin.get(orphan)).toEqual(orphan);
      expect(orphan.metadata.ownerReferences).toBeUndefined();
    },
  );

  it("that is orphaned before finalize applies it lives on", async (test) => {
    needsGarbageCollector(test);
    const widget = await parent("final", { children: { final: { a: "first" } } }, { use: "final" });
    await admin.delete(widget, { propagationPolicy: "Orphan" });
    await eventually(async () => !(await admin.get(map("final"))).metadata.ownerReferences);
    gate.open("finalize");
    await gone(widget);
    const { data, metadata } = await admin.get(map("final"));
    expect([data, metadata.ownerReferences]).toEqual([{ a: "last" }, undefined]);
  });

  it.each(["soft", "controller"])(
    "that was pruned is not pruned again once it is restored: %s",
    async (owner) => {
      const name = `pruned-${owner}`;
      await parent(name, { owner, children: { [name]: { a: "precious" } } });
      const { metadata, ...child } = await admin.get(map(name));
      await parent(name, { owner });
      await gone(map(name));
      const backup = backupOf({ ...child, metadata });
      const restored = await restore({
        ...backup,
        metadata: { ...backup.metadata, ownerReferences: metadata.ownerReferences },
      });
      await worker.waitForLog(`kept ConfigMap ${sys.ns}/${name}`);
      expect(await admin.get(restored)).toEqual(restored);
    },
  );

  it("whose mark could not be bound still goes with its owner", async () => {
    const heal = proxy.intercept((call) => call.query.get("fieldManager") === "sluice" && call.cut());
    const widget = await sys.widget("unbound", { owner: "soft", children: { unbound: { a: "1" } } });
    await refusal("unbound");
    await admin.delete(widget);
    await gone(map("unbound"));
    heal();
  });

  it("that is let go loses its owner, and keeps its values", async () => {
    await parent("freeing", { children: { freed: { a: "1", b: "1" } } });
    await parent("freeing", { owner: "none", children: { freed: { a: "1", b: "1" } } });
    await parent("freeing", { owner: "none", children: { freed: { a: "2" } } });
    const { data, metadata } = await admin.get(map("freed"));
    expect([data, metadata.ownerReferences]).toEqual([{ a: "2" }, undefined]);
  });

  it("with no owner holds the entries of all the keys that apply to it, for as long as each does", async () => {
    const entry = (name, data) => parent(name, { owner: "none", children: { shared: data } });
    await Promise.all(["a", "b", "c"].map((name) => entry(`entry-${name}`, { [name]: "1", all: "1" })));
    expect((await admin.get(map("shared"))).data).toEqual({ a: "1", b: "1", c: "1", all: "1" });
    await entry("entry-b", { d: "1" });
    expect((await admin.get(map("shared"))).data).toEqual({ a: "1", c: "1", d: "1", all: "1" });
  });

  it("that very many keys apply alike does not grow with each", async () => {
    const names = Array.from({ length: 90 }, (_, index) => `crowd-${index}`);
    for (const name of names) await sys.widget(name, { owner: "none", children: { common: { a: "1" } } });
    await eventually(() => names.every((name) => sys.runs(name).some(({ msg }) => msg === "reconciled")));
    expect((await admin.get(map("common"))).metadata.managedFields.length).toBeLessThan(names.length);
  });
});
