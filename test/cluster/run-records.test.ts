import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { purgeLost } from "../../functions/authorizer/purge.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { connectBus } from "../support/bus.js";
import { readAll } from "../support/capture.js";
import {
  admin,
  eventually,
  functionFile,
  namespace,
  natsClient,
  Secret,
  sluice,
  startNats,
  system,
  Widget,
} from "../support/index.js";
import { recordHistory, replayed } from "../support/recorded.js";

const [PASSWORD, TOKEN, PRIVATE] = [1, 2, 3].map(() => randomBytes(12).toString("hex")) as [
  string,
  string,
  string,
];

/** Its text says what a Widget's run does. Only the worker has the variable LIVE. */
const source = (key = `"not valid!"`) => `
const ServiceAccount = { apiVersion: "v1", kind: "ServiceAccount" };
const live = (value) => () => {
  if (!process.env.LIVE) process.exit(9);
  if (value instanceof Error) throw value;
  return value;
};
export default defineFunction({
  name: "outward",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name, namespace }, spec: { text } }, ctx) {
    if (name === "refused")
      await ctx.apply({ ...ConfigMap, metadata: { name }, data: { [${key}]: "x" } }).catch((error) => {
        throw error instanceof ApiError && error.code === 422 ? new TerminalError(error.reason) : error;
      });
    if (name === "asks") {
      const allowed = await ctx.can({ serviceAccount: { namespace, name }, verb: "get", kind: Secret });
      const { metadata } = await ctx.get({ apiVersion: "v1", kind: "Namespace" }, { name: namespace });
      const { id } = await ctx.effect("look up", live({ id: Math.random(), text }));
      return { status: { text: [allowed, metadata.uid, id, ctx.now().getTime()].join() } };
    }
    if (name === "secretive") {
      const password = atob((await ctx.get(Secret, { name: "login" })).data.password);
      const token = await ctx.effect("token", live({ token: process.env.LIVE }), { secret: true });
      await ctx.effect("echo", live({ said: password + token.token }));
      await ctx.effect("log in", live(new TerminalError("bad password " + password)));
    }
    if (name === "far") await ctx.get(ServiceAccount, { name: "far", namespace: text });
    if (name === "moody") return { status: { text: String(Math.random()) } };
  },
  finalize: async (_, ctx) => void (await ctx.effect("drop", live(undefined))),
});`;

let sys, nats, file, capture, replay, worker;
const runsOf = (name: string, of = replay) => of.runs.filter(({ key }) => key.name === name);
const recordsIn = async (path: string) =>
  (await readAll(path)).records.filter(({ type }) => type === "run").map(({ run }) => run);
const runSubjects = async () => (await nats.subjects("HISTORY")).filter((one) => one.includes("==runs-"));

beforeAll(async () => {
  sys = await system();
  file = functionFile(source());
  const other = await namespace();
  await admin.apply({
    ...Secret,
    metadata: { name: "login", namespace: sys.ns },
    stringData: { password: PASSWORD },
  });
  await admin.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "far", namespace: other, annotations: { note: "of another namespace" } },
  });
  const forwarder = sys.forwarder();
  await forwarder.waitForLog(/^active$/);
  nats = await natsClient(sys.nats.url);
  await eventually(() => nats.subjects("HISTORY"));
  worker = sys.worker(file, { LIVE: TOKEN });
  await sys.idle();
  const names = ["refused", "asks", "secretive", "moody"];
  const [, , , , gone] = await Promise.all(
    [...names, "dropped"].map((name) => sys.widget(name, { text: PRIVATE })),
  );
  await sys.widget("far", { text: other });
  await sys.idle();
  await admin.delete(gone);
  await sys.idle();
  await worker.stop();
  capture = await recordHistory({ NATS_URL: sys.nats.url });
  replay = await replayed(capture, file);
});

it("gives an identical write the refusal that it got, and lets a mended write through", async () => {
  const failure = expect.stringMatching(/^apply ConfigMap \S+refused failed: .*not valid!/);
  expect(runsOf("refused")).toMatchObject([
    { outcome: "terminal", error: "Invalid", matches: true, recorded: { failures: [failure] } },
  ]);
  const mended = await replayed(capture, functionFile(source(`"valid"`)));
  expect(runsOf("refused", mended)).toMatchObject([{ outcome: "reconciled" }]);
  expect(mended.summary).toMatchObject({ recorded: replay.summary.recorded, matched: 0, diverged: 0 });
});

it("answers effects, access reviews, the time and reads of undeclared kinds, also in finalize", () => {
  expect(runsOf("asks")).toMatchObject([
    { outcome: "reconciled", matches: true, effects: [{ name: "look up" }] },
  ]);
  expect(runsOf("dropped")[1]).toMatchObject({
    outcome: "finalized",
    matches: true,
    effects: [{ name: "drop" }],
  });
});

it("guarantee 9: records no Secret value, and no secret result, wherever they turn up", () => {
  const text = readFileSync(capture, "utf8");
  for (const value of [PASSWORD, TOKEN])
    for (const form of [value, btoa(value)]) expect(text).not.toContain(form);
  expect(runsOf("secretive")).toMatchObject([
    { outcome: "terminal", error: "bad password ***", matches: true },
  ]);
});

it("guarantee 6: records no object of another namespace than the primary's", () => {
  expect(readFileSync(capture, "utf8")).not.toContain("of another namespace");
  expect(runsOf("far")).toMatchObject([{ notCaptured: true }]);
});

it("shows both sides of a run that diverges, and counts those that match", async () => {
  const shown = sluice(["replay", capture, file]);
  await shown.exited;
  expect(shown.stdout).toMatch(
    /DIVERGES.*\n +recorded: status \S+ \S+moody .*\n.*\n +replayed: status \S+ \S+moody/,
  );
  const { recorded, matched } = replay.summary;
  expect(matched).toBe(recorded - ["moody", "far"].length);
  expect(shown.stdout).toContain(`${matched} of ${recorded} recorded runs matched.`);
});

it("redacts records too, and leaves out those of kinds that were not asked for", async () => {
  const env = { NATS_URL: sys.nats.url };
  const [redacted, narrow] = await Promise.all([
    recordHistory(env, "--redact", "spec.text"),
    recordHistory(env, "--kind", "ConfigMap"),
  ]);
  expect(readFileSync(capture, "utf8")).toMatch(new RegExp(`"look up".*${PRIVATE}`));
  expect(readFileSync(redacted, "utf8")).not.toMatch(new RegExp(`${PRIVATE}|"hash"`));
  expect(await recordsIn(redacted)).toHaveLength(replay.summary.recorded);
  expect(readFileSync(narrow, "utf8")).not.toMatch(/"run"|"version":2/);
});

it("leaves no record when they are turned off", async () => {
  const count = async () => {
    const { state } = await nats.manager.streams.info("HISTORY", {
      subjects_filter: (await runSubjects())[0],
    });
    return Object.values(state.subjects);
  };
  const before = await count();
  const quiet = sys.worker(file, { SLUICE_RUN_RECORDS: "off" });
  await sys.widget("unrecorded");
  await eventually(() => sys.runs("unrecorded").length > 0);
  await quiet.stop();
  expect(await count()).toEqual(before);
});

it("keeps records from a new history's first moment, and purges those of the function that loses a grant", async () => {
  const bus = await connectBus((await startNats()).url);
  // The worker last looked at the streams before the forwarder made this one.
  await bus.history.bound({ ageMs: 60_000, bytes: 1 << 20 });
  expect(bus.history).toMatchObject({ exists: false, mayExist: true });
  const [lost, ...kept] = [
    subjects.runs("f", Widget, "lent"),
    subjects.runs("f", Widget, "own"),
    subjects.runs("g", Widget, "lent"),
  ];
  for (const subject of [lost, ...kept]) bus.history.add(subject, "{}");
  const stored = async () => new Set(await bus.subjects("HISTORY", subjects.all("HISTORY")));
  await eventually(async () => expect(await stored()).toEqual(new Set([lost, ...kept])));

  const grants = (namespace: string) => [{ kind: Widget, namespaces: [namespace], state: "synced" as const }];
  const records = [
    { subscription: "f_all", forwarder: "one", grants: grants("own") },
    { subscription: "g_all", forwarder: "one", grants: grants("lent") },
  ];
  await purgeLost(bus, "f_all", Widget, grants("lent"), { records, isFed: () => false });
  expect(await stored()).toEqual(new Set(kept));
});
