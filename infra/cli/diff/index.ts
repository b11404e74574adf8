// `sluice diff`: from flags to a diff, and from the diff to lines and an exit code.
import { systemClock } from "../../../shared/adapters/clock.js";
import { connectForDryRuns } from "../../../shared/adapters/kube/dry-run.js";
import { messageOf, UsageError } from "../../../shared/api/errors.js";
import { diffCluster, verdictOf } from "../../../shared/diff/diff.js";
import type { KeyDiff } from "../../../shared/diff/run.js";
import { loadControllers } from "../../../shared/loader/load.js";
import { parseNamespaces } from "../../../shared/protocol/scope.js";
import { plain, safeJson } from "../../../shared/util/terminal.js";
import { onlyObject } from "../replay/only.js";
import { Output } from "../replay/output.js";
import { sealOfProcess } from "../seal.js";
import { type KubeFlags, parseFlag } from "../settings.js";
import { Progress } from "./progress.js";
import { keyLines, painted, type Summary, summaryLine } from "./text.js";

export interface DiffFlags extends KubeFlags {
  namespace?: string[];
  only?: string;
  json?: boolean;
}

/** As for `kubectl diff`. */
const EXIT = { same: 0, changes: 1, trouble: 2 };

export async function diff(files: string[], flags: DiffFlags): Promise<void> {
  // Before any function file is loaded, as it may print while it loads.
  const output = new Output(false);
  try {
    const diffs = await compute(files, flags);
    const summary: Summary = { keys: diffs.length, changed: 0, unknown: 0, trouble: 0, unchanged: 0 };
    for (const one of diffs) summary[verdictOf(one)]++;
    const { trouble, unchanged, keys } = summary;
    process.exitCode = trouble > 0 ? EXIT.trouble : unchanged < keys ? EXIT.changes : EXIT.same;
    await output.print(flags.json ? jsonLines(diffs, summary) : textLines(diffs, summary));
    await output.end();
  } catch (cause) {
    // Any other error would exit with 1, which here means changes.
    throw new UsageError(messageOf(cause), { cause });
  }
}

async function compute(files: string[], flags: DiffFlags): Promise<KeyDiff[]> {
  const namespaces = parseFlag("--namespace", flags.namespace?.join(","), parseNamespaces);
  const only = flags.only === undefined ? undefined : onlyObject(flags.only);
  const progress = new Progress(process.stderr);
  const warn = (message: string): void => {
    progress.show("");
    process.stderr.write(`sluice: warning: ${plain(message, 2000)}\n`);
  };
  const seal = sealOfProcess({ always: true, warn, crashCode: EXIT.trouble });
  const functions = (await seal.load(() => loadControllers(files))).map(({ fn }) => fn);
  const client = await connectForDryRuns(flags);
  client.onWarning(warn);
  try {
    progress.show("Listing objects");
    const onProgress = (done: number, all: number): void => progress.show(`Ran ${done} of ${all} keys`);
    const diffs = await diffCluster(client, functions, {
      namespaces,
      only,
      warn,
      onProgress,
      clock: systemClock,
    });
    if (only && diffs.length === 0)
      throw new UsageError(`--only ${flags.only} names no object that is reconciled`);
    return diffs;
  } finally {
    progress.show("");
    await client.close();
  }
}

function jsonLines(diffs: KeyDiff[], summary: Summary): string[] {
  const keys = diffs.map((one) => ({ type: "key", verdict: verdictOf(one), ...one }));
  return [...keys, { type: "summary", ...summary }].map((line) => safeJson({ v: 1, ...line }));
}

function textLines(diffs: KeyDiff[], summary: Summary): string[] {
  const lines = [...diffs.flatMap(keyLines), summaryLine(summary)];
  return process.stdout.isTTY && process.stdout.hasColors() ? lines.map(painted) : lines;
}
