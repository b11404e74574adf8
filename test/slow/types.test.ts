import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { accessOf, kubeconfigFor } from "../support/cluster.js";
import { typeErrors } from "../support/compile.js";
import {
  admin,
  cluster,
  eventually,
  namespace,
  ROOT,
  serviceAccount,
  sluice,
  system,
  tempDir,
} from "../support/index.js";
import { parseYaml } from "../support/manifests.js";

const OWN = join(ROOT, "test/slow/types/crds.yaml");
const OTHERS = join(ROOT, "../shared/crds");
const read = (path: string) => readFileSync(path, "utf8");

async function command(args: string[], env = {}, cwd = ROOT) {
  const run = sluice(args, env, { cwd });
  expect([(await run.exited).code, run.stderr]).toEqual([0, ""]);
  return run.stdout;
}

let kinds: string;
beforeAll(async () => {
  kinds = await command(["types", OWN]);
  for (const crd of parseYaml(read(OWN))) await admin.installCrd(crd);
});

it("gives types that take the right fields and refuse the wrong ones", async () => {
  const use = read(join(ROOT, "test/slow/types/use.ts"));
  expect(await typeErrors({ "kinds.ts": kinds, "use.ts": use })).toBe("");
  expect(kinds).not.toMatch(/[^\P{C}\n]|\p{Zl}/u);
  expect(kinds).toMatch(/@deprecated use v1 .*\nexport const MouseV1beta1_2 /);
});

it("gives types for other projects' CRDs, which take those projects' samples", async ({ skip }) => {
  skip(!existsSync(OTHERS), "the operators' CRDs are not in ../shared/crds");
  const files = readdirSync(OTHERS, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".yaml"))
    .map((name) => join(OTHERS, name));
  const objects = files.flatMap((file) => parseYaml(read(file)));
  const names = objects.flatMap(({ spec }) => spec?.names?.kind ?? []);
  const samples = objects.filter(({ kind }) => names.includes(kind));
  expect(samples.length).toBeGreaterThan(0);
  const use = [
    `import type { Context } from "kube-sluice";`,
    `import * as kinds from "./kinds.js";`,
    `declare const ctx: Context;`,
    ...samples.map(
      ({ kind, spec }) =>
        `await ctx.apply({ ...kinds.${kind}, metadata: { name: "a" }, spec: ${JSON.stringify(spec)} });`,
    ),
    ...names.flatMap((kind) => [
      "// @ts-expect-error",
      `void (await ctx.list(kinds.${kind}))[0]?.spec?.misspelt;`,
      `void (await ctx.list(kinds.${kind}))[0]?.spec;`,
    ]),
  ];
  const generated = await command(["types", ...files]);
  expect(await typeErrors({ "kinds.ts": generated, "use.ts": use.join("\n") })).toBe("");
});

it("writes the same from a cluster as from the files, and says so if it may not list CRDs", async () => {
  const args = ["types", "--cluster", "--group", "zoo.example.com,9-a-side.example.com"];
  expect(await command(args, { KUBECONFIG: cluster.kubeconfig })).toBe(kinds);

  const refused = sluice(args, { KUBECONFIG: (await serviceAccount(await namespace(), [])).kubeconfig });
  expect((await refused.exited).code).toBe(1);
  expect(refused.output).toMatch(/^sluice: cannot list CustomResourceDefinition.*forbidden.*\n$/);
});

it("gives kinds that a worker can use with the RBAC of sluice manifests, and no more", async () => {
  const dir = tempDir({
    "kinds.ts": kinds,
    "index.ts": `import { defineFunction } from "kube-sluice";
      import { KeeperZooExampleCom as Keeper, Mouse } from "./kinds.js";
      export default defineFunction({
        name: "zoo",
        for: Mouse,
        rights: [{ kind: Keeper, verbs: ["get", "create", "patch"] }],
        async reconcile({ metadata }, ctx) {
          await ctx.apply({ ...Keeper, metadata: { name: metadata.namespace }, shift: 2 }, { owner: "none" });
          return { status: { phase: "Awake" } };
        },
      });`,
  });
  const file = join(dir, "index.ts");
  const sys = await system();
  const flags = ["-n", sys.ns, "--image", "zoo", "--watch-namespace", sys.ns];
  const objects = parseYaml(await command(["manifests", "index.ts", ...flags], {}, dir));
  expect(objects.map(({ kind }) => kind)).not.toContain("CustomResourceDefinition");
  for (const object of objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)))
    await admin.apply(object);

  sys.forwarder();
  const worker = sys.worker(file, { KUBECONFIG: await kubeconfigFor(await accessOf(`${sys.ns}/zoo`)) });
  const mouse = await admin.create({
    apiVersion: "zoo.example.com/v1",
    kind: "Mouse",
    metadata: { name: "a", namespace: sys.ns },
    spec: { name: "a", port: 1 },
  });
  await eventually(async () => expect((await admin.get(mouse)).status.phase).toBe("Awake"));
  expect(await admin.get({ apiVersion: mouse.apiVersion, kind: "Keeper", name: sys.ns })).toMatchObject({
    shift: 2,
  });
  expect(worker.output).not.toMatch(/unknown field/);
});
