// `sluice status`: what each function asked for, was granted, and has left to do.
import { readStatus } from "../../../shared/inspect/status.js";
import { reportOnTeams, type StatusFlags } from "../per-team.js";
import { statusTable } from "./table.js";

export function status(flags: StatusFlags): Promise<void> {
  return reportOnTeams(flags, "sluice status", readStatus, statusTable);
}
