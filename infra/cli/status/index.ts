// `sluice status`: what each function asked for, was granted, and has left to do.
import { readStatus } from "../../../shared/inspect/status.js";
import { reportOnTeams, type StatusFlags } from "../per-team.js";
import { statusTable } from "./table.js";
import { watchStatus } from "./watch.js";

export interface WatchFlags extends StatusFlags {
  watch?: boolean;
}

export function status(flags: WatchFlags): Promise<void> {
  return flags.watch ? watchStatus(flags) : reportOnTeams(flags, "sluice status", readStatus, statusTable);
}
