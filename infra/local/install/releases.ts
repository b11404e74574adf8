// The makers' own release downloads, each checked against the checksum that is published beside it.
import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../../../shared/api/errors.js";
import { type Job, natsVersion, type Route, run } from "./programs.js";

const NATS: Record<string, string> = { "2.10": "v2.10.27", "2.15": "v2.15.1" };
const KUBERNETES = "v1.34.1";
const HELM = "v3.19.0";

export function releases({
  github = "https://github.com",
  kubernetes = "https://dl.k8s.io",
  helm = "https://get.helm.sh",
  os = process.platform,
  arch = process.arch === "x64" ? "amd64" : process.arch,
}: { github?: string; kubernetes?: string; helm?: string; os?: string; arch?: string } = {}): Route[] {
  return [
    {
      name: "the NATS release",
      offers: ["nats-server"],
      async fetch(_, job) {
        const tag = NATS[natsVersion(job.env)] ?? `v${natsVersion(job.env)}.0`;
        const release = `${github}/nats-io/nats-server/releases/download/${tag}`;
        const name = `nats-server-${tag}-${os}-${arch}`;
        await unpack(
          await download(`${release}/${name}.tar.gz`, `${release}/SHA256SUMS`, "sha256", job),
          job,
        );
        return join(job.dir, name);
      },
    },
    {
      // The only build of kube-apiserver that the Kubernetes project publishes for macOS too.
      name: "the envtest release",
      offers: ["etcd", "kube-apiserver", "kubectl"],
      async fetch(_, job) {
        const release = `${github}/kubernetes-sigs/controller-tools/releases/download/envtest-${KUBERNETES}`;
        const url = `${release}/envtest-${KUBERNETES}-${os}-${arch}.tar.gz`;
        await unpack(await download(url, `${url}.sha512`, "sha512", job), job);
        return join(job.dir, "controller-tools", "envtest");
      },
    },
    {
      name: "the Kubernetes release",
      offers: ["kube-controller-manager"],
      async fetch(_, job) {
        if (os !== "linux") throw new Error("it has kube-controller-manager for Linux only");
        const url = `${kubernetes}/release/${KUBERNETES}/bin/${os}/${arch}/kube-controller-manager`;
        await download(url, `${url}.sha256`, "sha256", job);
        return job.dir;
      },
    },
    {
      name: "the Helm release",
      offers: ["helm"],
      async fetch(_, job) {
        const url = `${helm}/helm-${HELM}-${os}-${arch}.tar.gz`;
        await unpack(await download(url, `${url}.sha256sum`, "sha256", job), job);
        return join(job.dir, `${os}-${arch}`);
      },
    },
  ];
}

/** Resolves to the path of the file, once its checksum has been found right. */
async function download(url: string, sumsUrl: string, algorithm: string, job: Job): Promise<string> {
  const name = basename(url);
  // Lines are "SUM  NAME". A file for one download may hold the sum alone.
  const lines = (await (await get(sumsUrl, job)).text()).trim().split("\n");
  const sums = lines.map((line) => line.trim().split(/\s+\*?/));
  const expected = (sums.length === 1 ? sums[0] : sums.find(([, file]) => file === name))?.[0];
  if (!expected) throw new Error(`${sumsUrl} has no checksum for ${name}`);

  const response = await get(url, job);
  const size = Number(response.headers.get("content-length"));
  const hash = createHash(algorithm);
  async function* counted(): AsyncGenerator<Uint8Array> {
    let received = 0;
    let shown = 0;
    for await (const chunk of response.body as AsyncIterable<Uint8Array>) {
      hash.update(chunk);
      received += chunk.length;
      const quarters = size ? Math.floor((4 * received) / size) : 0;
      if (quarters > shown) job.progress(`  ${name}: ${25 * quarters}% of ${Math.ceil(size / 1e6)} MB`);
      shown = quarters;
      yield chunk;
    }
  }
  const path = join(job.dir, name);
  await pipeline(counted, createWriteStream(path, { mode: 0o755 })).catch((cause: unknown) => {
    throw new Error(`the download of ${url} broke off: ${messageOf(cause)}`, { cause });
  });
  if (hash.digest("hex") !== expected) throw new Error(`${url} does not match its published checksum`);
  return path;
}

async function get(url: string, { signal }: Job): Promise<Response> {
  const response = await fetch(url, { signal }).catch((cause: Error) => {
    throw new Error(`cannot reach ${url}: ${messageOf(cause.cause ?? cause)}`, { cause });
  });
  if (response.ok) return response;
  await response.body?.cancel();
  throw new Error(`${url} answered ${response.status}`);
}

async function unpack(archive: string, { dir, env, signal }: Job): Promise<void> {
  await run("tar", ["-xzf", archive], { env, signal, cwd: dir });
}
