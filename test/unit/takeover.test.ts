// When `ctx.apply` takes a child for another primary's, with a cache that may lag.
import { expect, it } from "vitest";
import { systemClock } from "../../shared/adapters/clock.js";
import { fingerprints } from "../../shared/protocol/fingerprint.js";
import { addController, addMark } from "../../shared/protocol/marks.js";
import { apply } from "../../shared/runtime/apply.js";
import { Session } from "../../shared/runtime/session.js";

const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const ref = { ...ConfigMap, namespace: "n", name: "shared" };
const fn: any = { name: "widget", for: Widget, owns: [ConfigMap], watches: [] };
const widget = (name): any => ({ ...Widget, metadata: { namespace: "n", name, uid: name } });

function childOf(name) {
  const child: any = { ...ConfigMap, metadata: { namespace: "n", name: "shared", resourceVersion: "5" } };
  addController(child, widget(name));
  addMark(child, widget(name), fn, false);
  return child;
}

/** A run of Widget b, whose `take` resolves to the name of the child's controller. */
function runOfB(cached, live, objects: any[] = []) {
  const { signal } = new AbortController();
  const env: any = {
    api: {
      resource: async () => ({ namespaced: true }),
      get: async ({ kind }) => (kind === Widget.kind ? widget("b") : live),
      apply: async (sent) => sent,
    },
    cache: { get: async () => ({ object: cached }) },
    clock: systemClock,
    assertHeld() {},
    signal,
  };
  const session = new Session(fn, { namespace: "n", name: "b" }, env, { objects } as any, false);
  const take = async () => {
    const stored = await apply(
      session,
      widget("b"),
      { ...ConfigMap, metadata: { name: "shared" } },
      {},
      signal,
    );
    return stored.metadata.ownerReferences![0]!.name;
  };
  return { session, take };
}

it("refuses a child that the API server says is another primary's", async () => {
  await expect(runOfB(childOf("a"), childOf("a")).take()).rejects.toThrow(/already belongs to .*a$/);
});

it("refuses no child on the cache's word alone", async () => {
  expect(await runOfB(childOf("a"), undefined).take()).toBe("b");
});

it("adopts an orphaned child, though it still has its last owner's mark", async () => {
  const orphan = childOf("a");
  delete orphan.metadata.ownerReferences;
  expect(await runOfB(orphan, orphan).take()).toBe("b");
});

it("does not take back a child that it has lost, for having read it first", async () => {
  const had = { ref, version: "4", applied: "x", child: { soft: false, owner: "b" } };
  const { session, take } = runOfB(childOf("a"), childOf("a"), [{ ...had, ...fingerprints(childOf("b")) }]);
  session.view.note(ref, childOf("a"));
  await expect(take()).rejects.toThrow("already belongs");
});
