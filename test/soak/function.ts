// The workload's function, as real workers load it.
import { setTimeout as sleep } from "node:timers/promises";
import { defineFunction } from "kube-sluice";
import { shop } from "../workload/function.js";
import { noteRun } from "./runs.mjs";

// The fault "block a worker": synchronous code for longer than a lease, whatever runs are under way.
process.on("SIGUSR2", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000));

export default defineFunction(
  shop({
    revision: "1",
    // The interval never comes, and so cannot be what repairs the cluster.
    pacing: { every: 10 * 3_600_000, runsPerSecond: 100 },
    random: Math.random,
    sleep: (millis, signal) => sleep(millis, undefined, { signal }),
    begin: noteRun,
    harm: async ({ spec }) => (spec.harm === "exit" ? process.exit(1) : process.kill(process.pid, "SIGKILL")),
  }) as any,
);
