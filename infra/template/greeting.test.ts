import assert from "node:assert/strict";
import { test } from "node:test";
import { runOnce } from "kube-sluice/testing";
import greeting, { ConfigMap, Greeting } from "./greeting.js";

const sample = { ...Greeting, metadata: { name: "hello" }, spec: { to: "world" } };

await test("puts the message in a ConfigMap and in the status", async () => {
  const result = await runOnce(greeting, [sample]);
  assert.ifError(result.error);
  assert.deepEqual(result.get(ConfigMap, { name: "hello" })?.data, { message: "Hello, world!" });
  assert.equal(result.status?.message, "Hello, world!");
});

await test("changes nothing the second time", async () => {
  const first = await runOnce(greeting, [sample]);
  const second = await runOnce(greeting, first.objects);
  assert.ifError(second.error);
  assert.deepEqual(second.writes, []);
});

await test("fails, and so is retried, while the board is down", async () => {
  const published = { ...sample, spec: { to: "world", publish: true } };
  const result = await runOnce(greeting, [published], { effects: { publish: new Error("it is down") } });
  assert.deepEqual(result.effects, ["publish"]);
  assert.equal(result.outcome, "failed");
});
