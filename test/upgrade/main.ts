// npm run upgrade -- [--seed S]
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { buildRelease, RELEASED_COMMIT } from "../released/release.js";
import { API_SERVER_ARGS, History } from "../soak/history.js";
import { fileCleanups, tempDir } from "../support/cleanup.js";
import { ROOT } from "../support/process.js";
import { privateControlPlane, startNats } from "../support/servers.js";
import { Fleet, type Version } from "./fleet.js";
import { upgrade } from "./upgrade.js";

const { seed } = new Command("npm run upgrade --")
  .option("--seed <text>", "repeats an earlier run's changes", String(randomInt(1e6)))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const release = await buildRelease().catch((error) => {
  console.error(error.message);
  process.exit(2);
});

/** What a version's workers did, which shows that the checks had something to check. */
function workOf(fleet: Fleet, version: Version): string {
  const runs = fleet.runs(version);
  const count = (matches: (run: any) => boolean) => runs.filter(matches).length;
  return [
    `${runs.length} runs`,
    `${count(({ why }) => why === "timer")} by a timer`,
    `${count(({ why }) => why.startsWith("ConfigMap sources/"))} by a watched object`,
    `${count(({ why }) => /^(revision|resync)/.test(why))} by a resync`,
    `${count(({ msg }) => msg === "finalized")} finalized`,
    `${count(({ msg }) => msg.startsWith("failed"))} failed`,
  ].join(", ");
}

const dir = mkdtempSync(join(tmpdir(), "sluice-upgrade-"));
console.log(`From ${RELEASED_COMMIT.slice(0, 7)} to this checkout and back, with seed ${seed}.`);
console.log(`The history is in ${dir}, and stays there on a violation.`);
try {
  const [plane, nats] = await Promise.all([
    privateControlPlane({ apiServerArgs: API_SERVER_ARGS }),
    startNats(),
  ]);
  const history = new History(dir, plane.etcd.url);
  const fleet = new Fleet(
    { release, checkout: join(ROOT, "dist/infra/cli/main.js") },
    {
      KUBECONFIG: plane.kubeconfig,
      NATS_URL: nats.url,
      SLUICE_CACHE_DIR: tempDir(),
      SOAK_RUNS: history.runsFile,
    },
  );
  const { violations, changes } = await upgrade(
    { admin: plane.admin, fleet, history },
    seed,
    console.log,
  ).finally(() => {
    history.save();
    fleet.saveLogs(dir);
  });
  for (const version of ["release", "checkout"] as const)
    console.log(`${version}: ${workOf(fleet, version)}`);
  for (const violation of violations.slice(0, 20)) console.log(`VIOLATION: ${violation}`);
  const verdict = violations.length > 0 ? `FAILED, violations: ${violations.length}` : "PASSED, no violation";
  console.log(`${verdict}; ${changes} changes in ${Math.round(process.uptime())} s`);
  process.exitCode = violations.length > 0 ? 1 : 0;
} finally {
  for (const undo of fileCleanups.reverse()) await undo();
}
if (process.exitCode === 0) rmSync(dir, { recursive: true });
