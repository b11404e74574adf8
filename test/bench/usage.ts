// What a process has used, from Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/wait.js";

const TICKS_PER_SECOND = 100;

/** User and system time, of all its threads. */
export function cpuSeconds(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

export function rssMiB(pid: number, when: "now" | "peak"): number {
  const pattern = when === "now" ? /^VmRSS:\s*(\d+)/m : /^VmHWM:\s*(\d+)/m;
  return Number(pattern.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

/** Proportional set size: as RSS, but a page that several processes share is divided among them. */
export function pssMiB(pid: number): number {
  return Number(/^Pss:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))![1]) / 1024;
}

export const descriptors = (pid: number) => readdirSync(`/proc/${pid}/fd`).length;

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** Resolves once the processes together have used less than `cores` for half a second. */
export async function quiet(pids: number[], cores = 0.1): Promise<void> {
  await eventually(async () => {
    const before = sum(pids.map(cpuSeconds));
    await sleep(500);
    const used = sum(pids.map(cpuSeconds)) - before;
    if (used >= cores / 2)
      throw new Error(`the processes never came to rest: ${used.toFixed(2)} s of CPU in 0.5 s`);
  }, 600_000);
}
