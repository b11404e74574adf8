// The runtime's pure decisions.
import { describe, expect, it } from "vitest";
import { fingerprints } from "../../shared/protocol/fingerprint.js";
import { asMemo, fitMemo } from "../../shared/protocol/memo.js";
import { anyNeedsRun } from "../../shared/runtime/needs-run.js";
import { takeRunToken, rateLimitDelay } from "../../shared/runtime/next-run.js";
import { RunView } from "../../shared/runtime/view.js";

const self = { subscription: "s", revision: "r" };
const ref = { apiVersion: "v1", kind: "Pod", namespace: "n", name: "a" };
const pod = (resourceVersion, rest = {}, metadata = {}): any => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: "n", name: "a", uid: "u", resourceVersion, ...metadata },
  spec: { size: 1 },
  ...rest,
});
const entry = { ref, version: "5", seen: true, ...fingerprints(pod("5")) };
const last = { at: 0, why: "timer", outcome: "reconciled" };
const memo: any = { v: 1, uid: "u", ...self, objects: [entry], events: [], failures: 0, paced: 0, last };

describe("the last run covers a change", () => {
  const covers = async (change, object, differences = {}, live = object) =>
    !(await anyNeedsRun(
      [
        {
          trigger: { why: "change", source: ref, ...change },
          cached: { object, deleted: false, partial: false },
        },
      ],
      { memo: { ...memo, ...differences }, self, now: Date.now() },
      async () => live,
    ));
  const primary = { role: "primary" };

  it("of a primary's status, but not of a child's", async () => {
    const running = pod("6", { status: { phase: "Running" } });
    expect(await covers(primary, running)).toBe(true);
    expect(await covers({ role: "child", owner: "u" }, running)).toBe(false);
  });

  it("by what the function saw, whatever the version", async () => {
    expect(await covers(primary, pod("5"), { objects: [{ ...entry, seen: false }] })).toBe(false);
    expect(await covers(primary, pod("6", {}, { uid: "successor" }))).toBe(false);
  });

  it("by the API server's word while the cache is behind", async () => {
    const stale = pod("4", { spec: { size: 0 } });
    expect(await covers(primary, stale, {}, pod("5"))).toBe(true);
    expect(await covers(primary, stale, {}, pod("6", { spec: { size: 2 } }))).toBe(false);
  });

  it("that a list found, unless the key has missed a revision or a timer", async () => {
    const listed = (differences) => covers({ ...primary, listed: true }, pod("5"), differences);
    expect(await listed({})).toBe(true);
    expect(await listed({ last: { ...last, at: Date.now(), againAfterMs: 3_600_000 } })).toBe(true);
    expect(await listed({ last: { ...last, againAfterMs: 1000 } })).toBe(false);
    expect(await listed({ revision: "older" })).toBe(false);
    expect(await listed({ subscription: "other" })).toBe(false);
  });
});

it("keeps no hash that depends on a Secret's values", () => {
  const secret = (password) => fingerprints(pod("5", { kind: "Secret", data: { password } }));
  expect(secret("YQ==")).toEqual(secret("Yg=="));
});

it("lets a key run 100 times at once, and then 10 times a second", () => {
  let [now, paced] = [1_000_000, 0];
  const waits = Array.from({ length: 150 }, () => {
    const wait = rateLimitDelay({ ...memo, paced }, now);
    paced = takeRunToken({ ...memo, paced }, (now += wait));
    return wait;
  });
  expect(new Set(waits.slice(0, 100))).toEqual(new Set([0]));
  expect(new Set(waits.slice(101))).toEqual(new Set([100]));
});

it("cuts a memo to size, children last, and no longer trusts it", () => {
  const child = { ...entry, child: { soft: true, owner: "u" } };
  const cut = fitMemo({ ...memo, objects: [...Array(100).fill(entry), child] }, 1000);
  expect(JSON.stringify(cut).length).toBeLessThanOrEqual(1000);
  expect(asMemo(cut)).toMatchObject({ unsure: true, objects: expect.arrayContaining([child]) });
});

it("takes a memo of another format for none", () => {
  expect(asMemo({ ...memo, v: 2 })).toBeUndefined();
});

it.each([
  ["5", "5", "cache"],
  ["5", "10", "cache"],
  ["10", "5", "API server"],
  ["a5", "a5", "cache"],
  ["a5", "b7", "API server"],
])(
  "guarantee 4: having written version %s, a run that finds %s cached reads the %s",
  async (wrote, cached, from) => {
    const fn: any = { for: ref, owns: [], watches: [] };
    const ports: any = {
      api: { get: async () => ({ from: "API server" }) },
      cache: { get: async () => ({ object: pod(cached, { from: "cache" }) }) },
    };
    const view = new RunView(fn, ref, ports, [{ ref, version: wrote }], true);
    expect(await view.read(ref, new AbortController().signal)).toMatchObject({ from });
  },
);
