// The release route runs against a loopback server with the makers' layout, and scripts in place of servers.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { expect, it } from "vitest";
import { conda } from "../../infra/local/install/conda.js";
import { debian } from "../../infra/local/install/debian.js";
import { findPrograms } from "../../infra/local/install/index.js";
import { cacheDir } from "../../shared/util/cache-dir.js";
import { releases } from "../../infra/local/install/releases.js";
import { cleanup, eventually, tempDir } from "../support/index.js";

const ALL = ["nats-server", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl"] as const;
const CACHED = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "nats-server-2.15"];
const script = (version) => `#!/bin/sh\necho "Version: v${version}"\n`;
const sum = (algorithm, bytes) => createHash(algorithm).update(bytes).digest("hex");

function scripts(versions: Record<string, string>) {
  const dir = tempDir(Object.fromEntries(Object.entries(versions).map(([name, v]) => [name, script(v)])));
  for (const name of Object.keys(versions)) chmodSync(join(dir, name), 0o755);
  return dir;
}

const archive = (versions) => execFileSync("tar", ["-czf", "-", "."], { cwd: scripts(versions) });

/** A machine with tar and no package manager, and the makers' sites. */
async function machine(os = "linux", arch = "amd64") {
  const natsName = `nats-server-v2.15.1-${os}-${arch}`;
  const natsRelease = "/nats-io/nats-server/releases/download/v2.15.1";
  const nats = archive({ [`${natsName}/nats-server`]: "2.15.1" });
  const envtestUrl = `/kubernetes-sigs/controller-tools/releases/download/envtest-v1.34.1/envtest-v1.34.1-${os}-${arch}.tar.gz`;
  const envtest = archive({
    "controller-tools/envtest/etcd": "3.6.4",
    "controller-tools/envtest/kube-apiserver": "1.34.1",
    "controller-tools/envtest/kubectl": "1.34.1",
  });
  const managerUrl = `/release/v1.34.1/bin/linux/${arch}/kube-controller-manager`;
  const helmUrl = `/helm-v3.19.0-${os}-${arch}.tar.gz`;
  const helm = archive({ [`${os}-${arch}/helm`]: "3.19.0" });
  const natsUrl = `${natsRelease}/${natsName}.tar.gz`;
  const files: Record<string, any> = {
    [natsUrl]: nats,
    [`${natsRelease}/SHA256SUMS`]: `${sum("sha256", "")}  ${natsName}.zip\n${sum("sha256", nats)}  ${natsName}.tar.gz\n`,
    [envtestUrl]: envtest,
    [`${envtestUrl}.sha512`]: `${sum("sha512", envtest)}  /${basename(envtestUrl)}\n`,
    [helmUrl]: helm,
    [`${helmUrl}.sha256sum`]: `${sum("sha256", helm)}  ${basename(helmUrl)}\n`,
    [managerUrl]: script("1.34.1"),
    [`${managerUrl}.sha256`]: sum("sha256", script("1.34.1")),
  };
  const requests: string[] = [];
  const server = createServer(({ url }, response) => {
    requests.push(url!);
    if (!url!.startsWith("/assets")) return response.writeHead(302, { location: `/assets${url}` }).end();
    const file = files[url!.slice("/assets".length)];
    if (typeof file === "function") return file(response);
    response.statusCode = file ? 200 : 404;
    response.end(file);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup(() => server.close().closeAllConnections());
  const site = `http://127.0.0.1:${(server.address() as any).port}`;

  const PATH = tempDir();
  for (const tool of ["tar", "gzip"]) {
    symlinkSync(
      execFileSync("sh", ["-c", `command -v ${tool}`], { encoding: "utf8" }).trim(),
      join(PATH, tool),
    );
  }
  const env: Record<string, string> = { PATH, SLUICE_CACHE_DIR: join(tempDir(), "a cache") };
  const said: string[] = [];
  const routes = [conda, debian, ...releases({ github: site, kubernetes: site, helm: site, os, arch })];
  const options = { env, routes, progress: (line) => void said.push(line) };
  const cached = () => readdirSync(join(cacheDir(env), `${process.platform}-${process.arch}`)).sort();
  return { options, env, files, natsUrl, requests, said, cached };
}

it("takes a program from PATH, then KUBEBUILDER_ASSETS, passing over one that is too old", async () => {
  const { options, env, requests } = await machine();
  env.PATH = scripts({ "nats-server": "2.10.0", etcd: "3.4.23" });
  env.KUBEBUILDER_ASSETS = scripts({ "nats-server": "2.11.0", etcd: "3.10.0" });
  expect(await findPrograms(["nats-server", "etcd"], options)).toEqual({
    "nats-server": join(env.PATH, "nats-server"),
    etcd: join(env.KUBEBUILDER_ASSETS, "etcd"),
  });
  expect(requests).toEqual([]);
});

it("downloads the makers' releases once, showing progress, where no package manager exists", async () => {
  const { options, requests, said, cached } = await machine("linux", "arm64");
  const paths = await findPrograms(ALL, options);
  expect(cached()).toEqual(CACHED);
  expect(readFileSync(paths.etcd, "utf8")).toBe(script("3.6.4"));
  expect(said.join("\n")).toContain("envtest-v1.34.1-linux-arm64.tar.gz: 100%");

  requests.length = said.length = 0;
  expect(await findPrograms(ALL, options)).toEqual(paths);
  expect([...requests, ...said]).toEqual([]);
});

it("installs the current nats-server into a cache that holds an earlier one", async () => {
  const { options, env } = await machine();
  const bin = join(cacheDir(env), `${process.platform}-${process.arch}`);
  cpSync(scripts({ "nats-server": "2.10.27" }), bin, { recursive: true });
  const paths = await findPrograms(["nats-server"], options);
  expect(readFileSync(paths["nats-server"], "utf8")).toBe(script("2.15.1"));
});

it("takes only the version that a test run asks for", async () => {
  const { options, env } = await machine();
  env.PATH = scripts({ "nats-server": "2.15.1", "kube-apiserver": "1.34.1" });
  env.KUBEBUILDER_ASSETS = scripts({ "nats-server": "2.10.27", "kube-apiserver": "1.25.3" });
  Object.assign(env, { TEST_NATS_VERSION: "2.10", TEST_KUBERNETES_VERSION: "1.25" });
  const paths = await findPrograms(["nats-server", "kube-apiserver"], options);
  expect(Object.values(paths).map(dirname)).toEqual([env.KUBEBUILDER_ASSETS, env.KUBEBUILDER_ASSETS]);
});

it("prefers conda-forge to a download, and asks no other channel", async () => {
  const { options, env, requests } = await machine();
  const client = `#!/bin/sh\necho "$@" > "$0.args"\n/bin/mkdir -p "$5/bin"\n/bin/cp "$KUBECTL" "$5/bin"\n`;
  const dir = tempDir({ mamba: client });
  chmodSync(join(dir, "mamba"), 0o755);
  Object.assign(env, { PATH: dir, KUBECTL: join(scripts({ kubectl: "1.33.0" }), "kubectl") });
  const { kubectl } = await findPrograms(["kubectl"], options);
  expect(readFileSync(kubectl, "utf8")).toBe(script("1.33.0"));
  expect(readFileSync(join(dir, "mamba.args"), "utf8")).toContain(
    "--override-channels --channel conda-forge",
  );
  expect(requests).toEqual([]);
});

it("gets Helm from its makers", async () => {
  const { helm } = await findPrograms(["helm"], (await machine()).options);
  expect(readFileSync(helm, "utf8")).toBe(script("3.19.0"));
});

it("gets all but the garbage collector on macOS, and says so", async () => {
  const { options, cached } = await machine("darwin", "arm64");
  await expect(findPrograms(ALL, options)).rejects.toThrow(/^Install kube-controller-manager [^]*Linux only/);
  expect(cached()).toEqual(["etcd", "kube-apiserver", "kubectl", "nats-server-2.15"]);
});

it.each([
  ["does not match its published checksum", () => archive({ "nats-server": "2.10.25" })],
  ["answered 404", () => undefined],
  ["broke off", () => (response) => response.writeHead(200).write("x", () => response.destroy())],
])("keeps nothing of a download that %s, and says what to install", async (reason, replacement) => {
  const { options, files, natsUrl, cached } = await machine();
  files[natsUrl] = replacement();
  const { message } = await findPrograms(["nats-server"], options).catch((error) => error);
  expect(message.split("\n")).toEqual([
    expect.stringContaining("Install nats-server 2.10 or later on PATH"),
    "  Debian: apt-get is not installed",
    expect.stringContaining(reason),
  ]);
  expect(cached()).toEqual([]);
});

it("leaves nothing behind when it is interrupted", async () => {
  const { options, files, natsUrl, said, cached } = await machine();
  files[natsUrl] = (response) => response.writeHead(200, { "content-length": 4 }).write("xx");
  const controller = new AbortController();
  const install = findPrograms(["nats-server"], { ...options, signal: controller.signal });
  await eventually(() => said.some((line) => line.includes("50%")));
  controller.abort(new Error("interrupted"));
  await expect(install).rejects.toThrow(/^interrupted$/);
  expect(cached()).toEqual([]);
});

it("lets several installs share one cache at once", async () => {
  const { options, cached } = await machine();
  const [first, ...others] = await Promise.all([1, 2, 3].map(() => findPrograms(ALL, options)));
  expect(others).toEqual([first, first]);
  expect(cached()).toEqual(CACHED);
});

it("replaces a damaged program in the cache", async () => {
  const { options } = await machine();
  const { etcd } = await findPrograms(["etcd"], options);
  chmodSync(etcd, 0o644);
  await findPrograms(["etcd"], options);
  expect(execFileSync(etcd, { cwd: dirname(etcd), encoding: "utf8" })).toContain("3.6.4");
});

it("keeps its cache where SLUICE_CACHE_DIR, else XDG_CACHE_HOME, says", () => {
  expect(cacheDir({ SLUICE_CACHE_DIR: "/a", XDG_CACHE_HOME: "/b" })).toBe("/a");
  expect(cacheDir({ SLUICE_CACHE_DIR: "", XDG_CACHE_HOME: "/b" })).toBe("/b/sluice");
});
