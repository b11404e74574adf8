// The teams file, read once or followed as it changes.
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { messageOf, UsageError } from "../../../shared/api/errors.js";
import type { LoopContext } from "../../../shared/loops/supervise.js";
import type { NatsSettings } from "../../../shared/ports/bus.js";
import type { ServiceAccount } from "../../../shared/protocol/identity.js";
import { oneLine } from "../../../shared/util/terminal.js";
import { parseTeams } from "./format.js";
import { accessOf, refuseSharedLogins } from "./login.js";

const MAX_KIB = 256;
const POLL_MS = 500;

export interface TeamConfig {
  name: string;
  /** The team is granted what any of these may list and watch. */
  members: ServiceAccount[];
  nats: NatsSettings;
  /** Its account is not the forwarder's to empty. */
  isTeamObject?: true;
}

export async function readTeamsText(path: string): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(path, { end: MAX_KIB * 1024 }));
    if (bytes.length > MAX_KIB * 1024) throw new Error(`it is larger than ${MAX_KIB} KiB`);
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    const reason = (cause as NodeJS.ErrnoException).code === "ENOENT" ? "no such file" : messageOf(cause);
    throw new UsageError(oneLine(`cannot read ${path}: ${reason}`), { cause });
  }
}

function teamsIn(path: string, text: string, defaults: NatsSettings): TeamConfig[] {
  const accesses = parseTeams(path, text).map((team) => accessOf(team, path, defaults));
  refuseSharedLogins(accesses);
  return accesses.map(({ team, nats }) => {
    const [namespace = "", name = ""] = team.serviceAccount.split("/");
    return { name: team.name, members: [{ namespace, name }], nats };
  });
}

/** A team with no URL gets all of `defaults` but the login. Throws UsageError. */
export async function readTeamsFile(path: string, defaults: NatsSettings): Promise<TeamConfig[]> {
  return teamsIn(path, await readTeamsText(path), defaults);
}

/**
 * Calls `onChange` with the first good reading, and with each later one that differs, until `signal` aborts.
 * It polls by path, which works however the file is replaced.
 */
export async function followTeamsFile(
  path: string,
  defaults: NatsSettings,
  { clock, log, signal }: LoopContext,
  onChange: (teams: TeamConfig[]) => void,
): Promise<void> {
  let previous: string | undefined;
  let accepted: string | undefined;
  let inForce: string | undefined;
  let lastError: string | undefined;
  for (; !signal.aborted; await clock.sleep(POLL_MS, signal)) {
    const reading = await readTeamsText(path).catch((error: UsageError) => error);
    // The first half of a file can be valid, and would drop teams. So only a file at rest counts.
    const atRest = String(reading) === previous;
    previous = String(reading);
    if (!atRest || reading === accepted || signal.aborted) continue;

    let teams: TeamConfig[];
    try {
      if (reading instanceof Error) throw reading;
      teams = teamsIn(path, reading, defaults);
      accepted = reading;
    } catch (error) {
      // Tried again at each poll, since a file that it names may be yet to come.
      accepted = undefined;
      if (messageOf(error) !== lastError) log.error(`${messageOf(error)}; the last good teams stay in force`);
      lastError = messageOf(error);
      continue;
    }
    if (lastError) log.info({ file: path }, "the teams file is good again");
    lastError = undefined;
    if (JSON.stringify(teams) !== inForce) onChange(teams);
    inForce = JSON.stringify(teams);
  }
}
