import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { connect, StorageType } from "nats";
import { describe, expect, it } from "vitest";
import { readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { connectionOptions } from "../../shared/adapters/nats/connect.js";
import { newSeed } from "../../shared/adapters/nats/nkeys.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import {
  admin,
  cluster,
  ECHO,
  eventually,
  functionFile,
  namespace,
  sluice,
  tempDir,
  Widget,
} from "../support/index.js";
import { startTeams } from "../support/teams.js";

/** The account that the server puts these settings in. */
async function accountOf(settings: NatsSettings) {
  const connection = await connect(connectionOptions(settings));
  try {
    return (await connection.request("$SYS.REQ.USER.INFO")).json<any>().data.account;
  } finally {
    await connection.close();
  }
}

const keysIn = (dir: string) =>
  Object.fromEntries(
    (readdirSync(dir, { recursive: true }) as string[])
      .filter((name) => name.endsWith(".nk"))
      .map((name) => [name, readFileSync(join(dir, name), "utf8")]),
  );
const modeOf = (path: string) => statSync(path).mode & 0o777;

describe("sluice accounts", () => {
  it("gives each team an account that no other team sees, and keeps secrets out of the configuration", async () => {
    const teams = await startTeams({ a: "a/sa", b: "b/sa" });
    for (const { name, nats } of await readTeamsFile(teams.file, { url: teams.nats.url }))
      expect(await accountOf(nats)).toBe(name);
    const [a, b] = [await teams.client("a"), await teams.client("b")];
    await a.manager.streams.add({ name: "MINE", subjects: ["mine"] });
    expect(await b.manager.streams.names().next()).toEqual([]);
    await expect(b.manager.streams.delete("MINE")).rejects.toThrow("stream not found");
    await expect(accountOf({ url: teams.nats.url })).rejects.toThrow("Authorization Violation");

    const keys = Object.entries(keysIn(teams.dir));
    expect(keys).toHaveLength(4);
    for (const [name, seed] of keys) {
      expect(modeOf(join(teams.dir, name))).toBe(0o600);
      expect(readFileSync(join(teams.dir, "accounts.conf"), "utf8")).not.toContain(seed.trim());
    }
  });

  it("stops a team at its storage limit until that is raised, and no other team", async () => {
    const teams = await startTeams({ a: { serviceAccount: "a/sa", storage: "1Mi" }, b: "b/sa" });
    const fill = async (team: string) => {
      const { manager, connection } = await teams.client(team);
      await expect(manager.streams.add({ name: "M", storage: StorageType.Memory })).rejects.toThrow(/memory/);
      await manager.streams.add({ name: "S", subjects: ["s"] });
      for (let i = 0; i < 4; i++) await connection.jetstream().publish("s", new Uint8Array(500_000));
    };
    await expect(fill("a")).rejects.toThrow(/resource limits exceeded/);
    await fill("b");
    await teams.update({ a: "a/sa", b: "b/sa" });
    await fill("a");
  });

  it("keeps every key when run again, lets a new team in, and shuts a removed one out", async () => {
    const teams = await startTeams({ a: "a/sa", b: "b/sa" });
    const before = keysIn(teams.dir);
    await (await teams.client("a")).manager.streams.add({ name: "KEPT" });
    const printed = await teams.update({ a: "a/sa", c: "c/sa" });
    expect(printed).toMatch(/New keys: c\.\nShut out: b\.[^]*SIGHUP/);
    expect(keysIn(teams.dir)).toMatchObject(before);
    expect(await (await teams.client("a")).manager.streams.names().next()).toEqual(["KEPT"]);
    await (await teams.client("c")).manager.streams.add({ name: "NEW" });
    await expect(teams.client("b")).rejects.toThrow("Authorization Violation");

    await teams.update({});
    await expect(accountOf({ url: teams.nats.url })).rejects.toThrow("Authorization Violation");
  });

  it("honours the logins that the teams file gives, whatever a password holds", async () => {
    const login = `fwd:${encodeURIComponent('$HOME "}\\ #é\n,@')}@`;
    const creds = `-----BEGIN NATS USER JWT-----\na.b.c\n------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n${newSeed()}\n------END USER NKEY SEED------\n`;
    const own = tempDir({ "b.nk": `\uFEFF${newSeed()}\r\n`, "c.creds": creds });
    const teams = await startTeams({
      a: { serviceAccount: "a/sa", nats: { url: `nats://${login}127.0.0.1:1` } },
      b: { serviceAccount: "b/sa", nats: { nkeyFile: join(own, "b.nk") } },
      c: { serviceAccount: "c/sa", nats: { credsFile: join(own, "c.creds") } },
    });
    for (const { name, nats } of await readTeamsFile(teams.file, { url: teams.nats.url }))
      expect(await accountOf({ ...nats, url: nats.url.replace(/:1$/, `:${teams.nats.port}`) })).toBe(name);
    expect(readdirSync(join(teams.dir, "forwarder"))).toEqual(["teams.yaml"]);
    expect(modeOf(join(teams.dir, "accounts.conf"))).toBe(0o600);
  });

  const TEAM = "teams:\n  - name: a\n    serviceAccount: a/sa\n";
  const seed = newSeed();
  it.each([
    ["a file that is not its own", { "accounts.conf": "mine" }, /accounts.conf was not written by/],
    ["a damaged key", { "workers/a.nk": "SUA" }, /a.nk holds no NATS user seed/],
    ["a copied key", { "workers/a.nk": seed, "forwarder/a.nk": seed }, /same NATS login/],
    [
      "a token",
      { "teams.yaml": `${TEAM}    nats: { url: "nats://t@127.0.0.1" }` },
      /line 4: team a: a token/,
    ],
  ])("refuses %s, and changes nothing", async (_, given, message) => {
    const files: Record<string, string> = { "teams.yaml": TEAM, ...given };
    const dir = tempDir(files);
    const command = sluice(["accounts", "teams.yaml", "--out", "."], {}, { cwd: dir });
    expect((await command.exited).code).toBe(2);
    expect(command.stderr.trimEnd().split("\n")).toEqual([expect.stringMatching(message)]);
    for (const [name, text] of Object.entries(files))
      expect(readFileSync(join(dir, name), "utf8")).toBe(text);
    expect(existsSync(join(dir, "forwarder", "teams.yaml"))).toBe(false);
  });
});

describe("NATS over TLS", () => {
  const tlsConfig = (at: (name: string) => string, verify: boolean) =>
    `tls { cert_file: "${at("server.crt")}", key_file: "${at("server.key")}", ca_file: "${at("ca.crt")}", verify: ${verify} }`;

  function certificates() {
    const dir = tempDir();
    const make = (name: string, more = "") => {
      const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${more}`;
      execFileSync("openssl", args.trim().split(" "), { cwd: dir, stdio: "pipe" });
    };
    make("ca");
    make("other");
    for (const name of ["server", "client"])
      make(name, "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1");
    return (name: string) => join(dir, name);
  }

  it("says in one line that the CA is wrong, or that a client certificate is missing", async () => {
    const at = certificates();
    const teams = await startTeams({ a: "a/sa" }, { config: tlsConfig(at, true) });
    for (const [ca, message] of [
      ["other.crt", /certificate.*--nats-ca/],
      ["ca.crt", /--nats-cert/],
    ] as const) {
      const command = sluice(["status"], { ...teams.env("a"), NATS_CA: at(ca) });
      expect((await command.exited).code).toBe(1);
      expect(command.output.trimEnd().split("\n")).toEqual([expect.stringMatching(message)]);
    }
    const worker = sluice(["run", functionFile(ECHO)], {
      ...teams.env("a"),
      KUBECONFIG: cluster.kubeconfig,
      NATS_CA: at("other.crt"),
    });
    await worker.waitForLog(/^cannot connect to NATS at .*certificate/);
  });

  it.each([false, true])(
    "carries a team's work, also across a reload (client certificates: %s)",
    async (verify) => {
      const at = certificates();
      const config = tlsConfig(at, verify);
      const [teams, ns] = await Promise.all([startTeams({ a: "a/sa" }, { config }), namespace()]);
      const env = {
        ...teams.env("a"),
        KUBECONFIG: cluster.kubeconfig,
        WATCH_NAMESPACE: ns,
        NATS_CA: at("ca.crt"),
        ...(verify && { NATS_CERT: at("client.crt"), NATS_KEY: at("client.key") }),
      };
      sluice(["forward"], { ...env, NATS_NKEY: join(teams.dir, "forwarder", "a.nk") });
      sluice(["run", functionFile(ECHO)], env);
      const widget = await admin.apply({
        ...Widget,
        metadata: { name: "w", namespace: ns },
        spec: { text: "hi" },
      });
      await eventually(async () => expect((await admin.get(widget)).status?.text).toBe("hi"));

      await teams.update({ a: "a/sa", b: "b/sa" });
      await admin.patch(widget, { spec: { text: "reloaded" } });
      await eventually(async () => expect((await admin.get(widget)).status?.text).toBe("reloaded"));
    },
  );
});
