import { delimiter, join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { UsageError } from "../../shared/api/errors.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { Credentials } from "../../shared/adapters/kube/credentials.js";
import { loadTarget } from "../../shared/adapters/kube/kubeconfig.js";
import { tempDir } from "../support/cleanup.js";
import { failureOf, kubeconfigWith } from "../support/kube.js";

const server = "https://127.0.0.1:1";
const CONFIG = `current-context: a
contexts:
- {name: a, context: {cluster: a, user: a}}
- {name: b, context: {cluster: b}}
clusters:
- {name: a, cluster: {server: "${server}"}}
- {name: b, cluster: {server: "https://127.0.0.1:2"}}
- {name: unused, cluster: {}}
users:
- name: a
  user:
    token: hunter2
`;
const saved = (config: string) => join(tempDir({ config }), "config");

afterEach(() => void vi.unstubAllEnvs());

it("reads the same from a file with a BOM and CRLF", async () => {
  const kubeconfig = saved(`\ufeff${CONFIG.replaceAll("\n", "\r\n")}`);
  expect(await loadTarget({ kubeconfig })).toMatchObject({ cluster: { server }, user: { token: "hunter2" } });
});

it.each([`${CONFIG}---`, `---\n${CONFIG}---\n# The end\n`, `${CONFIG}---\ncurrent-context: b\n`])(
  "reads the first document, as kubectl does (%#)",
  async (config) => expect((await loadTarget({ kubeconfig: saved(config) })).cluster).toEqual({ server }),
);

it("reads plain values as kubectl does", async () => {
  const config = CONFIG.replace("hunter2", "8e47290").replace('1"}', '1", insecure-skip-tls-verify: no}');
  expect(await loadTarget({ kubeconfig: saved(config) })).toMatchObject({
    cluster: { "insecure-skip-tls-verify": false },
    user: { token: "8e47290" },
  });
});

it("merges a list of files, each with its own folder, and the first wins", async () => {
  const dir = tempDir({
    "one/config": "clusters:\nusers: [{name: a, user: {tokenFile: token}}]",
    two: CONFIG,
  });
  const kubeconfig = ["missing", "one/config", "two"].map((name) => join(dir, name)).join(delimiter);
  expect((await loadTarget({ kubeconfig })).user).toEqual({ tokenFile: join(dir, "one/token") });
  expect((await connectKube({ kubeconfig, context: "b" })).server).toBe("https://127.0.0.1:2");
});

it("falls back to ~/.kube/config, and to nothing else", async () => {
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "");
  vi.stubEnv("HOME", tempDir({ ".kube/config": CONFIG }));
  expect((await connectKube({})).server).toBe(server);
  vi.stubEnv("HOME", tempDir());
  await expect(connectKube({})).rejects.toThrow("no cluster to connect to: set KUBECONFIG");
});

it("sends no token over plain http, except on loopback", async () => {
  const headersFor = async (server: string) => {
    const target = { source: "", cluster: { server }, user: { token: "a" } };
    return (await new Credentials(target, new AbortController().signal).obtain()).headers;
  };
  expect(await headersFor("http://127.0.0.1:1")).toEqual({ authorization: "Bearer a" });
  expect(await headersFor("http://cluster.invalid")).toEqual({});
});

it.each<[string, () => string, string?]>([
  ["does not exist", () => join(tempDir(), "missing")],
  ["EISDIR", () => tempDir()],
  ["has no current-context", () => saved("")],
  ["expected object", () => saved("hunter2")],
  ["not valid YAML at line 12", () => saved(CONFIG.replace("hunter2", "hunter2: x"))],
  ['has no context "c"; it has "a", "b"', () => saved(CONFIG), "c"],
  ['has no user "z"', () => saved(CONFIG.replace("user: a", "user: z"))],
  ["server: expected an https://", () => kubeconfigWith({ server: "localhost:6443" }, {})],
  ["ENOENT", () => kubeconfigWith({ server }, { tokenFile: "missing" })],
  ["is empty", () => kubeconfigWith({ server }, { tokenFile: "token" }, { token: "\n" })],
  ["not one line", () => kubeconfigWith({ server }, { token: "hunter2\nhunter2" })],
  ["is not PEM", () => kubeconfigWith({ server, "certificate-authority-data": "hunter2" }, {})],
  ["given together", () => kubeconfigWith({ server }, { "client-key-data": "hunter2" })],
  ["use an exec plugin", () => kubeconfigWith({ server }, { "auth-provider": { name: "gcp" } })],
])(
  "refuses a kubeconfig in one line that names it and quotes no secret: %s",
  async (cause, make, context) => {
    const kubeconfig = make();
    const error = await failureOf(connectKube({ kubeconfig, context }));
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(kubeconfig);
    expect(error.message).toContain(cause);
    expect(error.message).not.toMatch(/\n|hunter2/);
  },
);
