// Builds the Go controller into Sluice's cache. Go and client-go are Debian 13's packages, unpacked there without
// root, so the build needs no module proxy and changes nothing on the system.
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { run } from "../../../infra/local/install/programs.js";
import { cacheDir } from "../../../shared/util/cache-dir.js";
import { scratchDir } from "../../../shared/util/scratch.js";

const SOURCE = fileURLToPath(new URL("go", import.meta.url));
const SUITE = "trixie";
const GO = "1.24";
const PACKAGES = [`golang-${GO}-go`, "golang-k8s-client-go-dev"];

/** Unpacks the packages, and the Go libraries that they depend on, into `dir`/root. */
async function unpackPackages(dir: string): Promise<void> {
  const options = { env: process.env, cwd: dir };
  const format = ["--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"];
  const sources = await run("apt-get", ["indextargets", ...format], options);
  const mirror = /^(\S+) (bookworm|trixie|forky|sid|(old|un)?stable|testing)$/m.exec(sources)?.[1];
  if (!mirror) throw new Error("apt has no source for Debian 12 or later");

  await writeFile(join(dir, "sources.list"), `deb ${mirror} ${SUITE} main\n`);
  // With an empty status, apt takes nothing for installed, and so fetches every dependency.
  await writeFile(join(dir, "status"), "");
  for (const folder of ["lists", "debs"]) await mkdir(join(dir, folder, "partial"), { recursive: true });
  const own = [
    `Dir::Etc::sourcelist=${join(dir, "sources.list")}`,
    "Dir::Etc::sourceparts=-",
    `Dir::State::lists=${join(dir, "lists")}`,
    `Dir::State::status=${join(dir, "status")}`,
    `Dir::Cache=${dir}`,
    `Dir::Cache::archives=${join(dir, "debs")}`,
    "Acquire::Languages=none",
  ].flatMap((setting) => ["-o", setting]);
  await run("apt-get", [...own, "update", "--error-on=any"], options);
  const download = ["install", "--download-only", "--yes", "--no-install-recommends"];
  await run("apt-get", [...own, ...download, ...PACKAGES], options);
  for (const file of await readdir(join(dir, "debs"))) {
    if (file.startsWith("golang-")) await run("dpkg-deb", ["--extract", join("debs", file), "root"], options);
  }
}

/** Resolves to the path of the program. Only its first build, and one after an edit, takes time. */
export async function buildGoController(): Promise<string> {
  const home = join(cacheDir(process.env), `go-${SUITE}`);
  const texts = await Promise.all((await readdir(SOURCE)).sort().map((file) => readFile(join(SOURCE, file))));
  const program = join(home, `controller-${hash("sha256", Buffer.concat(texts)).slice(0, 12)}`);
  if (existsSync(program)) return program;

  console.error(`Building the Go controller in ${home} ...`);
  await mkdir(home, { recursive: true });
  // Each result gets its final name last, so an interrupted build is never taken for a whole one.
  const draft = await scratchDir(join(home, ".draft-"));
  try {
    const root = join(home, "root");
    if (!existsSync(root)) {
      await unpackPackages(draft.path);
      await rename(join(draft.path, "root"), root);
    }
    const GOROOT = join(root, "usr/lib", `go-${GO}`);
    const env = {
      GOROOT,
      GOPATH: join(root, "usr/share/gocode"),
      GOCACHE: join(home, "build"),
      GO111MODULE: "off",
      GOTOOLCHAIN: "local",
      CGO_ENABLED: "0",
    };
    const built = join(draft.path, "controller");
    await run(join(GOROOT, "bin/go"), ["build", "-buildvcs=false", "-o", built, "."], { env, cwd: SOURCE });
    await rename(built, program);
  } finally {
    await draft.remove();
  }
  return program;
}
