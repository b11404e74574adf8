// Runs the main job on the lowest versions that docs/platform.md states, and on the newest Node.js.
// Arguments name other test files to run.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { condaCreate } from "../../infra/local/install/conda.js";
import { PROGRAMS, run } from "../../infra/local/install/programs.js";
import { scratchDir } from "../../shared/util/scratch.js";

const MAIN_JOB = ["test/cluster/website.test.ts", "test/contract/bus.test.ts"];
const { engines } = JSON.parse(readFileSync("package.json", "utf8"));

const SETUPS = [
  {
    node: `nodejs=${engines.node.replace(">=", "")}`,
    servers: { TEST_NATS_VERSION: PROGRAMS["nats-server"], TEST_KUBERNETES_VERSION: "1.25" },
  },
  { node: "nodejs", servers: {} },
];

const files = process.argv.length > 2 ? process.argv.slice(2) : MAIN_JOB;
const results: string[] = [];
for (const { node, servers } of SETUPS) {
  const scratch = await scratchDir(join(tmpdir(), "sluice-node-"));
  try {
    console.log(`Getting ${node} from conda-forge ...`);
    const bin = await condaCreate([node], { dir: scratch.path, env: process.env });
    const env = { ...process.env, ...servers, PATH: bin + delimiter + process.env.PATH };
    const version = (await run("node", ["--version"], { env })).trim();
    const vitest = ["node_modules/vitest/vitest.mjs", "run", ...files];
    const passed = spawnSync("node", vitest, { env, stdio: "inherit" }).status === 0;
    const chosen = Object.entries(servers).map((entry) => entry.join("="));
    results.push(
      `${passed ? "passed" : "FAILED"}: Node.js ${version}, ${chosen.join(" ") || "the default servers"}`,
    );
    if (!passed) process.exitCode = 1;
  } finally {
    await scratch.remove();
  }
}
console.log(results.join("\n"));
