// The workload's function, as real workers load it.
import { setTimeout as sleep } from "node:timers/promises";
import { defineFunction } from "kube-sluice";
import { shop } from "../workload/function.js";
import { noteRun } from "./runs.mjs";

export default defineFunction(
  shop({
    revision: "1",
    random: Math.random,
    sleep: (millis, signal) => sleep(millis, undefined, { signal }),
    begin: noteRun,
  }) as any,
);
