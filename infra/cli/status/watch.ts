// `sluice status --watch`. An outage shows in the table, and does not end the command.
import { systemClock as clock } from "../../../shared/adapters/clock.js";
import { connectionOptions, connectNats } from "../../../shared/adapters/nats/connect.js";
import { messageOf } from "../../../shared/api/errors.js";
import { KeyCensus } from "../../../shared/inspect/census.js";
import { readStatus } from "../../../shared/inspect/status.js";
import { aborted } from "../../../shared/util/signals.js";
import { safeJson } from "../../../shared/util/terminal.js";
import type { FindNats } from "../find-nats.js";
import { accountsOf, type StatusFlags } from "../per-team.js";
import { natsOf } from "../settings.js";
import { onTermination } from "../signals.js";
import { LIVE, statusTable, type TeamStatus } from "./table.js";

const EVERY_MS = 1000;
const CLEAR_SCREEN = "\x1b[H\x1b[2J";

export async function watchStatus(flags: StatusFlags): Promise<void> {
  connectionOptions(natsOf(flags));
  const left = new AbortController();
  // A reader such as `head` may leave.
  process.stdout.on("error", () => left.abort());
  const signal = AbortSignal.any([onTermination().first, left.signal]);
  const accounts = await accountsOf(flags);
  const teams = accounts.map(({ name }): TeamStatus => ({ name, error: "it has not answered yet" }));
  const firstReads = accounts.map(
    ({ name, find }, index) =>
      new Promise<void>((resolve) => {
        void follow(name, find, signal, (status) => {
          teams[index] = status;
          resolve();
        });
      }),
  );
  await Promise.race([Promise.all(firstReads), clock.sleep(3 * EVERY_MS), aborted(signal)]);
  for (; !signal.aborted; await clock.sleep(EVERY_MS, signal)) process.stdout.write(frame(teams, flags));
}

/** Each team is read at its own pace, so a slow one holds up no other. */
async function follow(
  name: string | null,
  find: FindNats,
  signal: AbortSignal,
  show: (status: TeamStatus) => void,
): Promise<void> {
  for (; !signal.aborted; await clock.sleep(EVERY_MS, signal)) {
    try {
      const bus = await connectNats(await find(), "sluice status");
      try {
        for (const census = new KeyCensus(bus); !signal.aborted; await clock.sleep(EVERY_MS, signal))
          show({ name, ...(await readStatus(bus, census)) });
      } finally {
        void bus.close();
      }
    } catch (error) {
      show({ name, error: messageOf(error) });
    }
  }
}

function frame(teams: TeamStatus[], { json }: StatusFlags): string {
  const at = new Date(clock.now()).toISOString();
  if (json) return `${safeJson({ v: 1, at, teams })}\n`;
  const text = `${at.replace(/\.\d+/, "")}\n${statusTable(teams, LIVE)}`;
  const { isTTY, rows, columns } = process.stdout;
  if (!isTTY) return `${text}\n`;
  // What does not fit would push the table off the screen.
  const lines = text.split("\n").slice(0, rows ? rows - 1 : undefined);
  return `${CLEAR_SCREEN}${lines.map((line) => line.slice(0, columns || undefined)).join("\n")}\n`;
}
