// The short form of `npm run soak`.
import { expect, it } from "vitest";
import { type FaultKind, FAULTS } from "../soak/faults.js";
import { soak } from "../soak/soak.js";
import { startStage } from "../soak/stage.js";
import { tempDir } from "../support/index.js";

const ROUNDS: FaultKind[][] = [
  [
    "freeze a worker",
    "block a worker",
    "kill the forwarder",
    "kill a worker",
    "black-hole NATS",
    "black-hole the API server",
  ],
  ["wipe NATS", "restart the API server", "freeze the forwarder", "restore from backup"],
  ["restore an older etcd", "restart NATS", "kill a NATS node", "fill the account", "break a kind"],
];

it("guarantees 1, 2, 7, 10 and 11 hold under churn through every kind of fault", async () => {
  const stage = await startStage(tempDir());
  const { violations, counts } = await soak(stage, ROUNDS, "1");
  expect(violations).toEqual([]);
  expect(stage.history.faults.map(({ kind }) => kind).sort()).toEqual(Object.keys(FAULTS).sort());
  expect(counts["objects finalized"]).toBeGreaterThan(0);
  expect(counts["children deleted by Sluice"]).toBeGreaterThan(0);
}, 360_000);
