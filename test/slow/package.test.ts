// Installs the package as users do, outside the checkout, and follows the tutorial with it. It needs the npm registry,
// or a warm npm cache.
import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { followTutorial } from "../docs/tutorial.js";
import { ROOT, tempDir } from "../support/index.js";

const SLOW = { timeout: 600_000 };
const TYPED = `
import { type Context, defineKind, z } from "kube-sluice";
export const Note = defineKind({ apiVersion: "example.com/v1", kind: "Note", spec: z.object({ text: z.string() }) });
export async function use(ctx: Context) {
  // @ts-expect-error text is a string
  const text: number | undefined = (await ctx.get(Note, { name: "a" }))?.spec.text;
  // @ts-expect-error misspelt
  await ctx.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, date: { text } });
}`;

const env = {
  // `npm test` exports settings, such as its prefix, that would point a nested npm back at the checkout.
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name)),
  ),
  // As variables, these also reach the npm that prepares a package from git.
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
};

async function run(cwd: string, command: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

// The working tree as a repository, whatever is committed.
let repo: string;
function edit(name: string, change: (json: any) => unknown) {
  const json = JSON.parse(readFileSync(join(repo, name), "utf8"));
  change(json);
  writeFileSync(join(repo, name), JSON.stringify(json));
}

beforeAll(async () => {
  repo = tempDir();
  for (const name of readdirSync(ROOT).filter((name) => !/^(\.git|node_modules|dist|test)$/.test(name))) {
    cpSync(join(ROOT, name), join(repo, name), { recursive: true });
  }
  // Installing from git installs the development tools and builds. The checkout's own build has checked the types, and
  // no linter or test runner takes part.
  edit("tsconfig.json", ({ compilerOptions }) => (compilerOptions.noCheck = true));
  const builds = (path: string) => /(^|node_modules\/)(typescript|@types\/node|undici-types)$/.test(path);
  edit("package.json", ({ devDependencies }) => {
    for (const name of Object.keys(devDependencies)) if (!builds(name)) delete devDependencies[name];
  });
  edit("package-lock.json", ({ packages }) => {
    for (const path of Object.keys(packages)) if (packages[path].dev && !builds(path)) delete packages[path];
  });
  await run(repo, "git", "init");
  await run(repo, "git", "add", ".");
  await run(
    repo,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--no-gpg-sign",
    "--no-verify",
    "-m",
    "Copy",
  );
});

async function checkCommand(app: string) {
  writeFileSync(join(app, "wrong.ts"), 'import { z } from "kube-sluice"; export default z.string();');
  cpSync(join(ROOT, "functions/website/index.ts"), join(app, "website.ts"));
  expect(existsSync(join(app, "node_modules/kube-sluice/dist/.tsbuildinfo"))).toBe(false);

  const sluice = join(app, "node_modules/.bin/sluice");
  expect(await run(app, sluice, "--help")).toContain("forward");
  const capture = join(ROOT, "functions/website/capture.jsonl");
  await run(app, sluice, "replay", capture, "website.ts", "--html", "page.html");
  expect(readFileSync(join(app, "page.html"), "utf8")).toContain("drawTimeline");
  await expect(run(app, sluice, "run", "website.ts", "wrong.ts")).rejects.toThrow(
    "cannot load wrong.ts: its default export",
  );
}

it(
  "does all that the tutorial says, and gives its project a working command and typed imports",
  SLOW,
  async () => {
    // The test from git builds from nothing. This one packs the checkout's build.
    const app = await followTutorial(env);
    await checkCommand(app);
    writeFileSync(join(app, "typed.ts"), TYPED);

    const tsc = [
      join(ROOT, "node_modules/typescript/bin/tsc"),
      "--strict",
      "--skipDefaultLibCheck",
      "--declaration",
      "--module",
      "nodenext",
    ];
    expect(await run(app, process.execPath, ...tsc, "website.ts", "typed.ts")).toBe("");
    const script = 'import fn from "./website.js"; console.log(fn.name)';
    expect(await run(app, process.execPath, "--input-type=module", "--eval", script)).toBe("website\n");
  },
);

it("gives a working command and its types when installed from git", SLOW, async () => {
  const app = tempDir({ "package.json": '{ "type": "module" }' });
  await run(app, "npm", "install", `git+${pathToFileURL(repo)}`);
  await checkCommand(app);
  const types = (root) => readFileSync(join(root, "dist/shared/index.d.ts"), "utf8");
  expect(types(join(app, "node_modules/kube-sluice"))).toBe(types(ROOT));

  await run(app, join(app, "node_modules/.bin/sluice"), "init", "new");
  const templates = readdirSync(join(ROOT, "infra/template")).map((name) => name.replace(/^_/, "."));
  expect(readdirSync(join(app, "new")).sort()).toEqual([...templates, "package.json", "vendor"].sort());
});
