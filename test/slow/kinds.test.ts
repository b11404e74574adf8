// What `defineKind` promises of the API server and of kubectl, beyond the schema.
import { expect, it } from "vitest";
import { crdOf } from "../../shared/api/crd.js";
import { defineKind, z } from "../../shared/index.js";
import { admin, cleanup, namespace, uniqueName } from "../support/index.js";
import { kubectlIn } from "../support/kubectl.js";

const kindWith = (given: object) =>
  defineKind({ apiVersion: `${uniqueName()}.example.com/v1`, kind: "Thing", spec: z.object({}), ...given });

async function install(given: object) {
  const [kind, ns] = [kindWith(given), await namespace()];
  const crd = crdOf(kind);
  await admin.installCrd(crd);
  cleanup(() => admin.delete(crd));
  const create = (spec: unknown, name = uniqueName()) =>
    admin.create({ ...kind, metadata: { name, namespace: ns }, spec });
  /** "" if an object with the spec `before` can be given the spec `after`, and otherwise why not. */
  async function refusal(before: unknown, after: unknown): Promise<string> {
    const stored = await create(before);
    const { status, body } = await admin.raw("PUT", await admin.path(stored), { ...stored, spec: after });
    return status === 200 ? "" : body.message;
  }
  return { ns, resource: crd.metadata.name, create, refusal };
}

const fixed = <T extends z.ZodType>(schema: T) => schema.meta({ immutable: true });
const keyed = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };

it("keeps an immutable field from being changed, added or removed, and lets the rest change", async () => {
  const disk = z.object({
    name: z.string(),
    class: fixed(z.string().max(63)).optional(),
    size: z.int().optional(),
  });
  const { refusal } = await install({
    spec: z.object({
      free: z.string().optional(),
      text: fixed(z.string()).optional(),
      defaulted: fixed(z.int().default(1)),
      nullable: fixed(z.string().nullish()),
      port: fixed(z.union([z.int(), z.string()])).optional(),
      loose: fixed(z.looseObject({})).optional(),
      list: fixed(z.array(z.object({ a: fixed(z.string()) }))).optional(),
      outer: z.object({ inner: fixed(z.string()).optional(), free: z.int().optional() }).nullish(),
      namespace: z.object({ "a.b/c-d__e": fixed(z.boolean()) }).optional(),
      disks: z.array(disk).max(100).meta(keyed).optional(),
      zones: z.record(z.string(), fixed(z.int())).meta({ maxProperties: 10 }).optional(),
      source: z
        .discriminatedUnion("type", [
          z.object({ type: z.literal("git"), url: fixed(z.string()) }),
          z.object({ type: z.literal("none") }),
        ])
        .optional(),
    }),
  });
  const [a, b] = ["a", "b"].map((name) => ({ name, class: name }));
  for (const [before, after] of [
    [undefined, { free: "a" }],
    [{ text: "a" }, { text: "a", free: "b", defaulted: 1 }],
    [{ nullable: null }, {}],
    [{ outer: null }, { outer: { free: 1 } }],
    [{ disks: [a] }, { disks: [b, { ...a, size: 2 }] }],
    [{ disks: [a, b] }, {}],
    [{ zones: { a: 1 } }, { zones: { b: 2 } }],
  ])
    expect(await refusal(before, after), JSON.stringify(after)).toBe("");
  for (const [before, after, message] of [
    [{ text: "a" }, { text: "b" }, /spec.text: .*is immutable/],
    [{}, { text: "a" }, /spec.text is immutable, so it cannot be added or removed/],
    [{ text: "a" }, undefined, /spec.text is immutable/],
    [{ defaulted: 2 }, {}, /spec.defaulted: .*is immutable/],
    [{ nullable: "a" }, { nullable: null }, /spec.nullable is immutable/],
    [{ nullable: null }, { nullable: "a" }, /spec.nullable is immutable/],
    [{ port: 80 }, { port: "http" }, /spec.port: .*is immutable/],
    [{ loose: { a: { b: 1 } } }, { loose: { a: { b: 2 } } }, /spec.loose: .*is immutable/],
    [{ list: [{ a: "a" }] }, { list: [{ a: "b" }] }, /spec.list: .*is immutable/],
    [{ outer: { inner: "a" } }, {}, /spec.outer.inner is immutable/],
    [{ outer: { inner: "a" } }, { outer: null }, /spec.outer.inner is immutable/],
    [{}, { namespace: { "a.b/c-d__e": true } }, /spec.namespace.a.b\/c-d__e is immutable/],
    [{ disks: [a, b] }, { disks: [b, { ...a, class: "c" }] }, /spec.disks\[1\].class: .*is immutable/],
    [{ disks: [a] }, { disks: [{ name: "a" }] }, /spec.disks\[0\]: .*class is immutable/],
    [{ zones: { a: 1 } }, { zones: { a: 2 } }, /spec.zones.*is immutable/],
    [{ source: { type: "git", url: "a" } }, { source: { type: "none" } }, /spec.source.url is immutable/],
  ] as const)
    expect(await refusal(before, after), JSON.stringify(after)).toMatch(message);
});

it("keeps a whole spec, and lets a field of the status be set once", async () => {
  const { create, refusal } = await install({
    spec: fixed(z.object({ size: z.int().default(1) })),
    status: z.object({ id: fixed(z.string()), phase: z.string() }),
  });
  expect(await refusal(undefined, { size: 1 })).toBe("");
  expect(await refusal(undefined, { size: 2 })).toMatch(/spec: .*is immutable/);
  const stored = await create({});
  const write = (status: unknown) => admin.patch(stored, { status }, "status");
  await write({ phase: "New" });
  await write({ id: "a" });
  await expect(write({ id: "b" })).rejects.toThrow(/status.id: .*is immutable/);
  await expect(write(null)).rejects.toThrow("status.id is immutable, so it cannot be removed");
});

it("writes no immutable rule that is over the API server's budget", async () => {
  const leaves = [
    z.string(),
    z.string().max(1000),
    z.iso.datetime(),
    z.enum(["a", "b"]),
    z.int(),
    z.union([z.int(), z.string()]),
    z.array(z.int()),
    z.array(z.string()).max(500),
    z.record(z.string(), z.int()),
    z.object({ a: z.string() }),
  ];
  const inList = (leaf: z.ZodType, most: number, copies: number) => {
    const fields = Array.from({ length: copies }, (_, index) => [`f${index}`, fixed(leaf).optional()]);
    const item = z.object({ name: z.string(), deep: z.object(Object.fromEntries(fields)).optional() });
    return crdOf(kindWith({ spec: z.object({ list: z.array(item).max(most).meta(keyed) }) }));
  };
  for (const [index, leaf] of leaves.entries()) {
    for (const copies of [1, 20]) {
      // The longest list that Sluice takes.
      let most = 0;
      for (let step = 2 ** 24; step >= 1; step /= 2) {
        try {
          inList(leaf, most + step, copies);
          most += step;
        } catch (error) {
          expect(String(error)).toContain("would cost more");
        }
      }
      if (index === 0 && copies === 1) expect(most).toBe(31);
      const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All";
      const { status, body } = await admin.raw("POST", path, inList(leaf, most, copies));
      expect(status, `leaf ${index} in ${most} items: ${body.message}`).toBe(201);
    }
  }
});

it("lets kubectl scale an object, and find it by category and by field", async () => {
  const category = uniqueName();
  const { ns, resource, create } = await install({
    spec: z.object({ replicas: z.int().max(5).default(1), place: z.object({ region: z.string() }) }),
    status: z.object({ replicas: z.int(), selector: z.string() }),
    scale: { spec: ".spec.replicas", status: ".status.replicas", selector: ".status.selector" },
    categories: [category],
    selectableFields: [".spec.place.region", ".spec.replicas"],
  });
  const kubectl = await kubectlIn(ns);
  const east = await create({ place: { region: "east" } }, "east");
  await create({ place: { region: "west" } }, "west");

  await kubectl("scale", `${resource}/east`, "--current-replicas=1", "--replicas=3");
  await expect(kubectl("scale", `${resource}/east`, "--replicas=6")).rejects.toThrow(
    "less than or equal to 5",
  );
  await admin.patch(east, { status: { replicas: 2, selector: "app=east" } }, "status");
  // This is what an autoscaler reads.
  expect(await admin.request("GET", `${await admin.path(east)}/scale`)).toMatchObject({
    spec: { replicas: 3 },
    status: { replicas: 2, selector: "app=east" },
  });

  const names = async (...args: string[]) =>
    (await kubectl("get", ...args, "-o", "name")).stdout
      .trim()
      .split("\n")
      .map((line) => line.split("/")[1]);
  expect(await names(category)).toEqual(["east", "west"]);
  expect(await names(resource, "--field-selector", "spec.place.region=west")).toEqual(["west"]);
  expect(await names(resource, "--field-selector", "spec.replicas=3")).toEqual(["east"]);
});
