// Code that exists for speed must give what the plain way gives.
import fc from "fast-check";
import { expect, it } from "vitest";
import { Wire } from "../../shared/adapters/nats/wire.js";
import { kindId, objectId } from "../../shared/api/objects.js";
import { parseExact, stringifyExact } from "../../shared/util/exact-json.js";
import { wireCopy } from "../../shared/util/json.js";
import { Semaphore } from "../../shared/util/semaphore.js";
import { OwnRecords } from "../../shared/worker/own-records.js";

const seeded = { seed: 1, numRuns: 1000 };

it("copies any value as a trip through JSON would, in the same order of fields", () => {
  const key = fc.constantFrom("a", "b", "1", "__proto__", "toJSON", "constructor");
  const odd = { withDate: true, withMap: true, withBigInt: true, withBoxedValues: true };
  const values = fc.anything({ key, maxDepth: 3, withSparseArray: true, withNullPrototype: true, ...odd });
  fc.assert(
    fc.property(values, (value) => {
      const [copy, wanted] = [wireCopy({ value }), parseExact(stringifyExact({ value }))];
      expect(copy).toEqual(wanted);
      expect(stringifyExact(copy)).toBe(stringifyExact(wanted));
    }),
    seeded,
  );
});

it("shares nothing with the original, and refuses a cycle", () => {
  const original: any = { items: [{ name: "a" }] };
  wireCopy(original).items[0].name = "b";
  expect(original).toEqual({ items: [{ name: "a" }] });
  original.items.push(original);
  expect(() => wireCopy(original)).toThrow(/circular|call stack/);
});

it("gives an id that does not depend on the ids that were asked for before", () => {
  const ref = fc.record({
    apiVersion: fc.constantFrom("v1", "apps/v1", "apps/v2", "other/v1"),
    kind: fc.constantFrom("A", "B"),
    namespace: fc.constantFrom("", "n"),
    name: fc.constantFrom("x", "y"),
  });
  fc.assert(
    fc.property(ref, (one) => {
      const kind = [one.kind, ...one.apiVersion.split("/").slice(0, -1)].join(".");
      expect(objectId(one)).toBe(`${kind} ${[one.namespace, one.name].filter(Boolean).join("/")}`);
      expect(kindId(one)).toBe(kind);
    }),
    seeded,
  );
});

it("a semaphore admits in order of arrival, also after it has been empty", async () => {
  const semaphore = new Semaphore(1);
  for (let round = 0; round < 3; round++) {
    const admitted = [];
    expect(semaphore.acquire()).toBeUndefined();
    for (const name of "ab") void semaphore.acquire().then(() => admitted.push(name));
    for (const wanted of [["a"], ["a", "b"], ["a", "b"]]) {
      await semaphore.release();
      expect(admitted).toEqual(wanted);
    }
  }
});

it("remembers only the newest lease records, and none through an outage or the loss of a stream", () => {
  let reconnect;
  const records = new OwnRecords({ onReconnect: (_, listener) => (reconnect = listener) }, undefined);
  const record = { seq: 1, time: 0, text: "x".repeat(1024) };
  for (let key = 0; key < 10_000; key++) records.remember(`${key}`, record);
  expect(["0", "5000", "9000", "9000"].map((key) => records.take(key))).toEqual([
    undefined,
    undefined,
    record,
    undefined,
  ]);
  for (const lose of [reconnect, () => records.noteStore("another")]) {
    records.remember("a", record);
    lose();
    expect(records.take("a")).toBeUndefined();
  }
});

it("does not send after an outage the acks that it had gathered before", () => {
  const sent = [];
  const connection: any = { subscribe() {}, publish: (subject) => sent.push(subject) };
  const wire = new Wire(connection);
  wire.ack("before");
  wire.failAll("disconnected");
  wire.ack("after");
  wire.flush();
  expect(sent).toEqual(["after"]);
});
