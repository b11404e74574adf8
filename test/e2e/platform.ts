// The chart's life: install, upgrade, uninstall, install again, and the removal of all that is left.
import assert from "node:assert/strict";
import { eventually } from "../support/wait.js";
import { noteOf, underChanges } from "./changes.js";
import { expectRelease, rolledOut, teamsReady } from "./functions.js";
import { imageOf } from "./images.js";
import { BLOG, namespace, OURS, PATIENCE_MS, PLATFORM, SHOP, TEAMS, TIMEOUT, type Tools } from "./tools.js";

const TEAM_KIND = "teams.kube-sluice.dev";
const NOTE_KIND = "notes.e2e.kube-sluice.dev";
const ALL_OURS = [PLATFORM, ...TEAMS];

/** What the cluster has of Sluice or of this test, and whether this test made it. */
export async function findInstall({ kubectl, get }: Tools): Promise<{ found: string[]; isOurs: boolean }> {
  const names = [
    `crd/${TEAM_KIND}`,
    "clusterrole/sluice-forwarder",
    ...ALL_OURS.map((name) => `namespace/${name}`),
  ];
  const found = (await kubectl("get", ...names, "--ignore-not-found", "--output=name")).match(/\S+/g) ?? [];
  return { found, isOurs: Boolean((await get(`namespace/${PLATFORM}`))?.metadata.labels?.[OURS]) };
}

export async function platformReady({ kubectl }: Tools): Promise<void> {
  for (const workload of ["statefulset/nats", "deployment/forwarder", "deployment/teams"])
    await kubectl("-n", PLATFORM, "rollout", "status", workload, TIMEOUT);
}

async function helm(tools: Tools, verb: "install" | "upgrade", tagSuffix = ""): Promise<void> {
  const { repository, tag } = await imageOf(tools, "kube-sluice");
  const image = `--set=image.repository=${repository},image.tag=${tag}${tagSuffix}`;
  await tools.helm(verb, "sluice", "infra/chart", image, ...tools.values, "--wait", TIMEOUT);
}

export async function install(tools: Tools): Promise<void> {
  assert.deepEqual(
    (await findInstall(tools)).found,
    [],
    "an earlier run is still there: --steps clean removes it",
  );
  await tools.apply(namespace(PLATFORM));
  await helm(tools, "install");
}

/** A new tag replaces every Pod. */
export const upgrade = (tools: Tools) =>
  underChanges(tools, async () => {
    const uids = async (...what: string[]): Promise<string[]> =>
      (await tools.get("-n", PLATFORM, ...what)).items.map(({ metadata }: any) => metadata.uid);
    const before = await uids("pods");
    await helm(tools, "upgrade", "-next");
    await platformReady(tools);
    await eventually(async () => !(await uids("pods")).some((uid) => before.includes(uid)), PATIENCE_MS);
  });

export async function uninstall(tools: Tools): Promise<void> {
  const { get, kubectl } = tools;
  const usersObjects = async () =>
    (await get(`${TEAM_KIND},${NOTE_KIND},configmaps`, "--all-namespaces")).items
      .filter(({ metadata }: any) => metadata.name.startsWith("e2e-") && !metadata.deletionTimestamp)
      .map(({ metadata }: any) => metadata.uid);
  const before = await usersObjects();
  await tools.helm("uninstall", "sluice", "--wait", TIMEOUT);
  await kubectl("-n", PLATFORM, "wait", "--for=delete", "pods", "--all", TIMEOUT);
  assert.deepEqual(await usersObjects(), before);

  // Hooks go on judging writes, also in workers that start with no platform.
  await kubectl("-n", BLOG, "rollout", "restart", "deployment/note");
  await rolledOut(tools, BLOG);
  for (const team of TEAMS) {
    await tools.apply(noteOf(team, `${team}-0`, "written with no platform"));
    await expectRelease(tools, team, "hooked");
  }
}

/** The Teams are served again, and what changed in between is reconciled. */
export async function reinstall(tools: Tools): Promise<void> {
  await helm(tools, "install");
  await teamsReady(tools);
  for (const team of TEAMS) {
    const condition = "--for=jsonpath={.status.text}=written with no platform";
    await tools.kubectl("-n", team, "wait", `${NOTE_KIND}/${team}-0`, condition, TIMEOUT);
  }
}

/** Its viewer goes with it, and its running workers are shut out. */
export async function deleteTeam({ kubectl }: Tools): Promise<void> {
  await kubectl("delete", TEAM_KIND, SHOP, TIMEOUT);
  await kubectl("-n", PLATFORM, "wait", "--for=delete", `role/${SHOP}-viewer`, TIMEOUT);
  await eventually(
    async () => assert.match(await kubectl("-n", SHOP, "logs", "deployment/note"), /there is no Team/),
    PATIENCE_MS,
  );
}

/** The steps of docs/platform.md for removing Sluice for good, and the functions' objects outside their namespaces. */
export async function clean(tools: Tools): Promise<void> {
  const { kubectl, get } = tools;
  const remove = (...what: string[]) => kubectl("delete", ...what, "--ignore-not-found", TIMEOUT);
  await tools.helm("uninstall", "sluice", "--ignore-not-found", "--wait", TIMEOUT);
  await kubectl("-n", PLATFORM, "wait", "--for=delete", "pods", "--all", TIMEOUT);
  if (await get(`crd/${TEAM_KIND}`)) {
    for (const { metadata } of (await get(TEAM_KIND))?.items ?? [])
      await kubectl(
        "patch",
        TEAM_KIND,
        metadata.name,
        "--type=merge",
        '--patch={"metadata":{"finalizers":null}}',
      );
  }
  await remove("crd", TEAM_KIND, NOTE_KIND);
  await remove("namespace", ...TEAMS);
  const kinds =
    "clusterroles,clusterrolebindings,validatingwebhookconfigurations,mutatingwebhookconfigurations";
  const left = (await kubectl("get", kinds, "--output=name"))
    .split("\n")
    .filter((name) =>
      TEAMS.some((team) => name.includes(`/sluice:${team}:`) || name.endsWith(`.${team}.sluice`)),
    );
  if (left.length > 0) await remove(...left);
  // Last, since its label says whose the rest is.
  await remove("namespace", PLATFORM);
}
