// The demo's script. Each claim is printed only once it has been seen to hold.
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { hashPassword, Secret, USER_OF, valuesOf } from "../../functions/elasticsearch/users.js";
import { Kibana } from "../../functions/kibana/kind.js";
import { systemClock } from "../../shared/adapters/clock.js";
import type { ObjectOf } from "../../shared/api/infer.js";
import type { KindRef } from "../../shared/api/objects.js";
import { parseSubject } from "../../shared/protocol/subjects.js";
import type { Stage } from "./stage.js";

const PATIENCE_MS = 60_000;
const Deployment = { apiVersion: "apps/v1", kind: "Deployment" } as const;
const StatefulSet = { apiVersion: "apps/v1", kind: "StatefulSet" } as const;
const RoleBinding = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" } as const;

export const say = (line: string): void => void process.stdout.write(`${line}\n`);

export async function play({ kube, apply, grant, heldBy }: Stage, signal: AbortSignal): Promise<void> {
  const ref = (kind: KindRef, path: string) => {
    const [namespace = "", name = ""] = path.split("/");
    return { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name };
  };
  const get = <K extends KindRef>(kind: K, path: string) =>
    kube.get(ref(kind, path), signal) as Promise<ObjectOf<K> | undefined>;
  const remove = (kind: KindRef, path: string) => kube.delete(ref(kind, path), { signal });
  const secret = async (path: string) => valuesOf(await get(Secret, path));
  const secretsIn = (namespace: string, selector?: string) =>
    kube.list(Secret, { namespace, selector, signal });
  const template = async () => JSON.stringify((await get(Deployment, "b/dashboards-kb"))?.spec?.template);

  let scenes = 0;
  const scene = (text: string): void => say(`\n${++scenes}. ${text}`);
  async function see(claim: string, holds: () => Promise<unknown>): Promise<void> {
    for (
      const deadline = performance.now() + PATIENCE_MS;
      !(await holds());
      await systemClock.sleep(100, signal)
    ) {
      signal.throwIfAborted();
      if (performance.now() > deadline) throw new Error(`this never came true: ${claim}`);
    }
    say(`   ok  ${claim}`);
  }
  const associationIs = (reason: string) =>
    see(`the Kibana's condition Associated says ${reason}`, async () => {
      const conditions = (await get(Kibana, "b/dashboards"))?.status?.conditions;
      return conditions?.find(({ type }) => type === "Associated")?.reason === reason;
    });
  const seeNoCredentials = () =>
    see("a has no user for Kibana, and b has no Secrets", async () => {
      return (await secretsIn("a", USER_OF)).length + (await secretsIn("b")).length === 0;
    });
  const seeSameCa = () =>
    see("b has a's CA certificate", async () => {
      const copy = (await secret("b/dashboards-kb-ca"))["ca.crt"];
      return copy && copy === (await secret("a/logs-es-signer"))["tls.crt"];
    });

  scene("Team B creates a Kibana in b. It refers to the Elasticsearch a/logs, without having asked.");
  await apply("kibana.yaml");
  await associationIs("NotAllowed");
  await seeNoCredentials();

  scene("Team A lets the Kibana's ServiceAccount get a/logs, with an ordinary RoleBinding.");
  await apply("permission.yaml");
  await associationIs("Missing");

  scene("Team A creates that Elasticsearch.");
  await apply("elasticsearch.yaml");
  await see("a has a StatefulSet", () => get(StatefulSet, "a/logs-es"));
  await associationIs("Established");
  await see("b has a password, and Elasticsearch's list of users has its hash", async () => {
    const { username, password = "" } = await secret("b/dashboards-kb-login");
    const users = (await secret("a/logs-es-realm")).users?.split("\n").map((line) => line.split(":"));
    const hash = users?.find(([name]) => name === username)?.[1];
    return hash === (await hashPassword(password, hash));
  });
  await seeSameCa();
  await see("none of those Secrets has an ownerReference", async () => {
    const secrets = [...(await secretsIn("a", USER_OF)), ...(await secretsIn("b"))];
    return secrets.length === 3 && secrets.every(({ metadata }) => !metadata.ownerReferences);
  });
  await see("b has a Deployment", template);

  scene("Team A replaces its CA, by deleting it.");
  const before = await template();
  await remove(Secret, "a/logs-es-signer");
  await seeSameCa();
  await see("Kibana's pod template has changed", async () => (await template()) !== before);

  scene("What has NATS carried to team B, whose worker asks for both a and b?");
  const held = await heldBy("team-b");
  for (const subject of held) say(`       ${subject}`);
  if (!held.length || held.some((subject) => parseSubject.namespace(subject) !== "b"))
    throw new Error("team B's account should hold the objects of b, and no others");
  say("   ok  nothing of a's");

  scene("By mistake, the association function loses its own rights in a. Then it gets them back.");
  const { password } = await secret("b/dashboards-kb-login");
  await remove(RoleBinding, "a/sluice:platform:association");
  await associationIs("Forbidden");
  await grant();
  await associationIs("Established");
  await see("the password has survived: what cannot be seen is not taken for gone", async () => {
    return (await secret("b/dashboards-kb-login")).password === password;
  });

  scene("Team A withdraws its permission.");
  await remove(RoleBinding, "a/use-logs");
  await associationIs("NotAllowed");
  await seeNoCredentials();

  scene("Team A gives it again. Team B then deletes its Kibana, which has no finalizer.");
  await apply("permission.yaml");
  await associationIs("Established");
  await remove(Kibana, "b/dashboards");
  await seeNoCredentials();
  await see("team A's Elasticsearch is still there", () => get(Elasticsearch, "a/logs"));
}
