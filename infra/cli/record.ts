// `sluice record`: a snapshot and then every event of one NATS account, as a capture.
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { UsageError } from "../../shared/api/errors.js";
import { namesKind } from "../../shared/api/kind-names.js";
import { kindId } from "../../shared/api/objects.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import { parseNamespaces } from "../../shared/protocol/scope.js";
import { readGrants } from "../../shared/records/control.js";
import { oneLine } from "../../shared/util/terminal.js";
import { Journal } from "../record/journal.js";
import { Output } from "../record/output.js";
import { runRecording } from "../record/recording.js";
import { Redactor } from "../record/redact.js";
import { Selection } from "../record/selection.js";
import { natsFinder } from "./find-nats.js";
import { duration, type KubeFlags, type NatsFlags, parseFlag, type TeamFlags } from "./settings.js";
import { onTermination } from "./signals.js";

export interface RecordFlags extends KubeFlags, NatsFlags, TeamFlags {
  out: string;
  for?: string;
  since?: string;
  namespace?: string[];
  kind?: string[];
  redact?: string[];
}

/** On a terminal, each line takes the place of the progress line. */
function say(text: string, isProgress = false): void {
  const { isTTY } = process.stderr;
  process.stderr.write(`${isTTY ? "\r\x1b[K" : ""}${oneLine(text)}${isTTY && isProgress ? "" : "\n"}`);
}

function tally({ counts, bytes }: Output): string {
  const events = counts.upsert + counts.delete;
  return `objects: ${counts.snapshot}, events: ${events}, gaps: ${counts.gap}, runs: ${counts.run}, size: ${Math.ceil(bytes / 1024)} KiB`;
}

/** Fails at once for a wrong address, account or kind, where a recording would wait for them. */
function check(nats: NatsSettings, kinds: string[] = []): Promise<void> {
  return withNatsOnce(nats, "sluice record", async (bus) => {
    if (!(await bus.history.extentOf("EVENTS")))
      throw new Error(`no forwarder or worker has used this account on NATS at ${bus.address}`);
    const known = (await readGrants(bus)).flatMap(({ grants }) => grants.map(({ kind }) => kind));
    const unknown = kinds.find((name) => !known.some((kind) => namesKind(name, kind)));
    if (unknown === undefined || known.length === 0) return;
    const choices = [...new Set(known.map(kindId))].sort().join(", ");
    throw new UsageError(`bad --kind: no function asks for ${JSON.stringify(unknown)}; there are ${choices}`);
  });
}

export async function record(flags: RecordFlags): Promise<void> {
  if (flags.out === "-")
    throw new UsageError("bad --out: name a file; a capture does not go to standard output");
  const findNats = natsFinder(flags, "viewer");
  const forMs = parseFlag("--for", flags.for, duration("1s", "24d"));
  const sinceMs = parseFlag("--since", flags.since, duration("1s", "365d"));
  const selection = new Selection(
    parseFlag("--namespace", flags.namespace?.join(), parseNamespaces),
    flags.kind?.flatMap((list) => list.split(",")).map((name) => name.trim()),
  );
  const redactor = new Redactor(flags.redact ?? []);
  await check(await findNats(), selection.kinds);

  // A reader such as `head` may leave early.
  process.stderr.on("error", () => {});
  const termination = onTermination();
  const output = new Output(flags.out);
  const journal = new Journal(output, selection, redactor, (message) => say(`warning: ${message}`));
  const onLive = (): void => {
    say(`recording to ${output.path} ${forMs ? `for ${flags.for}` : "until Ctrl-C"}; ${tally(output)}`);
    setInterval(() => say(tally(output), true), process.stderr.isTTY ? 500 : 10_000);
  };
  await runRecording({ findNats, output, journal, forMs, sinceMs, termination, onLive });
  for (const path of redactor.unused) say(`warning: --redact ${path} matched nothing`);
  say(`wrote ${output.path}; ${tally(output)}`);
}
