// Simulates the worlds that the main thread sends, one at a time. Each world runs whole in one thread.
import { register } from "node:module";
import { parentPort, workerData } from "node:worker_threads";

const { mutant, wholeTrace } = workerData;
if (mutant) register("./mutate.js", { parentURL: import.meta.url, data: mutant });
const { simulate } = await import("./simulate.js");

parentPort!.on("message", async ({ seed, faults }) =>
  parentPort!.postMessage(await simulate(seed, faults, wholeTrace)),
);
