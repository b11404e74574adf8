// The two images: Sluice's own, and that of a project from `sluice init`.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/process.js";
import { run, sluice, type Tools } from "./tools.js";

export const PROJECT = join(ROOT, "test/e2e/project");

type Image = "kube-sluice" | "e2e-note";

/** The last build of `name`. Its tag follows its content, so no node runs an older copy. */
export async function imageOf({ registry }: Tools, name: Image) {
  const id = await run("docker", ["image", "inspect", "--format={{.Id}}", `${name}:e2e`]);
  return { repository: `${registry}/${name}`, tag: `e2e-${id.trim().slice(-12)}` };
}

export async function build(tools: Tools): Promise<void> {
  async function publish(name: Image, args: string[], suffixes = [""]) {
    await run("docker", ["build", `--tag=${name}:e2e`, ...args]);
    const { repository, tag } = await imageOf(tools, name);
    for (const suffix of suffixes) {
      await run("docker", ["tag", `${name}:e2e`, `${repository}:${tag}${suffix}`]);
      await run("docker", ["push", "--quiet", `${repository}:${tag}${suffix}`]);
    }
  }
  // The second tag is for the upgrade.
  await publish("kube-sluice", ["--file=infra/Dockerfile", "."], ["", "-next"]);
  const project = join(tools.dir, "project");
  await sluice("init", project);
  cpSync(PROJECT, project, { recursive: true });
  await publish("e2e-note", [project]);
}
