import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { beforeAll, describe, expect, it } from "vitest";
import { readAll } from "../support/capture.js";
import { namespacesOf, subscribe, widget } from "../support/echo-teams.js";
import {
  admin,
  cluster,
  ConfigMap,
  eventually,
  namespace,
  Secret,
  serviceAccount,
  sluice,
  tcpProxy,
  tempDir,
  Widget,
} from "../support/index.js";
import { bind, READ_ECHO, rule } from "../support/rbac.js";
import { startTeams } from "../support/teams.js";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
let ns, other, account, teams, client, forwarder;

const forward = async (env = {}) => {
  forwarder = teams.forwarder({ KUBECONFIG: cluster.kubeconfig, ...env });
  await forwarder.waitForLog(/^active$/);
};
const ask = () =>
  subscribe(client.connection, "all", [Widget, ConfigMap, Secret], { namespaces: [ns, other].sort() });

/** Resolves once `object` is in EVENTS as it is now. */
async function forwarded(writing) {
  const { kind, metadata } = await writing;
  const subject = `events.${metadata.namespace}.*.${kind}.${metadata.name}`;
  await eventually(
    async () =>
      (await client.last("EVENTS", subject)).object.metadata.resourceVersion === metadata.resourceVersion,
  );
  return writing;
}

/** With the team's NATS key and nothing else. */
function record(
  args: string[],
  { name = "capture.jsonl", url = teams.nats.url, out = join(tempDir(), name) } = {},
) {
  const process = sluice(["record", "--out", out, ...args], {
    NATS_URL: url,
    NATS_NKEY: teams.env("team").NATS_NKEY,
  });
  const lines = async () => (await readAll(out)).records.map(lineOf);
  return Object.assign(process, {
    out,
    lines,
    begun: () => process.waitForOutput(/recording to/),
    shows: (line: string) => eventually(async () => expect(await lines()).toContain(line)),
  });
}

function lineOf({ type, object, kind, namespaces, reason }) {
  if (type === "covered")
    return `covered ${kind.kind} ${namespaces.map((name) => (name === ns ? "ns" : "other")).sort()}`;
  return [type, reason, object?.metadata.name, object?.spec?.text].filter(Boolean).join(" ");
}
const about = (lines: string[], name: string) => lines.filter((line) => line.split(" ")[1] === name);

beforeAll(async () => {
  [ns, other] = await Promise.all([namespace(), namespace()]);
  account = await serviceAccount(ns, [...READ_ECHO, rule("", "secrets", "list watch")]);
  teams = await startTeams({ team: { ...account, storage: "16Mi" } });
  await forward();
  client = await teams.client("team");
  await eventually(ask);
  // An object that the first list finds would be a gap in the history.
  await forwarder.waitForLog(({ msg, kinds }) => msg === "forwarding" && kinds.length === 3);
});

describe("sluice record", () => {
  it("writes a snapshot and then every event, however slowly it reads, and ends cleanly on Ctrl-C", async () => {
    await forwarded(widget(ns, "busy", "0"));
    const recorder = record(["--kind", "widgets"], { name: "capture.jsonl.gz" });
    await recorder.begun();
    recorder.signal("SIGSTOP");
    for (const text of "123") await forwarded(widget(ns, "busy", text));
    await admin.delete(await widget(ns, "busy", "3"));
    await forwarded(admin.apply({ ...ConfigMap, metadata: { name: "unasked", namespace: ns } }));
    await forwarded(widget(ns, "last", "x"));
    recorder.signal("SIGCONT");
    expect((await recorder.stop("SIGINT")).code).toBe(0);
    expect(await recorder.lines()).toEqual([
      "covered Widget ns",
      "snapshot busy 0",
      "upsert busy 1",
      "upsert busy 2",
      "upsert busy 3",
      "delete busy 3",
      "upsert last x",
      "end",
    ]);
    expect(gunzipSync(readFileSync(recorder.out)).toString()).toMatch(
      /^{"format":"sluice-capture","version":1}\n/,
    );
    expect(statSync(recorder.out).mode & 0o777).toBe(0o600);
    expect(recorder.stderr).toMatch(/objects: 1, events: 5, gaps: 0/);
  });

  it("warns of a namespace in which nothing is forwarded", async () => {
    const recorder = record(["-n", `${ns},misspelt`]);
    await recorder.begun();
    expect((await recorder.stop("SIGINT")).code).toBe(0);
    expect(recorder.stderr).toContain("warning: nothing in misspelt is being forwarded yet");
  });

  it("guarantee 9: writes no Secret value, nor a redacted one, also after the fact", async () => {
    const values = [1, 2].map(() => randomBytes(15).toString("hex"));
    for (const value of values) {
      for (const body of [
        { ...Secret, stringData: { value } },
        { ...ConfigMap, data: { "a.b": value, open: "yes" } },
      ]) {
        const metadata = {
          name: "private",
          namespace: ns,
          annotations: { [LAST_APPLIED]: JSON.stringify(body) },
        };
        await forwarded(admin.apply({ ...body, metadata }));
      }
    }
    const recorder = record(["--since", "30m", "--redact", 'data["a.b"]', "--redact", "spec.typo"]);
    expect((await recorder.exited).code).toBe(0);
    const text = readFileSync(recorder.out, "utf8");
    for (const value of values) for (const form of [value, btoa(value)]) expect(text).not.toContain(form);
    const lines = await recorder.lines();
    expect(about(lines, "private")).toHaveLength(4);
    expect(new Set(text.match(/"a.b":"redacted-\w+","open":"yes"/g)).size).toBe(2);
    expect(about(lines, "busy")).toHaveLength(5);
    expect(lines.filter((line) => line.startsWith("gap"))).toEqual([
      expect.stringMatching(/goes back only \d+ s of the 1800 s/),
    ]);
    expect(recorder.stderr).toContain("--redact spec.typo matched nothing");
  });

  it("refuses to overwrite a file, and creates none for a bad flag", async () => {
    const dir = tempDir({ kept: "precious" });
    const cases = [
      ["kept", [], /exists already/],
      ["new", ["--out", "-"], /name a file/],
      ["new", ["--kind", "Widgit"], /"Widgit"; there are ConfigMap/],
    ] as const;
    await Promise.all(
      cases.map(async ([name, args, message]) => {
        const recorder = record([...args], { out: join(dir, name) });
        expect((await recorder.exited).code).toBe(2);
        expect(recorder.stderr).toMatch(message);
      }),
    );
    expect([readFileSync(join(dir, "kept"), "utf8"), existsSync(join(dir, "new"))]).toEqual([
      "precious",
      false,
    ]);
  });

  it("guarantee 6: follows grants, takes a revocation for no deletion, and finds nothing of it in the history", async () => {
    const recorder = record(["--kind", "Widget"]);
    await Promise.all([recorder.begun(), widget(other, "lent", "x")]);
    const { binding } = await bind(account, other, READ_ECHO);
    await recorder.shows("covered Widget ns,other");
    const narrow = record(["--since", "1h", "-n", ns]);
    await narrow.exited;
    expect(readFileSync(narrow.out, "utf8")).not.toContain(other);
    await admin.delete(binding);
    await eventually(async () => (await recorder.lines()).at(-1) === "covered Widget ns");
    await recorder.stop();
    expect((await recorder.lines()).slice(2)).toEqual([
      "upsert lent x",
      "covered Widget ns,other",
      "covered Widget ns",
      "end",
    ]);
    expect(namespacesOf(await client.subjects("HISTORY"))).toEqual([ns]);
  });

  it("marks an outage and an overrun, and catches up; a full history holds up no event; a kill loses no file", async () => {
    const link = await tcpProxy(teams.nats.url);
    const recorder = record(["--kind", "Widget"], { url: link.url, name: "capture.gz" });
    await recorder.begun();
    link.refuse();
    await recorder.shows("gap lost the connection to NATS");
    await forwarded(widget(ns, "unseen", "x"));
    for (const text of "abcd")
      await forwarded(
        admin.apply({
          ...ConfigMap,
          metadata: { name: "big", namespace: ns },
          data: { text: text.repeat(600_000) },
        }),
      );
    const { config, state } = await client.manager.streams.info("HISTORY");
    expect(config.max_bytes).toBe(Math.ceil(1.6 * 2 ** 20));
    expect(state.bytes).toBeLessThanOrEqual(config.max_bytes);
    link.restore();
    await recorder.shows("upsert unseen x");
    await recorder.stop("SIGKILL");
    expect(await recorder.lines()).toContain("gap the history dropped events before they were read");
    expect((await readAll(recorder.out)).warnings).toEqual([expect.stringContaining("is cut off")]);
  });

  it("begins --since with the state as of then, and says of which objects that is unknown", async () => {
    const recorder = record(["--since", "1h", "--kind", "Widget"]);
    await recorder.exited;
    expect((await recorder.lines()).filter((line) => !line.startsWith("gap"))).toEqual([
      "covered Widget ns",
      "snapshot last x",
      "snapshot unseen x",
      "end",
    ]);

    await forwarded(widget(ns, "last", "y"));
    const later = record(["--since", "1h", "--kind", "Widget"]);
    await later.exited;
    expect(about(await later.lines(), "last")).toEqual(["snapshot last y", "upsert last y"]);
    expect(later.stderr).toMatch(/lacks the earlier state of Widget\S+ \S+\/last/);
  });

  it("marks a relist and a wiped store, and then has every change and deletion; also without a history", async () => {
    const recorder = record(["--kind", "Widget"]);
    await Promise.all([recorder.begun(), forwarder.stop()]);
    await widget(ns, "last", "relisted");
    await forward();
    await recorder.shows("upsert last relisted");
    expect((await recorder.lines()).at(-2)).toMatch(/^gap the forwarder found changes by listing/);

    await forwarder.stop();
    await teams.nats.stop();
    rmSync(teams.nats.storeDir, { recursive: true });
    await admin.delete(await widget(ns, "unseen", "x"));
    await widget(ns, "last", "wiped");
    await teams.nats.start();
    await forward({ SLUICE_HISTORY: "off" });
    client = await teams.client("team");
    await eventually(ask);
    await recorder.shows("delete unseen");
    await forwarded(widget(ns, "last", "live"));
    expect((await recorder.stop()).code).toBe(0);
    const lines = await recorder.lines();
    expect(about(lines, "last")).toEqual([
      "snapshot last y",
      "upsert last relisted",
      "upsert last wiped",
      "upsert last live",
    ]);
    expect(lines).toContain("gap NATS has lost messages, or its history was turned on or off");
    expect(await client.manager.streams.names().next()).not.toContain("HISTORY");

    const past = record(["--since", "1m"]);
    expect([(await past.exited).code, existsSync(past.out)]).toEqual([1, false]);
    expect(past.stderr).toContain("keeps none");
  });
});
