// npx jiti test/released/write.ts
// Has the released commit write the samples, on real servers. It refuses to replace samples that exist.
import { strict as assert } from "node:assert";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "nats";
import { fileCleanups, outputs, tempDir } from "../support/cleanup.js";
import { looseCrd } from "../support/kinds.js";
import { node, type Process } from "../support/process.js";
import { privateControlPlane, startNats } from "../support/servers.js";
import { eventually } from "../support/wait.js";
import { advanceTo, dump, FIRST_REVISION, STORE_AS_JSON } from "./etcd.js";
import { Banner, ConfigMap, Gate, Note, Site } from "./functions/kinds.mjs";
import { buildRelease } from "./release.js";
import { OTHERS, SAMPLES, SITE, STORE_SCOPE, STORELESS, WEBHOOK_ENV } from "./samples.js";

const SAMPLE_KEYS =
  /released\.example\.com|\/(home|away|storeless)(\/|$)|\/validatingwebhookconfigurations\//;
const TEAMS = `teams:
  - { name: shop, serviceAccount: shop/reconciler, storage: 4Gi }
  - { name: blog, serviceAccount: blog/reconciler, nats: { url: "nats://127.0.0.1:4223" } }
`;
/** Long enough to stop everything before the timer is due. */
const TIMER_MS = 30_000;
/** Long enough for the echoes of the last writes to be acknowledged. */
const REST_MS = 1500;

const rest = () => sleep(REST_MS);
const stopAll = (...processes: Process[]) => Promise.all(processes.map((each) => each.stop()));

async function writeSamples(main: string, out: string): Promise<void> {
  const save = (name: string, value: unknown) =>
    writeFileSync(join(out, name), `${JSON.stringify(value, null, 2)}\n`);
  const [plane, nats, spareNats] = await Promise.all([
    privateControlPlane({ apiServerArgs: [STORE_AS_JSON] }),
    startNats(),
    startNats(),
  ]);
  const { admin } = plane;
  const requestFile = join(tempDir(), "request.json");
  const env = { KUBECONFIG: plane.kubeconfig, NATS_URL: nats.url, WATCH_NAMESPACE: STORE_SCOPE };
  const start = (args: string[], own = {}) => node([main, ...args], { ...env, ...own }, { cwd: out });
  async function command(...args: string[]): Promise<string> {
    const started = start(args);
    assert.equal((await started.exited).code, 0, started.output);
    return started.stdout;
  }
  const apply = (kind: typeof Site, name: string, spec: object, namespace = "home") =>
    admin.apply({ ...kind, metadata: { name, namespace }, spec });
  /** Applies a Site, and waits for its run. */
  async function site(name: string, spec: object, namespace = "home") {
    const applied = await apply(Site, name, spec, namespace);
    const { generation } = applied.metadata;
    await eventually(
      async () => (await admin.get(applied)).status.conditions[0].observedGeneration === generation,
    );
    return applied;
  }

  await advanceTo(plane.etcd.url, FIRST_REVISION);
  for (const kind of [Site, Note, Banner, Gate]) {
    const crd = looseCrd(kind);
    if (kind === Note) Object.assign(crd.spec.versions[0]!, { subresources: undefined });
    await admin.installCrd(crd);
  }
  for (const name of [...STORE_SCOPE.split(","), STORELESS])
    await admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });

  // Objects whose store is lost.
  const spare = { NATS_URL: spareNats.url, WATCH_NAMESPACE: STORELESS };
  const spares = [start(["forward"], spare), start(["run", SITE], spare)];
  await site("alone", { text: "one", pages: ["index"], mirrorIn: STORELESS }, STORELESS);
  await stopAll(...spares);

  const forwarder = start(["forward"]);
  const worker = start(["run", SITE, OTHERS], { ...WEBHOOK_ENV, BANNER_REQUEST_FILE: requestFile });
  await eventually(() => forwarder.logsMatching(/^forwarding$/).length >= 4);
  await worker.waitForLog("admitting");

  // The capture: one Site in its snapshot, and the whole life of another.
  const full = { text: "one", pages: ["index", "about"], mirrorIn: "away" };
  await site("converged", full);
  await rest();
  const recorder = start(["record", "--out=capture.jsonl", "--kind=Site,ConfigMap"]);
  await recorder.waitForOutput(/recording to/);
  await site("recorded", full);
  await rest();
  const recorded = await site("recorded", { ...full, text: "two", pages: ["index"] });
  await rest();
  await admin.delete(recorded);
  await eventually(
    async () => !(await admin.find({ ...ConfigMap, name: "recorded-mirror", namespace: "away" })),
  );
  await rest();
  await recorder.stop("SIGINT");
  await command("replay", "capture.jsonl", SITE, "--save=expectation.json");
  writeFileSync(join(out, "replay.jsonl"), await command("replay", "capture.jsonl", SITE, "--json"));

  // One key for each thing that a later release must carry on.
  await admin.apply({ ...ConfigMap, metadata: { name: "source", namespace: "home" }, data: { text: "one" } });
  await site("reader", { reads: "source" });
  await site("pruned", full);
  await site("deleted-later", full);
  const terminating = await site("terminating", full);
  await site("backlog", { text: "one" });
  await site("applied-status", { text: "one", pages: ["index"] });
  await site("patched-status", { text: "one", conditionsOnly: true });
  await site("refused", { refuse: true });
  const note = await apply(Note, "note", { kept: "one", dropped: "one" });
  const banner = await apply(Banner, "banner", { lines: ["top", "bottom"] });
  for (const primary of [note, banner]) await eventually(async () => "status" in (await admin.get(primary)));
  // The second request lists the children of the first.
  await admin.patch(banner, { metadata: { labels: { run: "second" } } });
  const request = () => JSON.parse(readFileSync(requestFile, "utf8"));
  await eventually(() => request().object.metadata.labels?.run === "second");
  save("external-request.json", request());
  const ringAt = Date.now() + TIMER_MS;
  await site("timer", { ringAt: new Date(ringAt).toISOString() });
  await rest();

  // The forwarder publishes these changes, and no worker is left to take them.
  await worker.stop();
  await admin.delete(terminating);
  await apply(Site, "backlog", { text: "two" });
  await rest();
  await forwarder.stop();
  assert(Date.now() < ringAt, "the timer came due before the forwarder had stopped");

  writeFileSync(join(out, "status.json"), await command("status", "--json"));
  writeFileSync(
    join(out, "explain.json"),
    await command("explain", "site/converged", "-n", "home", "--json"),
  );
  const connection = await connect({ servers: nats.url });
  const { streams } = await connection.jetstreamManager();
  const last_by_subj = "events.away.core.ConfigMap.converged-mirror";
  save("envelope.json", (await streams.getMessage("EVENTS", { last_by_subj })).json());
  await connection.close();
  await nats.stop("SIGTERM");
  const anonymous = ["--owner=0", "--group=0", "--numeric-owner"];
  execFileSync("tar", [
    "-czf",
    join(out, "jetstream.tar.gz"),
    ...anonymous,
    "-C",
    nats.storeDir,
    "jetstream",
  ]);
  save("etcd.json", await dump(plane.etcd.url, SAMPLE_KEYS));

  // The release writes a teams file of its own from the user's. The keys that it names are not kept.
  const accounts = tempDir({ "teams.yaml": TEAMS });
  await command("accounts", join(accounts, "teams.yaml"), "--out", join(accounts, "nats"));
  cpSync(join(accounts, "teams.yaml"), join(out, "teams.yaml"));
  writeFileSync(join(out, "forwarder-teams.yaml"), readFileSync(join(accounts, "nats/forwarder/teams.yaml")));
}

try {
  if (existsSync(SAMPLES))
    throw new Error(`${SAMPLES} exists, and a release's samples are written only once`);
  const out = tempDir();
  await writeSamples(await buildRelease(), out);
  cpSync(out, SAMPLES, { recursive: true });
} catch (error) {
  for (const output of outputs) console.error(output());
  console.error(error);
  process.exitCode = 1;
} finally {
  for (const undo of fileCleanups.reverse()) await undo();
}
