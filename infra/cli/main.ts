#!/usr/bin/env node
// The `sluice` command: runs the program, and turns an error into one line and an exit code.
import { setFlagsFromString } from "node:v8";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { actAsProcessOne } from "./process-one.js";

if (process.pid === 1) actAsProcessOne();

// Node 20 optimizes any function that is at all warm, which took a quarter of the CPU of a busy new worker.
// Later versions have a cheap tier in between, and no such flag.
if (process.versions.node.startsWith("20.")) setFlagsFromString("--interrupt-budget=1500000");

const [{ CommanderError }, { complain, program }] = await Promise.all([
  import("commander"),
  import("./program.js"),
]);
try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) complain(messageOf(error));
  process.exitCode =
    error instanceof CommanderError ? error.exitCode && 2 : error instanceof UsageError ? 2 : 1;
}
// A function may have left a timer or a socket open.
process.stdout.write("", () => process.exit());
