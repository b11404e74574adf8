import { once } from "node:events";
import { connect } from "node:tls";
import { pino } from "pino";
import { afterEach, describe, expect, it, vi } from "vitest";
import { placeOf } from "../../shared/admission/place.js";
import { Registry } from "../../shared/admission/registry.js";
import { review } from "../../shared/admission/review.js";
import { issue } from "../../shared/admission/self-signed.js";
import { admissionServer, closerOf } from "../../shared/admission/server.js";
import { configurationOf } from "../../shared/admission/webhooks.js";
import { KindMissingError } from "../../shared/api/errors.js";
import { defineFunction, defineKind, z } from "../../shared/index.js";
import { admit } from "../../shared/testing/index.js";

const Ticket = defineKind({
  apiVersion: "example.com/v1",
  kind: "Ticket",
  spec: z.object({ seats: z.number().refine((n) => n !== 13, "is unlucky"), row: z.string().default("A") }),
});
const ticket = (spec: object = { seats: 1 }, metadata = {}) => ({
  ...Ticket,
  metadata: { name: "a", ...metadata },
  spec,
});
const gate = (hooks: object) => defineFunction({ name: "gate", for: Ticket, reconcile() {}, ...hooks });
const refusing = gate({ validate: (_, request) => request.deny("no") });

describe("hooks", () => {
  it("change only what mutate changed, and show validate the defaults", async () => {
    const validate = vi.fn();
    const fn = gate({ mutate: (it) => ({ ...it, spec: { ...it.spec, seats: 2 } }), validate });
    const { object } = await admit(fn, ticket({ seats: 1, unknown: true }), {
      oldObject: ticket(),
      dryRun: true,
    });
    expect(object.spec).toEqual({ seats: 2, unknown: true });
    expect(validate.mock.calls[0]).toMatchObject([
      { spec: { seats: 2, row: "A" } },
      { operation: "UPDATE", dryRun: true, oldObject: { spec: { seats: 1, row: "A" } } },
    ]);
  });

  it("can read and warn, and cannot take a denial back", async () => {
    const fn = gate({
      async validate(_, request) {
        request.warn(`${(await request.list(Ticket)).length} sold`);
        try {
          if (await request.get(Ticket, { name: "a" })) request.deny("taken");
        } catch {
          request.warn("caught");
        }
      },
    });
    expect(await admit(fn, ticket(), { objects: [ticket()] })).toMatchObject({
      allowed: false,
      message: "taken",
      warnings: ["1 sold", "caught"],
    });
  });

  it.each([
    [{ validate: () => JSON.parse("{") }, {}, /^validate of gate failed: .*JSON/],
    [{ validate: () => new Promise(() => {}), timeout: 10 }, {}, /did not answer within 0.01 s/],
    [{ validate: () => false }, {}, /call request.deny/],
    [{ mutate: ({ spec }) => ({ spec }) }, {}, /the whole object/],
    [{ validate() {} }, { seats: 13 }, /^spec.seats: is unlucky$/],
    [{ mutate: ({ spec }) => void spec.seats.toFixed() }, { seats: undefined }, /^spec.seats: /],
  ])("deny with the cause when they go wrong (%#)", async (hooks, spec, message) => {
    const result = await admit(gate(hooks), ticket({ seats: 1, ...spec }));
    expect(result).toMatchObject({ allowed: false, message: expect.stringMatching(message) });
  });

  it.each(["Fail", "Ignore"])(
    "follow %s when they trip over a broken object that is deleted",
    async (failurePolicy) => {
      const fn = gate({
        operations: ["DELETE"],
        failurePolicy,
        validate: ({ spec }) => void spec.seats.toFixed(),
      });
      const error = vi.fn();
      const log: any = { child: () => log, debug() {}, error };
      const write: any = { operation: "DELETE", object: ticket({}), oldObject: ticket({}), user: {} };
      const { denial } = await review(fn, "validate", write, { api: {} as any, log });
      expect(denial?.code).toBe(failurePolicy === "Fail" ? 500 : undefined);
      expect(error.mock.calls[0]![1]).toMatch(/^validate of gate failed: /);
    },
  );

  it("never stand in the way of deletion, but still judge a dying object's other changes", async () => {
    const dying = { deletionTimestamp: "2000-01-01T00:00:00Z", finalizers: ["a/b"] };
    const allowed = async (object, oldObject) => (await admit(refusing, object, { oldObject })).allowed;
    expect(await allowed(ticket(undefined, { finalizers: ["a/b"] }), ticket())).toBe(true);
    expect(await allowed(ticket({ seats: 2 }, { ...dying, finalizers: [] }), ticket(undefined, dying))).toBe(
      true,
    );
    const heldTwice = ticket(undefined, { ...dying, finalizers: ["a/b", "c/d"] });
    expect(await allowed(ticket(undefined, dying), heldTwice)).toBe(true);
    expect(await allowed(ticket({ seats: 2 }, dying), heldTwice)).toBe(false);
    expect(await allowed(ticket({ seats: 2 }, dying), ticket(undefined, dying))).toBe(false);
    expect(await allowed(ticket(undefined, { ownerReferences: [{ uid: "1" }] }), ticket())).toBe(false);
  });

  it("keep a Secret's value out of the log and the reply", async () => {
    const Secret = { apiVersion: "v1", kind: "Secret" };
    const lines: string[] = [];
    const log = pino({ level: "trace" }, { write: (line) => lines.push(line) });
    const fn = gate({ for: Secret, validate: ({ data }) => JSON.parse(data.key) });
    const write = {
      operation: "CREATE",
      object: { ...Secret, metadata: { name: "a" }, data: { key: "hunter2" } },
      user: {},
    };
    const verdict = await review(fn, "validate", write as any, { log } as any);
    expect(lines[0]).toContain("withheld");
    expect(JSON.stringify([lines, verdict])).not.toContain("hunter2");
  });
});

describe("a configuration", () => {
  afterEach(() => vi.restoreAllMocks());
  const route = { service: { namespace: "home", name: "gate" } };
  const resource = { plural: "any", namespaced: true };

  it("leaves out the system's namespaces and its own, for a built-in kind, unless they are named", () => {
    const webhookFor = (kind, scope) =>
      configurationOf({
        fn: gate({ for: kind }),
        hook: "validate",
        resolve: () => resource,
        scope,
        route,
        ca: "",
      }).webhooks[0];
    const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
    expect(webhookFor(Ticket, {}).namespaceSelector.matchExpressions).toEqual([]);
    expect(webhookFor(Deployment, {}).namespaceSelector.matchExpressions).toMatchObject([
      { operator: "NotIn", values: ["kube-system", "kube-node-lease", "home"] },
    ]);
    expect(webhookFor(Deployment, { namespaces: ["home", "kube-system"] })).toMatchObject({
      namespaceSelector: { matchExpressions: [{ operator: "In", values: ["home", "kube-system"] }] },
      matchConditions: [{}, { expression: "request.namespace != 'home'" }],
    });
  });

  it("leaves out a kind that is not installed, says why, and takes it in when it comes", async () => {
    const Pod = { apiVersion: "v1", kind: "Pod" };
    const served = new Set(["Pod"]);
    const stored = new Map<string, any>();
    const api: any = {
      get: async ({ kind, name }) => stored.get(kind + name),
      apply: async (object) => (stored.set(object.kind + object.metadata.name, object), object),
      async resource({ kind }) {
        if (!served.has(kind)) throw new KindMissingError("no CRD");
        return { plural: `${kind.toLowerCase()}s`, namespaced: true };
      },
    };
    const functions = [
      defineFunction({ name: "tickets", for: Ticket, validate() {} }),
      defineFunction({ name: "both", for: [Ticket, Pod] as any, validate() {} }),
    ];
    const registry = new Registry(api, functions, {}, { url: "https://127.0.0.1:1" });
    const register = () => registry.register("", new AbortController().signal);
    const hooked = () =>
      [...stored.values()].map(({ webhooks }) => webhooks.map(({ rules }) => rules[0].resources[0]));

    expect(await register()).toEqual([
      "tickets cannot judge Ticket yet: no CRD",
      "both cannot judge Ticket yet: no CRD",
    ]);
    expect(hooked()).toEqual([["pods"]]);
    served.add("Ticket");
    expect(await register()).toEqual([]);
    expect(hooked()).toEqual([["tickets", "pods"], ["tickets"]]);
  });

  it("trusts both authorities while replicas change over, and then the new one alone", async () => {
    const [old, next] = ["old", "next"].map(
      (it) => `-----BEGIN CERTIFICATE-----${it}-----END CERTIFICATE-----\n`,
    );
    let stored;
    let writes = 0;
    const api: any = {
      resource: () => resource,
      get: async ({ kind }) => (kind === stored?.kind ? stored : undefined),
      apply: async (wanted) => (stored = { ...wanted, metadata: { resourceVersion: String(++writes) } }),
    };
    const [early, late] = [1, 2].map(() => new Registry(api, [refusing], {}, route));
    const trustedAfter = async (minute, replica, ca) => {
      vi.spyOn(performance, "now").mockReturnValue(minute * 60_000);
      await replica.register(ca);
      return atob(stored.webhooks[0].clientConfig.caBundle);
    };
    expect(await trustedAfter(0, late, old)).toBe(old);
    expect(await trustedAfter(60, early, next)).toBe(next + old);
    expect(await trustedAfter(61, late, old)).toBe(next + old);
    expect(await trustedAfter(62, late, next)).toBe(next + old);
    expect(await trustedAfter(71, early, next)).toBe(next);
    expect(await trustedAfter(71, late, next)).toBe(next);
  });
});

it("closes its server without waiting for a connection that was never used", async () => {
  const server = admissionServer([], [], {} as any);
  const close = closerOf(server);
  const issued = await issue("127.0.0.1", {}, Date.now());
  server.setSecureContext({ cert: issued["tls.crt"], key: issued["tls.key"] });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const spare = connect({ ...(server.address() as any), host: "127.0.0.1", ca: issued["ca.crt"] });
  spare.on("error", () => {}).resume();
  const [socket] = await once(server, "secureConnection");
  const closed = close();
  expect(socket.destroyed).toBe(true);
  await closed;
});

describe("the webhook's place", () => {
  afterEach(() => vi.unstubAllEnvs());
  const routeOf = (settings: object) => placeOf(settings, "gate", "https://api.example.com").routeTo(9443);

  it("is WEBHOOK_NAMESPACE before POD_NAMESPACE, and never a watched one", () => {
    vi.stubEnv("KUBERNETES_SERVICE_HOST", "api.example.com");
    const settings = { podNamespace: "pod", watchNamespace: ["watched"] };
    expect(routeOf(settings)).toEqual({ service: { namespace: "pod", name: "gate-webhook" } });
    expect(routeOf({ ...settings, webhookNamespace: "own" })).toMatchObject({
      service: { namespace: "own" },
    });
    expect(() =>
      routeOf({ kubeconfig: "file", webhookService: "gate", watchNamespace: ["watched"] }),
    ).toThrow(/set WEBHOOK_NAMESPACE/);
  });

  it("is never loopback for an API server on another host", () => {
    expect(() => routeOf({ kubeconfig: "file" })).toThrow(/set WEBHOOK_URL/);
  });
});
