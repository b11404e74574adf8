// A status fits its kind's real schema, and takes nothing from other controllers that write it too.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { admin, apiProxy, eventually, looseCrd, ROOT, system, uniqueName } from "../support/index.js";

const apiVersion = `${uniqueName("status")}.example.com/v1`;
const text = { type: "string" };
const time = { type: "string", format: "date-time" };
const STANDARD = { type: text, status: text, reason: text, message: text, lastTransitionTime: time };
const BY_TYPE = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] };
const listOf = (properties, required = ["type"], more = {}) => ({
  type: "array",
  items: { type: "object", properties, required },
  ...more,
});
const generation = { observedGeneration: { type: "integer" } };

/** By kind: the fields of its status beside `note` and `other`, and what is stored for Ready. */
const READY = { type: "Ready", status: "True", reason: "Fine", message: "all is well" };
const AT = { lastTransitionTime: expect.any(String) };
const SCHEMAS = {
  Keyed: [
    { ...generation, conditions: listOf(STANDARD, ["type"], BY_TYPE) },
    { observedGeneration: 1, conditions: [{ ...READY, ...AT }] },
  ],
  Atomic: [
    { ...generation, conditions: listOf(STANDARD) },
    { observedGeneration: 1, conditions: [{ ...READY, ...AT }] },
  ],
  Reasonless: [
    { conditions: listOf({ type: text, status: text, message: text }) },
    { conditions: [{ type: "Ready", status: "True", message: "all is well" }] },
  ],
  Demanding: [
    {
      conditions: listOf({ ...STANDARD, lastUpdateTime: time, severity: text, hint: text }, [
        "type",
        "lastUpdateTime",
        "severity",
      ]),
    },
    { conditions: [{ ...READY, ...AT, lastUpdateTime: expect.any(String), severity: "" }] },
  ],
  Odd: [
    {
      observedGeneration: text,
      conditions: listOf({
        type: text,
        status: { type: "boolean" },
        message: { ...text, maxLength: 3 },
        observedGeneration: text,
      }),
    },
    {
      observedGeneration: "1",
      conditions: [{ type: "Ready", status: true, message: "all", observedGeneration: "1" }],
    },
  ],
  Bare: [{}, {}],
};
const kindOf = (kind) => ({ apiVersion, kind });

/** Each function does as an annotation of its name says, so that it suits any kind. */
const functionsFor = (kinds) => `
  const obedient = (name, kind) => defineFunction({
    name: name + "-" + kind.kind.toLowerCase(),
    for: kind,
    reconcile({ metadata }, ctx) {
      const { conditions = [], status, fail } = JSON.parse(metadata.annotations?.[name] ?? "{}");
      for (const condition of conditions) ctx.condition({ status: true, reason: "Fine", message: "all is well", ...condition });
      ctx.log.info(name + " obeys " + metadata.name + metadata.annotations?.[name]);
      if (fail) throw new TerminalError("stalled");
      return { status };
    },
  });
  export default [${kinds}].flatMap((kind) => [obedient("one", kind), obedient("two", kind)]);`;

async function stage(kinds: string) {
  const [sys, proxy] = await Promise.all([system(), apiProxy()]);
  const { worker } = await sys.start(functionsFor(kinds), { KUBECONFIG: proxy.kubeconfig });
  /** Has a function do as `orders` say, and resolves to the status after that run. */
  async function tell(object, orders, name = "one") {
    const { logs } = worker;
    const [from, given] = [logs.length, JSON.stringify(orders)];
    await admin.patch(object, { metadata: { annotations: { [name]: given, at: `${from}` } } });
    const end = await eventually(() => {
      const start = logs.findIndex(
        ({ msg }, index) => index >= from && msg === `${name} obeys ${object.metadata.name}${given}`,
      );
      const isEnd = (line) =>
        line.function === logs[start].function && line.object === logs[start].object && line.why;
      return (start >= 0 && logs.slice(start).find(isEnd)) || false;
    });
    expect(end.msg).toBe(orders.fail ? "failed, and waits for a change: stalled" : "reconciled");
    return (await admin.get(object)).status;
  }
  return { ...sys, proxy, worker, tell };
}

describe("on schemas of all sorts", () => {
  let sys;
  beforeAll(async () => {
    const fields = {
      ...Object.fromEntries(Object.entries(SCHEMAS).map(([kind, [own]]) => [kind, own])),
      Foreign: SCHEMAS.Keyed[0],
    };
    await Promise.all(
      Object.entries(fields).map(([kind, own]) => {
        const crd: any = looseCrd(kindOf(kind));
        crd.spec.versions[0].schema.openAPIV3Schema.properties.status = {
          type: "object",
          properties: { ...own, note: text, other: text },
        };
        return admin.installCrd(crd);
      }),
    );
    const foreign = `defineKind({ ...${JSON.stringify(kindOf("Foreign"))}, external: true, spec: z.object({}) })`;
    sys = await stage([...Object.keys(SCHEMAS).map((kind) => JSON.stringify(kindOf(kind))), foreign].join());
  });
  const make = (kind) =>
    admin.create({ ...kindOf(kind), metadata: { name: uniqueName(), namespace: sys.ns }, spec: {} });
  const typesOf = (status) => status.conditions.map(({ type }) => type).sort();

  /** Another controller's server-side apply, which does not force. */
  async function rivalApplies({ apiVersion, kind, metadata: { name, namespace } }, status) {
    const object = { apiVersion, kind, metadata: { name, namespace }, status };
    const path = `${await admin.path(object)}/status?fieldManager=rival`;
    return (await admin.request("PATCH", path, object, "application/apply-patch+yaml")).status;
  }

  it.each(Object.entries(SCHEMAS))(
    "a status and a condition are written as far as they fit, once: %s",
    async (kind, [, stored]) => {
      const [object, other] = [await make(kind), await make(kind)];
      const orders = { conditions: [{ type: "Ready" }], status: { note: "hi" } };
      expect(await sys.tell(object, orders)).toEqual({ note: "hi", ...stored });
      expect((await sys.tell(other, { conditions: orders.conditions })) ?? {}).toEqual(stored);
      await admin.patch(object, { status: { other: "theirs" } }, "status");
      sys.proxy.clear();
      await sys.tell(object, orders);
      expect(sys.proxy.writes()).toEqual([]);
    },
  );

  it("a condition carries the further fields that its schema has", async () => {
    const { conditions } = await sys.tell(await make("Demanding"), {
      conditions: [{ type: "Ready", severity: "Info", unknown: 1 }],
    });
    expect(conditions).toEqual([{ ...READY, ...AT, severity: "Info", lastUpdateTime: expect.any(String) }]);
  });

  it("an observedGeneration that the function gives stands", async () => {
    expect(await sys.tell(await make("Keyed"), { status: { observedGeneration: 7 } })).toEqual({
      observedGeneration: 7,
    });
  });

  it.each([
    ["Foreign", undefined],
    ["Foreign", { note: "hi" }],
    ["Keyed", undefined],
  ])("observedGeneration is left to the main controller: %s, %o", async (kind, status) => {
    const object = await make(kind);
    await rivalApplies(object, { observedGeneration: 1, conditions: [READY] });
    await admin.patch(object, { spec: { size: 2 } });
    const stored = await sys.tell(object, { conditions: [{ type: "Scanned" }], status });
    expect([stored.observedGeneration, typesOf(stored)]).toEqual([1, ["Ready", "Scanned"]]);
  });

  it("observedGeneration is left to a main controller that comes after the function", async () => {
    const object = await make("Keyed");
    const { conditions } = await sys.tell(object, { conditions: [{ type: "Scanned" }] });
    await admin.patch(
      object,
      { status: { observedGeneration: 1, conditions: [...conditions, READY] } },
      "status",
    );
    await admin.patch(object, { spec: { size: 2 } });
    expect(
      (await sys.tell(object, { conditions: [{ type: "Scanned", status: false }] })).observedGeneration,
    ).toBe(1);
  });

  it("observedGeneration is taken over from a controller that the function replaces", async () => {
    const object = await make("Foreign");
    await admin.patch(
      object,
      { status: { observedGeneration: 1, note: "old", conditions: [READY] } },
      "status",
    );
    await admin.patch(object, { spec: { size: 2 } });
    expect(
      await sys.tell(object, { conditions: [{ type: "Ready" }], status: { note: "new" } }),
    ).toMatchObject({ observedGeneration: 2 });
  });

  describe.each(["Keyed", "Atomic"])("in a list of conditions that is %s", (kind) => {
    it("a returned list replaces what a failed run has set", async () => {
      const object = await make(kind);
      await sys.tell(object, { conditions: [{ type: "Stalled" }], fail: true });
      expect(
        typesOf(await sys.tell(object, { conditions: [{ type: "Ready" }], status: { conditions: [] } })),
      ).toEqual(["Ready"]);
    });

    it("a failed run keeps the fields of the last, and a condition stays until it is set again", async () => {
      const object = await make(kind);
      await sys.tell(object, { conditions: [{ type: "Ready" }], status: { note: "hi" } });
      expect((await sys.tell(object, { conditions: [{ type: "Stalled" }], fail: true })).note).toBe("hi");
      expect(typesOf(await sys.tell(object, { status: { note: "ho" } }))).toEqual(["Ready", "Stalled"]);
    });

    it("a function that sets none leaves another controller free to change and drop its own", async () => {
      const object = await make(kind);
      await rivalApplies(object, { conditions: [READY] });
      await sys.tell(object, { status: { note: "hi" } });
      await rivalApplies(object, { conditions: [{ ...READY, status: "False" }] });
      await sys.tell(object, { status: { note: "ho" } });
      expect(await rivalApplies(object, { other: "theirs" })).toEqual({
        observedGeneration: 1,
        note: "ho",
        other: "theirs",
      });
    });

    it("another controller's condition outlives a run that writes no status", async () => {
      const object = await make(kind);
      const replacing = (type) => ({ conditions: [{ type }], status: { conditions: [] } });
      await rivalApplies(object, { conditions: [READY] });
      await sys.tell(object, replacing("A"));
      await admin.patch(object, { metadata: { annotations: { one: "not JSON" } } });
      await eventually(() => /^failed/.test(sys.runs(object.metadata.name).at(-1).msg));
      expect(typesOf(await sys.tell(object, replacing("B")))).toEqual(["B", "Ready"]);
    });

    it("two functions each keep their own, and do not fight", async () => {
      const object = await make(kind);
      const replacing = (type) => ({ conditions: [{ type }], status: { conditions: [] } });
      await sys.tell(object, replacing("A"));
      await sys.tell(object, replacing("B"), "two");
      expect(typesOf(await sys.tell(object, replacing("C")))).toEqual(["B", "C"]);
      await sys.idle();
      sys.proxy.clear();
      await sys.tell(object, replacing("B"), "two");
      await sys.idle();
      expect(sys.proxy.writes()).toEqual([]);
    });
  });

  it("beside the function's conditions, another controller can change and drop its own without force", async () => {
    const object = await make("Keyed");
    await rivalApplies(object, { conditions: [READY] });
    await sys.tell(object, { conditions: [{ type: "Mine" }], status: { note: "hi" } });
    await sys.tell(object, { conditions: [{ type: "Mine", status: false }], fail: true });
    await rivalApplies(object, { conditions: [{ ...READY, status: "False" }] });
    expect(typesOf(await rivalApplies(object, { other: "theirs" }))).toEqual(["Mine"]);
  });

  it("a field that is no longer returned goes, though someone has edited it", async () => {
    const object = await make("Keyed");
    await sys.tell(object, { status: { note: "hi" } });
    await admin.patch(object, { status: { note: "edited", other: "theirs" } }, "status");
    await sys.idle();
    await admin.patch(object, { metadata: { annotations: { one: "{}" } } });
    expect(await sys.tell(object, { status: {} })).toEqual({ observedGeneration: 1, other: "theirs" });
  });
});

const CRDS = join(ROOT, "../shared/crds");

it.skipIf(!existsSync(CRDS))(
  "on other projects' CRDs (skipped without a shared/crds folder beside the checkout)",
  async () => {
    const NOW = "2024-01-01T00:00:00Z";
    const CASES = {
      Certificate: [{ secretName: "a", issuerRef: { name: "a" } }, { revision: 1 }],
      ScaledObject: [
        { scaleTargetRef: { name: "a" }, triggers: [{ type: "cpu", metadata: {} }] },
        { hpaName: "a" },
      ],
      NginxIngressController: [
        {
          image: { repository: "a", tag: "a", pullPolicy: "Always" },
          serviceType: "NodePort",
          type: "deployment",
        },
        { deployed: true },
      ],
      ClusterServiceVersion: [
        { displayName: "a", install: { strategy: "deployment" } },
        { phase: "Pending" },
      ],
      OperatorGroup: [{}, { lastUpdated: NOW }],
      PravegaCluster: [{}, { replicas: 1 }],
    };
    const crds = (readdirSync(CRDS, { recursive: true }) as string[])
      .filter((file) => file.endsWith(".yaml"))
      .flatMap((file) =>
        parseAllDocuments(readFileSync(join(CRDS, file), "utf8")).map((document) => document.toJS()),
      )
      .filter((object) => object?.kind === "CustomResourceDefinition");
    const kinds = await Promise.all(
      crds.map(async ({ spec, ...crd }) => {
        // A group of the test's own, and no conversion webhook.
        const group = `${uniqueName()}.example.com`;
        const versions = spec.versions.filter(({ storage }) => storage);
        await admin.installCrd({
          ...crd,
          metadata: { name: `${spec.names.plural}.${group}` },
          spec: { ...spec, group, versions, conversion: undefined },
        });
        return { apiVersion: `${group}/${versions[0].name}`, kind: spec.names.kind };
      }),
    );
    expect(kinds.map(({ kind }) => kind).sort()).toEqual(Object.keys(CASES).sort());
    const sys = await stage(kinds.map((kind) => JSON.stringify(kind)).join());
    for (const kind of kinds) {
      const [spec, status] = CASES[kind.kind];
      const object = await admin.create({
        ...kind,
        metadata: { name: kind.kind.toLowerCase(), namespace: sys.ns },
        spec,
      });
      await sys.tell(object, { status, conditions: [{ type: "Ready" }] });
      await sys.tell(object, { conditions: [{ type: "Scanned", reason: "Clean" }] }, "two");
      const { conditions, ...fields } = await sys.tell(object, {
        status,
        conditions: [{ type: "Ready", message: "better" }],
      });
      expect(fields).toEqual(status);
      expect(
        conditions?.map(({ reason, message }) => `${reason}: ${message}`),
        kind.kind,
      ).toEqual(kind.kind === "NginxIngressController" ? undefined : ["Fine: better", "Clean: all is well"]);
    }
    await sys.worker.waitForLog("has no list of conditions");
  },
);
