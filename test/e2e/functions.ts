// The teams, and their function: deploying it, rolling it out, and undoing that.
import assert from "node:assert/strict";
import { join } from "node:path";
import { ROOT } from "../support/process.js";
import { eventually } from "../support/wait.js";
import { noteOf, underChanges } from "./changes.js";
import { imageOf, PROJECT } from "./images.js";
import { BLOG, namespace, PATIENCE_MS, run, SHOP, TEAMS, TIMEOUT, type Tools } from "./tools.js";

type Release = "plain" | "hooked";

const NOTES = "notes.e2e.kube-sluice.dev";

export const teamsReady = ({ kubectl }: Tools) =>
  kubectl("wait", "--for=condition=Ready", TIMEOUT, ...TEAMS.map((team) => `teams.kube-sluice.dev/${team}`));

export async function addTeams(tools: Tools): Promise<string> {
  const { apply, kubectl } = tools;
  for (const team of TEAMS) await apply(namespace(team));
  await kubectl("-n", BLOG, "create", "serviceaccount", "note", "--save-config");
  const started = performance.now();
  const members = { [SHOP]: { namespace: SHOP }, [BLOG]: { serviceAccount: `${BLOG}/note` } };
  for (const [name, member] of Object.entries(members))
    await apply({
      apiVersion: "kube-sluice.dev/v1",
      kind: "Team",
      metadata: { name },
      spec: { members: [member] },
    });
  await teamsReady(tools);
  return `both were Ready ${((performance.now() - started) / 1000).toFixed(1)} s after the first apply`;
}

async function release(tools: Tools, team: string, name: Release): Promise<void> {
  const { repository, tag } = await imageOf(tools, "e2e-note");
  const flags = [`--team=${team}`, `--namespace=${team}`, `--watch-namespace=${team}`];
  const args = [join(ROOT, "dist/infra/cli/main.js"), "manifests", `${name}.ts`, ...flags];
  await tools.apply(await run(process.execPath, [...args, `--image=${repository}:${tag}`], { cwd: PROJECT }));
}

/** Until the Deployment has rolled out, and its old Pods are gone. */
export async function rolledOut({ kubectl, get }: Tools, team: string): Promise<void> {
  await kubectl("-n", team, "rollout", "status", "deployment/note", TIMEOUT);
  await eventually(async () => (await get("-n", team, "pods")).items.length === 2, PATIENCE_MS);
}

/** That release has reconciled every Note, and its hooks, if it has any, judge writes. */
export async function expectRelease({ get, kubectl }: Tools, team: string, name: Release): Promise<void> {
  await eventually(async () => {
    const { items } = await get("-n", team, NOTES);
    assert.deepEqual([...new Set(items.map(({ status }: any) => status?.release))], [name]);
  }, PATIENCE_MS);
  const write = (text: string) => {
    const patch = `--patch=${JSON.stringify({ metadata: { annotations: null }, spec: { text } })}`;
    return kubectl(
      "-n",
      team,
      "patch",
      NOTES,
      `${team}-0`,
      "--type=merge",
      patch,
      "--dry-run=server",
      "-ojson",
    );
  };
  await eventually(async () => {
    const { annotations } = JSON.parse(await write("good")).metadata;
    assert.equal(annotations?.release, name === "hooked" ? name : undefined);
    if (name === "hooked") await assert.rejects(write(""), /a Note cannot be empty/);
    else await write("");
  });
}

/** The shop starts with no hooks, so that a rollout can add them. */
export async function deploy(tools: Tools): Promise<void> {
  const releases = [
    [SHOP, "plain"],
    [BLOG, "hooked"],
  ] as const;
  for (const [team, name] of releases) await release(tools, team, name);
  for (const [team, name] of releases) {
    await rolledOut(tools, team);
    const items = [0, 1, 2].map((index) => noteOf(team, `${team}-${index}`, "first"));
    await tools.apply({ apiVersion: "v1", kind: "List", items });
    await expectRelease(tools, team, name);
  }
}

export const rollOut = (tools: Tools) =>
  underChanges(tools, async () => {
    await release(tools, SHOP, "hooked");
    await rolledOut(tools, SHOP);
    await expectRelease(tools, SHOP, "hooked");
  });

/** Back to the release with no hooks, and then forward again. */
export const undo = (tools: Tools) =>
  underChanges(tools, async () => {
    for (const name of ["plain", "hooked"] as const) {
      await tools.kubectl("-n", SHOP, "rollout", "undo", "deployment/note");
      await rolledOut(tools, SHOP);
      await expectRelease(tools, SHOP, name);
    }
  });
