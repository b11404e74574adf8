import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, beforeAll, expect, it, vi } from "vitest";
import { KubeClient } from "../../shared/adapters/kube/client.js";
import { loadTarget } from "../../shared/adapters/kube/kubeconfig.js";
import { Transport } from "../../shared/adapters/kube/transport.js";
import { apiProxy, cleanup, privateControlPlane, serviceAccount, tempDir } from "../support/index.js";
import { ConfigMap, connect, failureOf, kubeconfigWith } from "../support/kube.js";

type Pair = { cert: string; key: string };
let plane: Awaited<ReturnType<typeof privateControlPlane>>;
let alice: Pair, bob: Pair;
let first: { user: string; token: string }, second: typeof first;

function selfSigned(name: string): Pair {
  const cwd = tempDir();
  const args = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=${name} -keyout key -out cert`;
  execFileSync("openssl", args.split(" "), { cwd, stdio: "pipe" });
  return { cert: readFileSync(join(cwd, "cert"), "utf8"), key: readFileSync(join(cwd, "key"), "utf8") };
}

beforeAll(async () => {
  [alice, bob] = [selfSigned("alice"), selfSigned("bob")];
  const authorities = join(tempDir({ ca: alice.cert + bob.cert }), "ca");
  plane = await privateControlPlane({ apiServerArgs: [`--client-ca-file=${authorities}`] });
  first = await serviceAccount("default", [], { client: plane.admin });
  second = await serviceAccount("default", [], { client: plane.admin });
});

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

/** Nobody here may read ConfigMaps, and the refusal says whom the API server took the caller for. */
async function whoIs(kube: KubeClient) {
  const { message } = await failureOf(kube.get({ ...ConfigMap, namespace: "default", name: "a" }));
  return /User "(.*?)"/.exec(message)?.[1] ?? message;
}

async function connectAs(user: object, files: Record<string, string> = {}, server = plane.url) {
  const path = kubeconfigWith({ server, "certificate-authority": "ca.crt" }, user, {
    ...files,
    "ca.crt": readFileSync(plane.caFile, "utf8"),
  });
  return {
    kube: await connect(path),
    save: (name: string, content: string) => writeFileSync(join(dirname(path), name), content),
  };
}

/** A plugin that prints the file "status" beside it, and notes each run in "runs". */
async function connectWithPlugin(status: object) {
  const dir = tempDir({ runs: "" });
  const script = `echo "$KUBERNETES_EXEC_INFO" >> "$DIR/runs"; cat "$DIR/status"`;
  const apiVersion = "client.authentication.k8s.io/v1";
  const exec = { apiVersion, command: "sh", args: ["-c", script], env: [{ name: "DIR", value: dir }] };
  const offer = (status: object) => writeFileSync(join(dir, "status"), JSON.stringify({ status }));
  offer(status);
  const runs = () => readFileSync(join(dir, "runs"), "utf8").split("\n").filter(Boolean);
  return { ...(await connectAs({ exec })), offer, runs };
}

const skipAhead = (seconds: number) =>
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + seconds * 1000 });
const inSeconds = (seconds: number) => new Date(Date.now() + seconds * 1000).toISOString();

it("uses a token, and impersonates whom the kubeconfig names", async () => {
  expect(await whoIs((await connectAs({ token: first.token })).kube)).toBe(first.user);
  expect(await whoIs((await connectAs({ token: plane.token, as: "carol" })).kube)).toBe("carol");
  const { kube } = await connectAs({ token: plane.token, as: "carol", "as-groups": ["a", "system:masters"] });
  expect(await kube.list(ConfigMap, { namespace: "default" })).toEqual([]);
});

it("rereads a token file at once after a 401, and otherwise within a minute", async () => {
  const { kube, save } = await connectAs({ tokenFile: "token" }, { token: "expired\n" });
  expect(await whoIs(kube)).toContain("does not accept the credentials (401 Unauthorized)");
  save("token", `\ufeff${first.token}\r\n`);
  expect(await whoIs(kube)).toBe(first.user);
  save("token", second.token);
  expect(await whoIs(kube)).toBe(first.user);
  skipAhead(61);
  expect(await whoIs(kube)).toBe(second.user);
});

it("retries a 401 only once", async () => {
  const proxy = await apiProxy({ ...plane, token: "wrong" });
  expect(await failureOf((await connect(proxy.kubeconfig)).resource(ConfigMap))).toMatchObject({ code: 401 });
  expect(proxy.requests()).toHaveLength(2);
});

it("uses a client certificate, inline or from files that rotate", async () => {
  const inline = { "client-certificate-data": btoa(bob.cert), "client-key-data": btoa(bob.key) };
  expect(await whoIs((await connectAs(inline)).kube)).toBe("bob");
  const { kube, save } = await connectAs({ "client-certificate": "cert", "client-key": "key" }, alice);
  expect(await whoIs(kube)).toBe("alice");
  save("cert", bob.cert);
  save("key", bob.key);
  skipAhead(61);
  expect(await whoIs(kube)).toBe("bob");
});

it("runs a plugin once for all requests, until its token expires", async () => {
  const { kube, offer, runs } = await connectWithPlugin({
    token: first.token,
    expirationTimestamp: inSeconds(600),
  });
  expect(runs()).toEqual([]);
  expect(await Promise.all([whoIs(kube), whoIs(kube)])).toEqual([first.user, first.user]);
  expect(runs().map((info) => JSON.parse(info))).toMatchObject([{ spec: { interactive: false } }]);
  offer({ token: second.token });
  skipAhead(601);
  expect(await Promise.all([whoIs(kube), whoIs(kube)])).toEqual([second.user, second.user]);
  skipAhead(6000);
  await whoIs(kube);
  expect(runs()).toHaveLength(2);
});

it("runs a plugin again after a 401, and moves to each certificate that it gives", async () => {
  const { kube, offer } = await connectWithPlugin({ token: "revoked" });
  expect(await whoIs(kube)).toContain("401");
  offer({ clientCertificateData: alice.cert, clientKeyData: alice.key, expirationTimestamp: inSeconds(600) });
  expect(await whoIs(kube)).toBe("alice");
  offer({ clientCertificateData: bob.cert, clientKeyData: bob.key });
  skipAhead(601);
  expect(await whoIs(kube)).toBe("bob");
});

it.each([
  [{ command: "sluice-no-such-plugin", installHint: "Install\nit." }, "failed: not found. Install it."],
  [{ command: "sh", args: ["-c", "echo log in first >&2; exit 1"] }, "plugin sh failed: log in first"],
  [{ command: "echo", args: ["a-token"] }, "plugin echo failed: its output is not JSON"],
  [{ command: "echo", args: ["{}"] }, "plugin echo gave neither a token nor a certificate"],
])("says why plugin %j gave no credentials", async (exec, message) => {
  const { kube } = await connectAs({ exec: { apiVersion: "client.authentication.k8s.io/v1", ...exec } });
  expect(await whoIs(kube)).toContain(message);
});

it("sends the id-token of an oidc auth-provider", async () => {
  const { kube } = await connectAs({
    "auth-provider": { name: "oidc", config: { "id-token": first.token } },
  });
  expect(await whoIs(kube)).toBe(first.user);
});

it("uses the service account of a Pod", async () => {
  const folder = tempDir({ token: first.token, "ca.crt": readFileSync(plane.caFile) });
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  vi.stubEnv("KUBERNETES_SERVICE_PORT", new URL(plane.url).port);
  const kube = new KubeClient(new Transport(await loadTarget({}, folder)));
  cleanup(() => kube.close());
  expect(await whoIs(kube)).toBe(first.user);
});
