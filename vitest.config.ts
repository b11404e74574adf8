import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { SlowFirst } from "./test/support/sequencer.js";

/** These run other programs, read large files or pass much virtual time, so `npm run test:fast` leaves them out. */
const HEAVY = [
  "test/unit/{capture,dev-input,external,install,load,released,replay-command,seal,types}.test.ts",
  "test/timing/{bulkheads,crashes,filters,grants,on-call,rate-limit,room}.test.ts",
];

// The servers are Go programs, and trade memory for CPU.
process.env.GOGC ??= "400";

export default defineConfig({
  resolve: {
    alias: {
      "kube-sluice/testing": fileURLToPath(new URL("shared/testing/index.ts", import.meta.url)),
      "kube-sluice": fileURLToPath(new URL("shared/index.ts", import.meta.url)),
    },
  },
  test: {
    // Most tests spend half their time waiting, so three of them fit two cores.
    maxWorkers: 3,
    // Files share a process, to load the dependencies once. file-setup.ts resets the rest.
    isolate: false,
    sequence: { sequencer: SlowFirst },
    setupFiles: ["test/support/file-setup.ts"],
    // Time-outs only end a test that hangs. They are far above what a busy machine needs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    projects: [
      { extends: true, test: { name: "unit", include: ["test/unit/**/*.test.ts"], exclude: HEAVY } },
      { extends: true, test: { name: "heavy", include: HEAVY } },
      { extends: true, test: { name: "timing", include: ["test/timing/**/*.test.ts"], exclude: HEAVY } },
      {
        extends: true,
        test: {
          name: "slow",
          include: ["test/{slow,faults}/**/*.test.ts"],
          globalSetup: ["test/support/global-setup.ts"],
        },
      },
      {
        extends: true,
        test: {
          name: "cluster",
          include: ["test/{cluster,contract}/**/*.test.ts"],
          globalSetup: ["test/support/global-setup.ts"],
        },
      },
    ],
  },
});
