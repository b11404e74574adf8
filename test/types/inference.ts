// Compiled by test/unit/types.test.ts, and never run.
import {
  type Context,
  defineFunction,
  defineKind,
  type KubeObject,
  type ObjectOf,
  type SluiceFunction,
  type TypedKind,
  z,
} from "kube-sluice";

/** `typeOf(value).is<T>(true)` compiles only if the type is exactly T: neither wider, nor `any`, nor `never`. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(
    same: (<T>() => T extends Actual ? 1 : 2) extends <T>() => T extends Expected ? 1 : 2 ? true : false,
  ): void;
};
declare const ctx: Context;
const metadata = { name: "a" };

export const Widget = defineKind({
  apiVersion: "example.com/v1",
  kind: "Widget",
  spec: z.object({ text: z.string(), size: z.number().default(1) }),
  status: z.object({ length: z.number(), phase: z.enum(["Up", "Down"]).optional() }),
});
export const Bare = defineKind({ apiVersion: "example.com/v1", kind: "Bare", spec: z.object({}) });
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" } as const;
const Issuer: TypedKind<{ spec: { ca: string }; status?: { ready: boolean } }> = {
  apiVersion: "cert-manager.io/v1",
  kind: "Issuer",
};

// Primaries, watches and status.
export default defineFunction({
  name: "a",
  for: Widget,
  owns: [ConfigMap, Bare, { apiVersion: "apps/v1", kind: "Deployment" }],
  watches: [
    {
      kind: { apiVersion: "v1", kind: "Pod" },
      map(pod) {
        typeOf(pod.spec?.nodeName).is<string | undefined>(true);
        return [];
      },
    },
    { kind: ConfigMap },
    { kind: Widget, map: (other) => [{ name: other.spec.text }] },
    { kind: Issuer, map: (issuer) => [{ name: issuer.spec.ca }] },
    // @ts-expect-error a Secret's data never reaches map
    { kind: { apiVersion: "v1", kind: "Secret" }, map: (secret) => [{ name: String(secret.data) }] },
    // @ts-expect-error map returns keys, not names
    { kind: ConfigMap, map: (config) => [config.metadata.name] },
  ],
  async reconcile(widget) {
    typeOf(widget.spec).is<{ text: string; size: number }>(true);
    typeOf(widget.status?.length).is<number | undefined>(true);
    typeOf(widget.status?.conditions?.[0]?.reason).is<string | undefined>(true);
    if (widget.spec.size > 1) return;
    return { status: { length: 1, phase: "Up" }, requeueAfter: "10m" };
  },
  finalize(widget) {
    typeOf(widget.spec.text).is<string>(true);
  },
});
// @ts-expect-error length is a number
defineFunction({ name: "a", for: Widget, reconcile: () => ({ status: { length: "1" } }) });
// @ts-expect-error length is required
defineFunction({ name: "a", for: Widget, reconcile: async () => ({ status: { lenght: 1 } }) });
// @ts-expect-error no such option
defineFunction({ name: "a", for: Widget, own: [], reconcile() {} });
defineFunction({ name: "a", for: Bare, reconcile: () => ({ status: { anything: 1 } }) });
// @ts-expect-error ready is a boolean
defineFunction({ name: "a", for: Issuer, reconcile: () => ({ status: { ready: 1 } }) });
defineFunction({
  name: "a",
  for: { apiVersion: "v1", kind: "Service" },
  reconcile(service) {
    typeOf(service.spec?.clusterIP).is<string | undefined>(true);
    return { status: { loadBalancer: { ingress: [{ ip: "192.0.2.1" }] } } };
  },
});
defineFunction({
  name: "a",
  for: { apiVersion: "serving.example.com/v1", kind: "Service" },
  reconcile(service) {
    typeOf(service).is<KubeObject>(true);
    return { status: { anything: 1 } };
  },
});

// Reads are wire JSON.
const widget = (await ctx.get(Widget, metadata))!;
typeOf(widget).is<ObjectOf<typeof Widget>>(true);
export const untyped: KubeObject = widget;
const config = await ctx.get({ apiVersion: "v1", kind: "ConfigMap" }, metadata);
typeOf(config?.data?.key).is<string | undefined>(true);
// @ts-expect-error it may not exist
typeOf(config.data);
const [pod] = await ctx.list({ apiVersion: "v1", kind: "Pod" });
typeOf(pod!.status!.startTime).is<string | undefined>(true);
typeOf(pod!.metadata.uid).is<string>(true);
typeOf((await ctx.list(Issuer))[0]!.spec.ca).is<string>(true);

// Apply.
const deployment = await ctx.apply({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata,
  spec: { selector: {}, template: { spec: { containers: [{ name: "a", args: ["b"] }] as const } } },
});
typeOf(deployment.status?.readyReplicas).is<number | undefined>(true);
await ctx.apply({
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata,
  spec: { podSelector: {}, ingress: [{ from: [] }] },
});
await ctx.apply({
  apiVersion: "v1",
  kind: "LimitRange",
  metadata,
  spec: { limits: [{ type: "Container", default: { cpu: "1" } }] },
});
// @ts-expect-error misspelt
await ctx.apply({ ...ConfigMap, metadata, date: {} });
await ctx.apply({
  apiVersion: "v1",
  kind: "Pod",
  metadata,
  // @ts-expect-error misspelt, deeper down
  spec: { containers: [{ name: "a", imag: "b" }] },
});
// @ts-expect-error misspelt metadata
await ctx.apply({ ...ConfigMap, metadata: { name: "a", label: {} } });
typeOf(await ctx.apply({ apiVersion: "other.io/v1", kind: "Thing", metadata, anything: [1] })).is<KubeObject>(
  true,
);
await ctx.apply(untyped);
typeOf((await ctx.apply({ ...Widget, metadata, spec: { text: "" } })).spec.size).is<number>(true);
// @ts-expect-error text is a string
await ctx.apply({ ...Widget, metadata, spec: { text: 1 } });
await ctx.apply({ ...Issuer, metadata, spec: { ca: "" } });
// @ts-expect-error misspelt
await ctx.apply({ ...Issuer, metadata, spec: { ca: "", cb: "" } });

// Patch and delete.
typeOf(
  (await ctx.patch(widget, { spec: { size: 2 }, metadata: { labels: { a: null } } })).spec.text,
).is<string>(true);
typeOf((await ctx.patch({ ...ConfigMap, metadata }, [{ op: "remove", path: "/data" }])).immutable).is<
  boolean | undefined
>(true);
await ctx.patch(widget, { status: { phase: "Down" } }, { subresource: "status" });
await ctx.patch(untyped, { anything: 1 });
// @ts-expect-error misspelt
await ctx.patch(deployment, { spec: { replica: 2 } });
await ctx.delete(deployment);
await ctx.delete(deployment, { propagationPolicy: "Orphan", gracePeriodSeconds: 0 });
// @ts-expect-error the policies have capitals
await ctx.delete(deployment, { propagationPolicy: "orphan" });
typeOf((await ctx.patch(widget, { spec: { replicas: 2 } }, { subresource: "scale" })).kind).is<"Scale">(true);
// @ts-expect-error a Scale has only replicas
await ctx.patch(deployment, { spec: { paused: true } }, { subresource: "scale" });
typeOf(
  (await ctx.patch(pod!, { spec: { ephemeralContainers: [] } }, { subresource: "ephemeralcontainers" })).kind,
).is<"Pod">(true);
typeOf(await ctx.evict(pod!)).is<boolean>(true);

// Create, and the options of apply.
const created = await ctx.create({ ...Widget, metadata: { generateName: "a-" }, spec: { text: "" } });
typeOf(created.spec.size).is<number>(true);
await ctx.create({ ...ConfigMap, metadata, data: { a: "b" } }, { owner: "soft" });
// @ts-expect-error it needs a name or a generateName
await ctx.create({ ...ConfigMap, metadata: {} });
// @ts-expect-error misspelt
await ctx.create({ ...ConfigMap, metadata, date: {} });
// @ts-expect-error only create can generate a name
await ctx.apply({ ...ConfigMap, metadata: { generateName: "a-" } });
await ctx.apply({ ...ConfigMap, metadata }, { existing: "refuse" });
defineFunction({ name: "a", for: Widget, prune: true, reconcile: () => ({ prune: false }) });
defineFunction({ name: "a", for: Widget, adopt: { managers: ["old"] }, reconcile() {} });
// @ts-expect-error managers is a list
defineFunction({ name: "a", for: Widget, adopt: { managers: "old" }, reconcile() {} });

// Admission.
defineFunction({
  name: "gate",
  for: Widget,
  reconcile() {},
  mutate(object) {
    object.spec.size = 2;
    // @ts-expect-error size is a number
    object.spec.size = "2";
    return { ...object, metadata: { ...object.metadata, labels: { a: "b" } } };
  },
  async validate({ metadata, spec }, request) {
    typeOf(metadata.name).is<string | undefined>(true);
    typeOf(request.oldObject?.spec.text).is<string | undefined>(true);
    typeOf((await request.get(Widget, { name: spec.text }))?.spec.size).is<number | undefined>(true);
    // @ts-expect-error a hook cannot write
    await request.delete(widget);
    if (spec.size > 4) return request.deny("too big");
  },
});

// Hooks with no `reconcile` tell their kinds apart, and see a delete only if they ask.
const policy = defineFunction({
  name: "policy",
  for: [Widget, ConfigMap, { apiVersion: "v1", kind: "Pod" }],
  operations: ["CREATE", "DELETE"],
  failurePolicy: "Ignore",
  validate(object, { operation }) {
    typeOf(operation).is<"CREATE" | "DELETE">(true);
    if (object.kind === "Pod") typeOf(object.spec?.nodeName).is<string | undefined>(true);
    if (object.kind === "Widget") typeOf(object.spec.text).is<string>(true);
    // @ts-expect-error only a ConfigMap has it
    typeOf(object.data);
  },
});
// @ts-expect-error it has nothing to reconcile with
export const notController: SluiceFunction = policy;
typeOf(defineFunction({ name: "a", for: Widget, reconcile: (widget) => void widget })).is<SluiceFunction>(
  true,
);
defineFunction({
  name: "a",
  for: Widget,
  validate: (_, { operation }) => typeOf(operation).is<"CREATE" | "UPDATE">(true),
});
// @ts-expect-error no such operation
defineFunction({ name: "a", for: Widget, operations: ["CONNECT"], validate() {} });

// Conversions are typed by both versions' schemas, and any field may be missing.
export const Database = defineKind({
  apiVersion: "example.com/v1",
  kind: "Database",
  spec: z.object({ storage: z.object({ gib: z.int() }), replicas: z.int().default(1) }),
  status: z.object({ host: z.string() }),
  scale: { spec: ".spec.replicas", status: ".status.replicas" },
  versions: {
    v1beta1: { deprecated: true },
    v1alpha2: {
      spec: z.object({ size: z.int() }),
      toStored({ spec, status }) {
        typeOf(spec.size).is<number | undefined>(true);
        typeOf(status.host).is<string | undefined>(true);
        return { spec: { storage: { gib: spec.size } } };
      },
      // @ts-expect-error size is required
      fromStored: ({ spec }) => ({ spec: { gib: spec.storage?.gib } }),
    },
    v1alpha1: {
      spec: z.object({ size: z.string() }),
      status: z.object({ address: z.string() }),
      // @ts-expect-error gib is a number
      toStored: ({ spec }) => ({ spec: { storage: { gib: spec.size } } }),
      fromStored({ metadata, spec, status }) {
        typeOf(spec.storage?.gib).is<number | undefined>(true);
        return { metadata, spec: { size: spec.storage?.gib?.toString() }, status: { address: status.host } };
      },
    },
  },
});
typeOf((await ctx.get(Database, metadata))?.spec.replicas).is<number | undefined>(true);
defineKind({
  apiVersion: "example.com/v1",
  kind: "A",
  spec: z.object({ a: z.int() }),
  versions: {
    v2: {
      status: z.object({ b: z.int() }),
      toStored: ({ spec, status }) => ({ spec, status: { c: status.b } }),
      // @ts-expect-error b is a number
      fromStored: ({ spec }) => ({ spec, status: { b: "" } }),
    },
  },
});
// @ts-expect-error the wanted number lies in the spec
defineKind({ ...Bare, spec: z.object({}), scale: { spec: ".status.a", status: ".status.a" } });

// The value of `setup` reaches effects and `teardown`, and an effect's result keeps its type.
defineFunction({
  name: "pooled",
  for: { apiVersion: "v1", kind: "ConfigMap" },
  setup: async ({ log }) => ({ count: async () => log.level.length }),
  teardown: (pool) => pool.count(),
  async reconcile(_, ctx) {
    const count: number = await ctx.effect("count", (_signal, pool) => pool.count());
    // @ts-expect-error -- the pool has no such method
    await ctx.effect(`drop ${count}`, (_signal, pool) => pool.drop());
  },
});

// The kinds that had no types in the first release: reads are typed, and programs of that time compile.
const CRD = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" } as const;
const definition = (await ctx.get(CRD, metadata))!;
const schema = definition.spec.versions[0]!.schema!.openAPIV3Schema!;
typeOf(definition.spec.names.plural).is<string>(true);
typeOf(schema["x-kubernetes-list-map-keys"]).is<string[] | undefined>(true);
typeOf(schema.$ref).is<string | undefined>(true);
typeOf(definition[String(metadata.name)]).is<unknown>(true);
typeOf((definition.spec as { group: string }).group).is<string>(true);
export const asBefore: KubeObject = definition;
await ctx.apply({ ...CRD, metadata, spec: definition.spec });
await ctx.apply({ ...CRD, metadata, spec: { conversion: { webhook: { clientConfig: { caBundle: "" } } } } });
await ctx.apply({ ...CRD, metadata, spec: {} as Record<string, unknown> });
await ctx.apply({ ...CRD, metadata, spec: untyped.spec });
await ctx.apply({ ...CRD, metadata, spec: { names: untyped.spec } });
await ctx.patch(definition, { spec: untyped.spec });
defineFunction({ name: "a", for: CRD, reconcile: () => ({ status: { conditions: untyped.spec } }) });
await ctx.patch(definition, { spec: { names: { shortNames: ["a"] } } });
// @ts-expect-error misspelt
typeOf(definition.spec.names.plurals);

// Only a kind from `typedKind` refuses a status with a field too many. Other programs have always compiled.
defineFunction({ name: "a", for: Issuer, reconcile: () => ({ status: { ready: true, more: 1 } }) });
export const forAny = <K extends { apiVersion: string; kind: string }>(
  kind: K,
  use: (object: ObjectOf<K>) => void,
) => defineFunction({ name: "a", for: kind, reconcile: (object) => use(object) });

// Pacing, and a function's own metrics.
defineFunction({
  name: "a",
  for: Widget,
  every: "10m",
  backoff: { first: "1s", max: 60_000 },
  runsPerSecond: 0.5,
  setup: () => ({ pool: 1 }),
  metrics: {
    calls_total: { type: "counter", help: "Calls.", labels: ["code", "region"] },
    left: { type: "gauge", help: "Left." },
    took_seconds: { type: "histogram", help: "Time.", labels: ["code"], buckets: [1, 2] },
  },
  reconcile(_, own) {
    const { calls_total, left, took_seconds } = own.metrics;
    calls_total.inc({ code: 200, region: "eu" });
    calls_total.inc({ code: 200, region: "eu" }, 2);
    left.set(1);
    took_seconds.observe({ code: "200" }, 0.1);
    // A helper that takes any context still takes this one.
    typeOf<Context>(own).is<Context>(true);
    // @ts-expect-error a label is missing
    calls_total.inc({ code: 200 });
    // @ts-expect-error no such label
    took_seconds.observe({ code: 200, region: "eu" }, 1);
    // @ts-expect-error a counter cannot be set
    calls_total.set({ code: 200, region: "eu" }, 1);
    // @ts-expect-error the value is missing
    left.set();
    // @ts-expect-error no such metric
    own.metrics.other.inc();
  },
  finalize: (_, own) => own.metrics.left.set(0),
});
// @ts-expect-error it declares none
defineFunction({ name: "a", for: Widget, reconcile: (_, own) => own.metrics.left.set(0) });
// @ts-expect-error no such option
defineFunction({ name: "a", for: Widget, backoff: { min: "1s" }, reconcile() {} });
