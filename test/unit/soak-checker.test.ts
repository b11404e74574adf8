// Each check of the soak and the upgrade test must be able to fail.
import { expect, it } from "vitest";
import { overlaps } from "../soak/overlaps.js";
import { divergences, skippedFinalizers, wrongDeletes } from "../upgrade/checker.js";

const widget = (serial, parts, metadata = {}) => ({
  kind: "Widget",
  metadata: { name: "a", uid: "u", finalizers: ["kube-sluice.dev/soak"], ...metadata },
  spec: { serial, parts },
  status: { serial },
});
const child = (serial, metadata = {}) => ({
  kind: "ConfigMap",
  metadata: { name: "a-soft", uid: "c", ...metadata },
  data: { owner: "u", part: "soft", serial: `${serial}`, text: "intact" },
});

it("finds a stale, missing or surplus child, a stale status and a stuck deletion", () => {
  const wanted = widget(2, ["soft"]);
  expect(divergences([wanted], [child(2)])).toEqual([]);
  expect(divergences([wanted], [child(1)])).toHaveLength(1);
  expect(divergences([wanted], [])).toHaveLength(1);
  expect(divergences([], [child(2)])).toHaveLength(1);
  expect(divergences([{ ...wanted, status: { serial: 1 } }], [child(2)])).toHaveLength(1);
  expect(divergences([widget(2, [], { deletionTimestamp: "now" })], [])).toHaveLength(1);
});

it("finds a finalizer that went before finalize ran", () => {
  expect(skippedFinalizers([{ before: widget(1, [], { annotations: { finalized: "yes" } }) }], [])).toEqual(
    [],
  );
  const deletionTimestamp = "2026-01-01T00:00:00Z";
  expect(skippedFinalizers([{ before: widget(1, [], { deletionTimestamp }) }], [])).toHaveLength(1);
  expect(skippedFinalizers([{ before: widget(1, []) }], [])).toEqual([]);
});

it("finds the deletion of a wanted child, or of a copy", () => {
  const start = [{ after: widget(1, []) }, { after: widget(2, ["soft"]) }];
  const wrong = (...steps) => wrongDeletes([...start, ...steps], new Set());
  expect(wrong({ before: child(2) })).toHaveLength(1);
  expect(wrong({ after: widget(3, []) }, { before: child(2) })).toEqual([]);
  expect(wrong({ before: widget(2, ["soft"]) }, { before: child(2) })).toEqual([]);
  expect(
    wrong({ before: widget(2, ["soft"]) }, { before: child(2, { labels: { copy: "yes" } }) }),
  ).toHaveLength(1);
});

it("excuses an overlap only by a fault that cost the earlier run its lease", () => {
  const first = { key: "a", pid: 1, begin: 100_000, end: 106_000, lostLease: true };
  const second = { key: "a", pid: 2, begin: 105_000, end: 105_100 };
  const freeze = { kind: "freeze a worker", pid: 1, begin: 100_010, end: 106_000 };
  const violations = (run, fault) => overlaps([run, second], [fault]).violations.length;
  expect(violations(first, freeze)).toBe(0);
  expect(violations({ ...first, lostLease: false }, freeze)).toBe(1);
  const killed = { ...first, end: undefined, lostLease: undefined };
  expect(violations(killed, freeze)).toBe(0);
  expect(violations({ ...killed, begin: 104_000 }, freeze)).toBe(1);
  expect(violations(first, { ...freeze, pid: 3 })).toBe(1);
  expect(violations(first, { ...freeze, begin: 0, end: 6000 })).toBe(1);
  expect(violations(first, { ...freeze, begin: 105_500 })).toBe(1);
  expect(violations(first, { ...freeze, kind: "black-hole the API server" })).toBe(1);
});
