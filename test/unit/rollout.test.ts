// Who may remove a webhook while two releases stand behind one Service, and what a registration must leave alone.
import { pino } from "pino";
import { afterEach, describe, expect, it, vi } from "vitest";
import { systemClock } from "../../shared/adapters/clock.js";
import { removeLeftovers } from "../../shared/admission/leftovers.js";
import { Probe } from "../../shared/admission/probe.js";
import { Registry } from "../../shared/admission/registry.js";
import { isReplacedWithoutHooks } from "../../shared/admission/replicas.js";
import { ApiError, NotAuthorizedError } from "../../shared/api/errors.js";
import { defineFunction } from "../../shared/index.js";
import { generate } from "../support/manifests.js";

const service = { namespace: "home", name: "gate-webhook" };
const { signal } = new AbortController();
const Ticket = { apiVersion: "example.com/v1", kind: "Ticket" };
const gate = (more = {}) => defineFunction({ name: "gate", for: Ticket, reconcile() {}, ...more });
const validating = gate({ validate() {} });
const both = gate({ validate() {}, mutate() {} });

/** "name:port" has the webhook's port, and "!name" is not ready. */
const replicas = (pods: string[]) =>
  pods.map((text) => ({
    pod: text.replace(/^!|:port$/g, ""),
    isReady: !text.startsWith("!"),
    hasPort: text.endsWith(":port"),
  }));

/** An API server with these Pods behind the Service, and the rights that the manifests of `deployed` give. */
function cluster(pods: string[], deployed = [both]) {
  const stored = new Map<string, any>();
  let writes = 0;
  const api: any = {
    resource: async () => ({ plural: "tickets", namespaced: true }),
    get: async ({ kind, name }) => stored.get(`${kind} ${name}`),
    delete: async ({ kind, name }) => stored.delete(`${kind} ${name}`),
    async apply(object) {
      const metadata = { ...object.metadata, resourceVersion: String(++writes) };
      stored.set(`${object.kind} ${metadata.name}`, structuredClone({ ...object, metadata }));
      return { metadata };
    },
    create: async () => ({
      status: { resourceRules: generate(deployed).flatMap(({ rules }) => rules ?? []) },
    }),
    list: async () =>
      replicas(pods).map(({ pod, isReady, hasPort }) => ({
        ports: hasPort ? [{}] : null,
        endpoints: [{ targetRef: { name: pod }, conditions: { ready: isReady } }],
      })),
  };
  const register = (fns, scope = {}) => new Registry(api, fns, scope, { service }).register("", signal);
  const sweep = (hooked: string[] = []) =>
    removeLeftovers({ api, log: pino({ enabled: false }), hooked, scope: {}, signal }, "home", "old-aaaaa");
  return { api, stored, register, sweep };
}

afterEach(() => vi.unstubAllEnvs());

describe("a release with no hooks", () => {
  it.each([
    ["removes them if their Pods are gone", ["old-aaaaa"], 0],
    ["removes them if their Pods are not ready", ["old-aaaaa", "!new-aaaaa:port"], 0],
    ["leaves them while it is not ready itself", ["!old-aaaaa", "!new-aaaaa:port"], 2],
    ["leaves them while a Pod serves them", ["old-aaaaa", "!new-aaaaa:port", "new-bbbbb:port"], 2],
    ["leaves them even if that Pod's name is like its own", ["old-aaaaa", "old-bbbbb:port"], 2],
    ["leaves those of another Deployment that is down", ["!other-aaaaa:port"], 2],
  ])("%s", async (_, pods, left) => {
    const { stored, register, sweep } = cluster(pods);
    await register([both]);
    await sweep();
    expect(stored.size).toBe(left);
  });

  it("has manifests that do not overwrite the right to remove them", () => {
    const rolesOf = (fn) => generate([fn]).filter(({ rules }) => rules);
    const applied = rolesOf(gate()).map(({ metadata }) => metadata.name);
    const kept = rolesOf(validating).filter(({ metadata }) => !applied.includes(metadata.name));
    expect(kept.flatMap(({ rules }) => rules)).toContainEqual(
      expect.objectContaining({
        resourceNames: ["gate.all.home.sluice"],
        verbs: ["create", "delete", "get", "patch"],
      }),
    );
  });

  it.each([
    [["old-aaaaa", "!new-aaaaa:port"], true],
    [["old-aaaaa", "new-bbbbb:port"], false],
    [["!old-aaaaa", "!new-aaaaa:port"], false],
    [[], false],
  ])("has taken over among %j: %s", (pods, expected) => {
    expect(isReplacedWithoutHooks(replicas(pods))).toBe(expected);
  });
});

describe("a release with fewer hooks", () => {
  const policy = defineFunction({ name: "policy", for: Ticket, validate() {} });

  it.each([
    [["old-aaaaa:port", "new-aaaaa:port"], 3],
    [["old-aaaaa:port", "old-bbbbb:port", "!new-aaaaa:port"], 1],
  ])("among %j leaves %i of three", async (pods, left) => {
    vi.stubEnv("HOSTNAME", "old-aaaaa");
    const { stored, register, sweep } = cluster(pods, [both, policy] as any);
    await register([both, policy]);
    await register([validating]);
    expect(await sweep(["gate"])).toBe(left > 1);
    expect(stored.size).toBe(left);
    expect(stored.has("ValidatingWebhookConfiguration gate.all.home.sluice")).toBe(true);
  });
});

describe("registering", () => {
  it("keeps what the cluster adds to a namespaceSelector, and drops what an earlier release wrote", async () => {
    const { stored, register } = cluster([]);
    const selector = () => [...stored.values()][0].webhooks[0].namespaceSelector.matchExpressions;
    const own = { key: "team", operator: "Exists" };
    const added = { key: "kubernetes.azure.com/managedby", operator: "NotIn", values: ["aks"] };
    await register([gate({ for: { apiVersion: "v1", kind: "Pod" }, validate() {} })], { selector: "team" });
    expect(selector()).toHaveLength(2);
    selector().push(added);
    await register([validating], { selector: "team" });
    expect(selector()).toEqual([own, added]);
  });

  it("leaves out matchConditions where Kubernetes has none", async () => {
    const { api, stored, register } = cluster([]);
    const { apply } = api;
    api.apply = async (object) => {
      if (!object.webhooks[0].matchConditions) return apply(object);
      throw new ApiError('.webhooks[name="a"].matchConditions: field not declared in schema', 500, "");
    };
    await register([validating]);
    expect(stored.size).toBe(1);
  });

  it.each([
    ["is not allowed", new NotAuthorizedError("no"), 0],
    ["is never called", undefined, 20],
    ["fails", new Error('failed calling webhook "probe.kube-sluice.dev": timeout'), 30],
  ])("with a probe that %s waits only while that can help", async (_, error, waits) => {
    const api: any = {
      async apply({ kind }) {
        if (error && (kind === "ConfigMap") !== error instanceof NotAuthorizedError) throw error;
      },
    };
    const probe = new Probe(api, service, { service });
    const obstacles = [];
    for (let attempt = 0; attempt < 30; attempt++) obstacles.push(await probe.obstacle("", signal));
    expect(obstacles.filter(Boolean)).toHaveLength(waits);
    const later = vi.spyOn(systemClock, "elapsed").mockReturnValue(systemClock.elapsed() + 61_000);
    expect(await probe.obstacle("", signal).finally(() => later.mockRestore())).toBeUndefined();
  });
});
