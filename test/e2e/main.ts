// npm run e2e -- --context NAME --registry REGISTRY: the chart and two teams, on real Pods. See CONTRIBUTING.md.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import { saveEvidence } from "./evidence.js";
import { killForwarder, killNats, replaceRoot } from "./faults.js";
import { addTeams, deploy, rollOut, undo } from "./functions.js";
import { build } from "./images.js";
import { isolation, viewer } from "./isolation.js";
import { clean, deleteTeam, findInstall, install, reinstall, uninstall, upgrade } from "./platform.js";
import { run, type Tools, toolsFor } from "./tools.js";

/** In order. A step may resolve to a line of figures. */
const STEPS: Record<string, (tools: Tools) => Promise<string | void>> = {
  build,
  install,
  teams: addTeams,
  deploy,
  isolation,
  viewer,
  rollout: rollOut,
  undo,
  "kill-nats": killNats,
  "kill-forwarder": killForwarder,
  upgrade,
  "replace-root": replaceRoot,
  uninstall,
  reinstall,
  "delete-team": deleteTeam,
  clean,
};

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

function stepsIn(list: string): string[] {
  const names = list.split(",");
  const unknown = names.find((name) => !Object.hasOwn(STEPS, name));
  return unknown === undefined
    ? names
    : refuse(`"${unknown}" is not one of ${Object.keys(STEPS).join(", ")}`);
}

const { context, registry, values, steps, skip } = new Command("npm run e2e --")
  .requiredOption("--context <name>", "the kubeconfig's current context, whose cluster this changes")
  .requiredOption("--registry <registry>", "where docker may push, and the cluster pull")
  .option("--values <file>", "further values for the chart, such as a storage class")
  .option("--steps <names>", "run only these, in the order given", stepsIn, Object.keys(STEPS))
  .option("--skip <names>", "such as build,clean", stepsIn, [])
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const dir = mkdtempSync(join(tmpdir(), "sluice-e2e-"));
let hasFailed = false;
process.on("exit", () => hasFailed || rmSync(dir, { recursive: true }));
const tools = await toolsFor({
  context,
  registry,
  dir,
  values: values ? [`--values=${resolve(values)}`] : [],
});

const current = (await run(tools.programs.kubectl, ["config", "current-context"]).catch(() => "")).trim();
if (current !== context) refuse(`the current context is ${current || "not set"}, and not ${context}`);
const { found, isOurs } = await findInstall(tools).catch((error) => refuse(error.message));
if (found.length > 0 && !isOurs)
  refuse(`this needs a cluster with no Sluice, and ${context} has ${found.join(", ")}`);

for (const name of steps.filter((step: string) => !skip.includes(step))) {
  const started = performance.now();
  const report = (text: string) =>
    console.log(
      `${name.padEnd(15)}${((performance.now() - started) / 1000).toFixed(0).padStart(4)} s  ${text}`,
    );
  try {
    report((await STEPS[name]!(tools)) ?? "ok");
  } catch (error) {
    hasFailed = true;
    report(`FAILED: ${(error as Error).stack}`);
    await saveEvidence(tools).catch((error) => console.error(error.message));
    console.log(`The Pods' logs are in ${dir}. The cluster is left as it is: --steps clean empties it.`);
    process.exit(1);
  }
}
console.log(`PASSED in ${Math.round(process.uptime())} s`);
