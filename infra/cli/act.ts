// `sluice pause`, `resume` and `retry`: from flags to a request, and from its answer to words.
import { userInfo } from "node:os";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { UsageError } from "../../shared/api/errors.js";
import { isDnsLabel } from "../../shared/api/names.js";
import { perform } from "../../shared/inspect/commands/perform.js";
import type { Bus } from "../../shared/ports/bus.js";
import {
  Answer,
  checkedRequest,
  type Request,
  type Result,
  type Verb,
} from "../../shared/protocol/commands.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { parseAs } from "../../shared/util/json.js";
import { counted, plain, safeJson } from "../../shared/util/terminal.js";
import { natsFinder } from "./find-nats.js";
import type { KubeFlags, NatsFlags, TeamFlags } from "./settings.js";

export interface ActFlags extends KubeFlags, NatsFlags, TeamFlags {
  namespace?: string;
  failing?: boolean;
  force?: boolean;
  json?: boolean;
}

const ANSWER_MS = 25_000;

/** `target` is NAME, or NAMESPACE/NAME as `sluice status` prints it. */
export async function sendCommand(verb: Verb, fn: string, flags: ActFlags, target?: string): Promise<void> {
  if (!isDnsLabel(fn)) throw new UsageError(`${JSON.stringify(fn)} is not a function's name`);
  const [name, namespace = flags.namespace, ...extra] = target?.split("/").reverse() ?? [];
  if (extra.length > 0 || namespace !== (flags.namespace ?? namespace))
    throw new UsageError("name one key as NAME with -n, or as NAMESPACE/NAME");
  const own = {
    pause: { force: flags.force },
    resume: {},
    retry: { name, failing: flags.failing, force: true },
  };
  const asked = checkedRequest(verb, { v: 1, namespace, ...own[verb] });
  const nats = await natsFinder(flags, "oncall")();
  const request = { ...asked, by: await whoAsks(flags) };
  const mayWrite = !flags.team || Boolean(flags.natsTokenFile);
  const result = await withNatsOnce(nats, `sluice ${verb}`, (bus) => ask(bus, verb, fn, request, mayWrite));

  if (flags.json)
    return void process.stdout.write(`${safeJson({ v: 1, command: verb, function: fn, ...result }, 2)}\n`);
  const lines = [
    inWords(verb, namespace ? `${fn} in ${namespace}` : fn, result),
    ...result.warnings.map((one) => `Warning: ${one}.`),
  ];
  process.stdout.write(lines.map((line) => `${plain(line)}\n`).join(""));
}

/** A login that may write needs no forwarder, so a function can be paused before its forwarder comes back. */
async function ask(bus: Bus, verb: Verb, fn: string, request: Request, mayWrite: boolean): Promise<Result> {
  const text = await bus.ask(subjects.command(verb, fn), JSON.stringify(request), ANSWER_MS);
  if (text === undefined && mayWrite) return perform(bus, verb, fn, request);
  if (text === undefined)
    throw new Error("no forwarder answers: none is running, or it is of an older Sluice");
  const answer = parseAs(Answer, text);
  if (!answer) throw new Error("the forwarder's answer is not of version 1, which this Sluice reads");
  if ("error" in answer) throw new (answer.invalid ? UsageError : Error)(plain(answer.error));
  return answer;
}

/** For the log: the user's name in the cluster with --team, and otherwise on this machine. */
async function whoAsks(flags: ActFlags): Promise<string | undefined> {
  try {
    if (!flags.team) return userInfo().username;
    const review = {
      apiVersion: "authentication.k8s.io/v1",
      kind: "SelfSubjectReview",
      metadata: { name: "" },
    };
    const { status } = await (await connectKube(flags)).create(review, { manager: "sluice" });
    return (status as { userInfo: { username: string } }).userInfo.username.slice(0, 253);
  } catch {
    // Kubernetes before 1.28 has no such review, and a container's user may have no name.
    return undefined;
  }
}

function inWords(verb: Verb, what: string, { keys, stillPaused, changed }: Result): string {
  const count = counted(keys, "key");
  const rest = stillPaused > 0 ? ` Still paused: ${counted(stillPaused, "key")}.` : "";
  if (verb === "retry") return `Queued ${count} of ${what}.${rest}`;
  if (verb === "resume")
    return (changed ? `Resumed ${what}, with ${count} to catch up.` : `${what} was not paused.`) + rest;
  return `${changed ? `Paused ${what}` : `${what} was paused already`}, which holds ${count}. Runs that are under way finish.`;
}
