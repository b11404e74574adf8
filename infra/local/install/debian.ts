// nats-server, etcd and Prometheus from Debian 13 and 14, whose builds also run on Debian 12. apt works on lists of its own
// and checks the archive's signature, so this needs no root and changes nothing on the system.
import { mkdir, readdir, rename, writeFile } from "node:fs/promises";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { natsVersion, type Route, run } from "./programs.js";

export const debian: Route = {
  name: "Debian",
  offers: ["nats-server", "etcd", "prometheus", "promtool"],
  async fetch(programs, { dir, env, signal }) {
    const options = { env, signal, cwd: dir };
    // Without release information apt lists its sources even if it has never been updated.
    const format = ["--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"];
    const sources = await run("apt-get", ["indextargets", ...format], options);
    const mirror = /^(\S+) (bookworm|trixie|forky|sid|(old|un)?stable|testing)$/m.exec(sources)?.[1];
    if (!mirror) throw new Error("apt has no source for Debian 12 or later");

    const suiteOf = (name: string): string =>
      name !== "nats-server" || natsVersion(env) === "2.10" ? "trixie" : "forky";
    const suites = [...new Set(programs.map(suiteOf))];
    await writeFile(
      join(dir, "sources.list"),
      suites.map((suite) => `deb ${mirror} ${suite} main\n`),
    );
    await mkdir(join(dir, "lists", "partial"), { recursive: true });
    const own = [
      `Dir::Etc::sourcelist=${join(dir, "sources.list")}`,
      "Dir::Etc::sourceparts=-",
      `Dir::State::lists=${join(dir, "lists")}`,
      `Dir::Cache=${dir}`,
      "Acquire::Languages=none",
    ].flatMap((setting) => ["-o", setting]);
    const packages = programs.map((name) => `${name === "etcd" ? "etcd-server" : name}/${suiteOf(name)}`);
    await run("apt-get", [...own, "update", "--error-on=any"], options);
    await run("apt-get", [...own, "download", ...packages], options);
    for (const file of await readdir(dir)) {
      if (file.endsWith(".deb")) await run("dpkg-deb", ["--extract", file, "root"], options);
    }

    const bin = join(dir, "root", "usr", "bin");
    await mkdir(bin, { recursive: true });
    const nats = join(bin, "..", "sbin", "nats-server");
    if (existsSync(nats)) await rename(nats, join(bin, "nats-server"));
    return bin;
  },
};
