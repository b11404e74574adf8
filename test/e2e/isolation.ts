// What one team can see of another, and what a person can see with nothing but a kubeconfig.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TOKEN_AUDIENCE } from "../../shared/protocol/login.js";
import { eventually } from "../support/wait.js";
import { BLOG, PLATFORM, SHOP, sluice, TEAMS, type Tools } from "./tools.js";

const tokenOf = async ({ kubectl }: Tools, namespace: string, name: string, ...flags: string[]) =>
  (await kubectl("-n", namespace, "create", "token", name, "--duration=10m", ...flags)).trim();

export async function isolation(tools: Tools): Promise<void> {
  const { context, dir } = tools;
  for (const team of TEAMS) {
    const capture = join(dir, `${team}.jsonl`);
    await sluice("record", `--context=${context}`, `--team=${team}`, "--since=1h", `--out=${capture}`);
    const seen = TEAMS.filter((one) => readFileSync(capture, "utf8").includes(`${one}-0`));
    assert.deepEqual(seen, [team], `the teams whose Notes are in the account of ${team}`);
  }

  async function logIn(team: string, token: string) {
    const file = join(dir, "token");
    writeFileSync(file, token, { mode: 0o600 });
    const flags = [`--context=${context}`, `--team=${team}`, `--nats-token-file=${file}`];
    return sluice("status", ...flags).finally(() => rmSync(file));
  }
  const blogs = await tokenOf(tools, BLOG, "note", `--audience=${TOKEN_AUDIENCE}`);
  assert.match(await logIn(BLOG, blogs), /note/);
  await assert.rejects(logIn(SHOP, blogs), /is no member of the Team/);
  await assert.rejects(logIn(BLOG, await tokenOf(tools, BLOG, "note")), /another audience/);
  const neighbours = await tokenOf(tools, BLOG, "default", `--audience=${TOKEN_AUDIENCE}`);
  await assert.rejects(logIn(BLOG, neighbours), /is no member of the Team/);
}

/** A ServiceAccount with no rights, and of no team, stands for the person. */
export async function viewer(tools: Tools): Promise<void> {
  const { kubectl, dir } = tools;
  const config = JSON.parse(await kubectl("config", "view", "--minify", "--flatten", "--output=json"));
  config.users[0].user = { token: await tokenOf(tools, BLOG, "default") };
  const kubeconfig = join(dir, "person.kubeconfig");
  writeFileSync(kubeconfig, JSON.stringify(config), { mode: 0o600 });
  const ask = (team: string, ...args: string[]) =>
    sluice(...args, `--team=${team}`, `--kubeconfig=${kubeconfig}`);
  try {
    await assert.rejects(ask(SHOP, "status"), /you may not read the Team/);
    const binding = [`--role=${SHOP}-viewer`, `--serviceaccount=${BLOG}:default`];
    await kubectl("-n", PLATFORM, "create", "rolebinding", "person", ...binding);
    assert.match(await eventually(() => ask(SHOP, "status")), /note/);
    assert.match(await ask(SHOP, "explain", `note/${SHOP}-0`, "-n", SHOP), /last run/i);
    const capture = join(dir, "person.jsonl");
    await ask(SHOP, "record", "--since=1h", `--out=${capture}`);
    assert.match(readFileSync(capture, "utf8"), new RegExp(`${SHOP}-0`));
    await assert.rejects(ask(BLOG, "status"), /you may not read the Team/);

    await assert.rejects(ask(SHOP, "pause", "note"), /you may not pause/);
    const second = [`--role=${SHOP}-oncall`, `--serviceaccount=${BLOG}:default`];
    await kubectl("-n", PLATFORM, "create", "rolebinding", "on-call", ...second);
    assert.match(await eventually(() => ask(SHOP, "pause", "note")), /Runs that are under way finish\.\s*$/);
    assert.match(await ask(SHOP, "status"), /paused: all keys, by system:serviceaccount:/);
    assert.match(await ask(SHOP, "resume", "note"), /^Resumed note/);
    assert.match(await ask(SHOP, "retry", "note", `${SHOP}/${SHOP}-0`), /^Queued 1 key/);
  } finally {
    rmSync(kubeconfig);
    await kubectl("-n", PLATFORM, "delete", "rolebinding", "person", "on-call", "--ignore-not-found");
  }
}
