// Follows docs/tutorial.md as a reader would. Each block of the page is one step:
//   sh         is run, and must succeed unless it says "# exits 1". A block that needs Docker is skipped.
//   text       is what the last command printed. "..." stands for anything.
//   ts FILE    is appended to that file.
//   diff FILE  is applied to that file.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect } from "vitest";
import { findPrograms } from "../../infra/local/install/index.js";
import { spawnTied } from "../../infra/local/leftovers.js";
import { cleanup, eventually, showOnFailure, tempDir } from "../support/index.js";
import { blocksOf, patched, read, ROOT } from "./pages.js";

const START_MS = 300_000;

/** Starts a script in a process group of its own, as a terminal does. */
function start(script: string, cwd: string, env: NodeJS.ProcessEnv) {
  const child = spawnTied("bash", ["-e", "-o", "pipefail", "-c", script], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const shell = {
    output: "",
    hasEnded: false,
    exitCode: new Promise((resolve) => child.once("close", resolve)).finally(() => (shell.hasEnded = true)),
    async pressCtrlC() {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, "SIGINT");
      await shell.exitCode;
    },
  };
  for (const stream of [child.stdout!, child.stderr!])
    stream.setEncoding("utf8").on("data", (text) => (shell.output += text));
  cleanup(shell.pressCtrlC);
  return shell;
}

function expectPrinted(output: string, shown: string): void {
  const squeezed = (text: string) => text.replace(/\s+/g, " ").trim();
  for (const part of shown.split(/\n|\.\.\./)) expect(squeezed(output)).toContain(squeezed(part));
}

/** Resolves to the folder of the project that the tutorial has made. */
export async function followTutorial(inherited: NodeJS.ProcessEnv): Promise<string> {
  // This stands for the checkout, so that `../greeter` is a temporary folder, and nothing is built again.
  const sluice = `node ${JSON.stringify(join(ROOT, "dist/infra/cli/main.js"))}`;
  const home = tempDir({ "sluice/package.json": JSON.stringify({ scripts: { sluice } }), state: "" });
  const project = join(home, "greeter");
  const { kubectl } = await findPrograms(["kubectl"]);
  const isSetting = (name: string) => /^(NATS_|WATCH_|KUBE_CONTEXT$|SLUICE_(?!CACHE_DIR))/.test(name);
  const env = {
    ...Object.fromEntries(Object.entries(inherited).filter(([name]) => !isSetting(name))),
    PATH: [inherited.PATH, dirname(kubectl)].join(delimiter),
    KUBECONFIG: join(home, "no-cluster"),
    KUBECACHEDIR: join(home, "kube-cache"),
    STATE: join(home, "state"),
  };
  // Each block has a shell of its own, which takes over the folder and the variables of the one before.
  const resume = `. "$STATE"; trap '{ export -p; printf "cd %q\\n" "$PWD"; } > "$STATE"' EXIT`;

  let dev: ReturnType<typeof start> | undefined;
  let output = "";
  for (const { language, file, code } of blocksOf(read("docs/tutorial.md"))) {
    if (file && language === "diff") {
      writeFileSync(join(project, file), patched(readFileSync(join(project, file), "utf8"), code));
    } else if (file) {
      appendFileSync(join(project, file), `\n${code}`);
    } else if (language === "text") {
      expectPrinted(output, code);
    } else if (code.startsWith("npm run dev")) {
      const started = (dev = start(code, project, env));
      showOnFailure("npm run dev", () => started.output);
      await eventually(() => started.hasEnded || started.output.includes("In place of `status`"), START_MS);
      expect(started.hasEnded).toBe(false);
      output = started.output;
    } else if (language === "sh" && !code.startsWith("docker ")) {
      const script = code
        .replace("PRINTED_PATH", () => /--kubeconfig (.+?) get /.exec(dev!.output)![1]!)
        .replace("PRINTED_URL", () => /NATS_URL=(\S+)/.exec(dev!.output)![1]!);
      const shell = start(`${resume}\n${script}`, join(home, "sluice"), env);
      const exitCode = await shell.exitCode;
      output = shell.output;
      expect(exitCode, `${script}\n${output}`).toBe(code.includes("# exits 1") ? 1 : 0);
    }
  }
  await dev!.pressCtrlC();
  return project;
}
