// `adopt`, under a real worker. test/slow/taking-over.test.ts has what depends on a real API server's defaults.
import { expect, it } from "vitest";
import { managersOf } from "../../shared/api/managed-fields.js";
import { refOf } from "../../shared/api/objects.js";
import { ConfigMap, ECHO, HOME, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const OLD = "example.com/old";
const adopt = { managers: ["old"], finalizers: [OLD] };
const old = { manager: "old" };
const child = { ...ConfigMap, metadata: { name: "a", namespace: HOME }, data: { text: "one", extra: "yes" } };

async function operated(sys) {
  const widget = await sys.widget("a", { text: "one" });
  await sys.cluster.create(child, old);
  await sys.cluster.patch(
    refOf(widget),
    { status: { text: "one", phase: "Up" } },
    { ...old, subresource: "status" },
  );
  return sys.forwarder();
}

it(
  "adding adopt to a function that is at rest takes over, and later runs cost no more than before",
  onVirtualTime(async (sys) => {
    await operated(sys);
    const first = sys.worker(ECHO);
    await sys.pass(5 * SECOND);
    expect([sys.find(ConfigMap, "a").data.extra, sys.find(Widget, "a").status.phase]).toEqual(["yes", "Up"]);
    await sys.stop(first);
    const worker = sys.worker({ ...ECHO, adopt }, { revision: "2" });
    await sys.pass(30 * SECOND);
    expect(sys.find(ConfigMap, "a").data).toEqual({ text: "one" });
    expect(sys.find(Widget, "a").status).toEqual({ text: "one", observedGeneration: 1 });
    expect(sys.runs()).toHaveLength(2);

    worker.requests.length = 0;
    await sys.widget("a", { text: "two" });
    await sys.pass(5 * SECOND);
    const sent = worker.requests
      .filter(({ verb }) => verb !== "resource")
      .map(({ verb, kind }) => `${verb} ${kind}`);
    expect(sent).toEqual(["apply ConfigMap", "apply Widget"]);
  }),
);

it(
  "what the old operator writes to the status behind a lagging cache goes too",
  onVirtualTime(async (sys) => {
    const forwarder = await operated(sys);
    let runs = 0;
    sys.worker({ ...ECHO, adopt, reconcile: () => ({ status: { runs: ++runs }, requeueAfter: 8 * SECOND }) });
    await sys.pass(5 * SECOND);
    forwarder.laggingKind = "Widget";
    await sys.cluster.patch(
      refOf(sys.find(Widget, "a")),
      { status: { phase: "Back" } },
      { ...old, subresource: "status" },
    );
    await sys.until(() => sys.runs().length === 2);
    expect(sys.find(Widget, "a").status).toEqual({ runs: 2, observedGeneration: 1 });
  }),
);

it.each([1, 2, 3, 4, 5, 6])(
  "a takeover whose write number %i fails is completed by the next run",
  onVirtualTime(async (sys, failing) => {
    await operated(sys);
    let writes = 0;
    sys.worker({ ...ECHO, adopt }).intercept = ({ verb }) => {
      if (["apply", "patch"].includes(verb) && ++writes === failing) throw new Error("no answer");
    };
    await sys.pass(5 * SECOND);
    expect(sys.runs()).toHaveLength(2);
    const [map, widget] = await Promise.all(
      [ConfigMap, Widget].map((kind) => sys.cluster.get({ ...kind, ...child.metadata })),
    );
    expect([map!.data, widget!.status]).toEqual([{ text: "one" }, { text: "one", observedGeneration: 1 }]);
    expect([map!, widget!].flatMap(managersOf).map((entry) => entry!.manager)).not.toContain("old");
  }),
);

it(
  "a run that gives no status leaves the old one, and an object with no owner keeps its other parts",
  onVirtualTime(async (sys) => {
    await operated(sys);
    async function reconcile(_, ctx) {
      await ctx.apply({ ...child, data: { text: "two" } }, { owner: "none" });
      ctx.condition({ type: "Ready", status: false, reason: "Waiting" });
    }
    sys.worker({ ...ECHO, adopt, reconcile });
    await sys.pass(5 * SECOND);
    expect(sys.find(ConfigMap, "a").data).toEqual({ text: "two", extra: "yes" });
    expect(sys.find(Widget, "a").status).toMatchObject({ phase: "Up", conditions: [{ type: "Ready" }] });
  }),
);

it.each([true, false])(
  "the old finalizer goes at the deletion of a selected primary, and no other does (with finalize: %s)",
  onVirtualTime(async (sys, hasFinalize) => {
    const add = (name, labels) => sys.widget(name, {}, { labels, finalizers: [OLD, "example.com/other"] });
    const moved = { moved: "yes" };
    const [, later] = [await sys.delete(await add("early", moved)), await add("later", moved)];
    await sys.delete(await add("theirs", {}));
    let isDown = hasFinalize;
    const finalize = () => (isDown ? { requeueAfter: SECOND } : undefined);
    sys.forwarder();
    sys.worker({ ...ECHO, adopt, selector: moved, finalize: hasFinalize ? finalize : undefined });
    const holders = async () => {
      await sys.pass(5 * SECOND);
      return sys.cluster
        .objects(Widget)
        .flatMap(({ metadata }) => (metadata.finalizers!.includes(OLD) ? metadata.name : []));
    };
    expect(await holders()).toEqual([...(hasFinalize ? ["early"] : []), "later", "theirs"]);
    isDown = false;
    await sys.delete(later);
    expect(await holders()).toEqual(["theirs"]);
    for (const name of ["early", "later"])
      expect(sys.find(Widget, name).metadata.finalizers).toEqual(["example.com/other"]);
  }),
);
