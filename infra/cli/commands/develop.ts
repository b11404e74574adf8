// The commands for writing a function, and for taking a bug home.
import { Option } from "commander";
import { UsageError } from "../../../shared/api/errors.js";
import type { DevOptions } from "../dev.js";
import type { DiffFlags } from "../diff/index.js";
import type { ReplayFlags } from "../replay/index.js";
import type { RecordFlags } from "../record.js";
import {
  kubeSettings,
  logSettings,
  metricsSettings,
  natsSettings,
  parseFlag,
  scopeSettings,
  teamSettings,
  webhookUrlSettings,
  wholeNumber,
} from "../settings.js";
import type { TypesFlags } from "../types.js";
import type { AddCommand } from "./group.js";

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function developCommands(command: AddCommand): void {
  command(
    "init [dir]",
    "start a project with one function, its test, a Dockerfile, and a copy of this Sluice in vendor/",
    "sluice init greeter",
    [],
  ).action(async (dir?: string) => (await import("../init.js")).init(dir));

  command(
    "dev <files...>",
    "run functions on a local cluster, and reload them on save",
    "sluice dev website.ts --apply sample.yaml",
    [scopeSettings, webhookUrlSettings, metricsSettings, logSettings],
  )
    .option(
      "--apply <path>",
      "apply the objects in a file, a folder, or - for stdin; may be repeated",
      repeated,
    )
    // No variable: a KUBECONFIG left over in the shell must not point unfinished code at a real cluster.
    .option(
      "--kubeconfig <file>",
      "use this file's current context in place of a local cluster, and install the CRDs there",
    )
    .option("--inspect", "let a debugger attach to the worker, on 127.0.0.1:9229")
    .option(
      "--inspect-wait",
      "as --inspect, but run nothing until a debugger has attached, also after a save",
    )
    .option("--inspect-port <port>", "as --inspect, on this port; 0 picks a free one", (value) =>
      parseFlag("--inspect-port", value, wholeNumber(0, 65535)),
    )
    .action(async (files: string[], options: DevOptions) => (await import("../dev.js")).dev(files, options));

  command(
    "types [paths...]",
    "write typed kinds for the CRDs in files, folders or - for stdin, or in a cluster",
    "sluice types --cluster --group cert-manager.io --out kinds.ts",
    [kubeSettings],
  )
    .option("--cluster", "read the cluster's CRDs in place of files; needs the right to list them")
    .option("--kind <kinds>", "only these kinds, such as Certificate,issuers; may be repeated", repeated)
    .option("--group <groups>", "only these API groups, and the kinds of --kind; may be repeated", repeated)
    .option("--out <file>", "write or overwrite this file, in place of standard output")
    .action(async (paths: string[], flags: TypesFlags) => (await import("../types.js")).types(paths, flags));

  command(
    "record",
    "write a snapshot and every event to a capture, for replay",
    "sluice record --since 30m -n shop --out bug.jsonl.gz",
    [teamSettings, kubeSettings, natsSettings],
  )
    .requiredOption("--out <file>", "the capture to create; gzipped if its name ends in .gz")
    .option("--for <duration>", "stop after this long, and not only at Ctrl-C")
    .option("--since <duration>", "begin this long ago; without --for, stop at the present")
    .option(
      "-n, --namespace <names>",
      "only these namespaces, and cluster-scoped objects; may be repeated",
      repeated,
    )
    .option(
      "--kind <kinds>",
      "only these kinds, such as ConfigMap,Deployment.apps; may be repeated",
      repeated,
    )
    .option(
      "--redact <path>",
      "hide a field's values, such as spec.password or data.*; may be repeated",
      repeated,
    )
    .action(async (flags: RecordFlags) => (await import("../record.js")).record(flags));

  command(
    "replay <capture> <files...>",
    "run functions on a capture (- for stdin), with no cluster, and show what they do",
    "sluice replay bug.jsonl website.ts --only website/hello",
    [],
  )
    .option("--sealed", "fail a run that opens a socket or starts a program")
    .option("--only <object>", "run one object's keys: [KIND/][NAMESPACE/]NAME")
    .option("--until <event>", "stop after the event of this number; 0 is the snapshot", (value) => {
      if (/^\d{1,15}$/.test(value)) return Number(value);
      throw new UsageError(`bad --until: ${JSON.stringify(value)} is not the number of an event`);
    })
    .addOption(
      new Option(
        "--can <answer>",
        "what ctx.can answers; without it, ctx.can throws unless the capture has the answer",
      ).choices(["yes", "no"]),
    )
    .addOption(
      new Option("--against <file>", "show how the writes differ from this other version's; may be repeated")
        .argParser(repeated)
        .conflicts(["save", "expect"]),
    )
    .addOption(
      new Option("--save <file>", "save the writes and outcomes as an expectation").conflicts("expect"),
    )
    .option("--expect <file>", "exit 1 unless the writes and outcomes are the saved ones")
    .option("--html <file>", "write the timeline as one self-contained web page, in place of printing it")
    .option("--json", "print JSON Lines")
    .action(async (capture: string, files: string[], flags: ReplayFlags) =>
      (await import("../replay/index.js")).replay(capture, files, flags),
    );

  command(
    "diff <files...>",
    "show what functions would change in the cluster, and change nothing",
    "sluice diff website.ts -n shop",
    [kubeSettings],
  )
    .option(
      "-n, --namespace <names>",
      "only primaries in these namespaces, and cluster-scoped ones; may be repeated; WATCH_NAMESPACE is not read",
      repeated,
    )
    .option("--only <object>", "run one object's keys: [KIND/][NAMESPACE/]NAME")
    .option("--json", "print JSON Lines")
    .action(async (files: string[], flags: DiffFlags) =>
      (await import("../diff/index.js")).diff(files, flags),
    );
}
