import { expect, it } from "vitest";
import { UsageError } from "../../shared/api/errors.js";
import { connectionOptions } from "../../shared/adapters/nats/connect.js";

it.each([
  ["a:1", { servers: ["a:1"] }],
  ["nats://t0ken@a:1", { servers: ["a:1"], token: "t0ken" }],
  [" nats://u:p%2C%40@a:1, nats://b:2,", { servers: ["a:1", "b:2"], user: "u", pass: "p,@" }],
  ["nats://u:p@a:1,u:p@[::1]:2", { servers: ["a:1", "[::1]:2"], user: "u", pass: "p" }],
])("reads the NATS URL %j", (url, options) => {
  expect(connectionOptions({ url })).toEqual({ ...options, resolve: false });
});

it.each([
  "http://u:hunter2@a",
  "nats://u:hunter2/x@a",
  "nats://u:hunter2%@a",
  "nats://u:1234,hunter2@a",
  "nats://hunter2,rest@a",
  "nats://u:hunter2@a,nats://u:other@b",
])("refuses the NATS URL %j, without quoting it", (url) => {
  expect(() => connectionOptions({ url })).toThrow(UsageError);
  expect(() => connectionOptions({ url })).not.toThrow(/hunter2|1234/);
});
