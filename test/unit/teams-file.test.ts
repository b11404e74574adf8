import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { followTeamsFile, readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { newSeed } from "../../shared/adapters/nats/nkeys.js";
import { UsageError } from "../../shared/api/errors.js";
import { cleanup, eventually, tempDir } from "../support/index.js";

const DEFAULTS = { url: "nats://me:hunter2@127.0.0.1:1" };
const SEED = newSeed();
const team = (name: string, nats = `url: "nats://${name}:hunter2@127.0.0.1:4222"`) =>
  `  - name: ${name}\n    serviceAccount: ${name}/reconciler   # namespace/name\n    nats: { ${nats} }\n`;
const fileOf = (...teams: string[]) => `teams:\n${teams.join("")}`;
const save = (text: string) =>
  join(tempDir({ "teams.yaml": text, "a.nk": SEED, "copy.nk": `${SEED}\n`, "ca.crt": "" }), "teams.yaml");

describe("reading a teams file", () => {
  const clean = fileOf(team("b"));
  it.each([
    clean,
    `\uFEFF${clean.replaceAll("\n", "\r\n")}`,
    `---\nversion: 1\n${clean.trimEnd()}`,
    `${clean}---`,
    `# Teams\n---\n---\n${clean}---\n# No more\n`,
  ])("gives the same teams however it was saved (%#)", async (text) => {
    expect(await readTeamsFile(save(text), DEFAULTS)).toEqual([
      {
        name: "b",
        members: [{ namespace: "b", name: "reconciler" }],
        nats: { url: "nats://b:hunter2@127.0.0.1:4222" },
      },
    ]);
  });

  it("takes each value as the text that is written, and a written key over a merged one", async () => {
    const file = save(`teams:
  - &first { name: no, serviceAccount: a/a, nats: { url: "a:x@127.0.0.1" } }
  - { name: 007, nats: { url: "b:x@127.0.0.1" }, <<: *first }
  - { <<: *first, name: 8e47290, nats: { url: "c:x@127.0.0.1" } }`);
    expect((await readTeamsFile(file, DEFAULTS)).map(({ name }) => name)).toEqual(["no", "007", "8e47290"]);
  });

  it("lends a team with no URL the default server and TLS, but never the login", async () => {
    vi.stubEnv("TEAM_URL", "nats://c:x@127.0.0.1:3");
    cleanup(() => vi.unstubAllEnvs());
    const file = save(fileOf(team("a", "nkeyFile: a.nk"), team("b", ""), team("c", "urlEnv: TEAM_URL")));
    const lent = { url: "tls://127.0.0.1:1,127.0.0.1:2", caFile: join(dirname(file), "ca.crt"), replicas: 3 };
    const defaults = {
      ...lent,
      url: "tls://me:p@ss@127.0.0.1:1, me:p@ss@127.0.0.1:2",
      credsFile: "c",
      nkeyFile: "n",
    };
    expect((await readTeamsFile(file, defaults)).map(({ nats }) => nats)).toEqual([
      { ...lent, nkeyFile: join(dirname(file), "a.nk") },
      lent,
      { url: "nats://c:x@127.0.0.1:3" },
    ]);
  });

  const bomb = Array.from({ length: 9 }, (_, i) => `k${i + 1}: &k${i + 1} [${`*k${i},`.repeat(9)}]`).join(
    "\n",
  );
  it.each([
    ["", /line 1: the file must be a mapping/],
    ["teams:\n", /line 1: teams must be a list; to serve no team/],
    ["shards: 2\nversion: 2\n", /line 2: version 2 needs a newer Sluice/],
    ["teams: []\n---\nteams: []\n", /line 2: not valid YAML \(multiple docs/],
    [clean.replace("serviceAccount", "serviceaccount"), /line 3: unknown key "serviceaccount"/],
    [clean.replace("b/reconciler", "reconciler"), /line 3: serviceAccount must be namespace\/name/],
    [fileOf(team("Team_B")), /line 2: name must be/],
    [`${clean}    storage: 10\n`, /line 5: storage must be a size/],
    [fileOf(team("b"), team("b")), /line 5: two teams are named b/],
    [fileOf(team("b"), team("c", "url: b:other@localhost")), /line 7: team c: .*same NATS login as team b/],
    [fileOf(team("b", "nkeyFile: a.nk"), team("c", "nkeyFile: copy.nk")), /same NATS login/],
    [fileOf(team("b", ""), team("c", "")), /team c: it has no NATS login, nor has team b/],
    [fileOf(team("b", "url: b:hunter2@127.0.0.1, nkeyFile: a.nk")), /give one login/],
    [fileOf(team("b", "nkeyFile: gone.nk")), /line 4: team b: cannot read .*gone.nk/],
    [fileOf(team("b", `nkeyFile: ${SEED}`)), /nats.nkeyFile must be the path/],
    [fileOf(team("b", "urlEnv: NOT_SET")), /the variable NOT_SET is not set/],
    [fileOf(team("b", "urlEnv: nats://b:hunter2@127.0.0.1")), /must be the name of a variable/],
    [fileOf(team("b", "url:nats://b:hunter2@127.0.0.1")), /line 4: unknown key;/],
    [fileOf(team("b", 'url: "nats://b:hunter2/@127.0.0.1"')), /line 4: team b: the NATS URL must/],
    [fileOf(team("b", 'url: "nats://b:hunter2@127')), /not valid YAML/],
    [fileOf(team("b", "url: !env hunter2")), /line 4: not valid YAML \(unknown tag/],
    [fileOf(team("b", "url: *hunter2")), /alias has no anchor/],
    [`k0: &k0 [x]\n${bomb}`, /aliases expand over 2000 times/],
    ["[".repeat(20_000), /not valid YAML/],
    [fileOf(...Array.from({ length: 501 }, (_, i) => team(`t${i}`))), /more than 500/],
    [`${clean}#${"x".repeat(300_000)}`, /larger than 256 KiB/],
  ])("refuses a bad file in one line that holds no secret (%#)", async (text, message) => {
    const file = save(text);
    const error = await readTeamsFile(file, DEFAULTS).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(message);
    expect(error.message).toContain(file);
    expect(error.message).not.toMatch(new RegExp(`\n|hunter2|${SEED}`));
  });
});

describe("following a teams file", () => {
  let polls = 0;
  /** Cuts each wait between two looks at the file short, and counts it. */
  const hurried = Object.create(systemClock, {
    sleep: { value: (_, signal) => (polls++, systemClock.sleep(5, signal)) },
  });

  function follow(file: string) {
    const [seen, errors] = [[] as string[], [] as string[]];
    const stop = new AbortController();
    const log: any = { error: (line: string) => errors.push(line), info() {} };
    const done = followTeamsFile(file, DEFAULTS, { clock: hurried, log, signal: stop.signal }, (teams) =>
      seen.push(teams.map(({ name }) => name).join()),
    );
    cleanup(() => (stop.abort(), done));
    return { seen, errors, sees: (names: string) => eventually(() => seen.at(-1) === names) };
  }

  it("keeps the last good teams through an empty, broken or missing file, and says so once", async () => {
    const file = save(fileOf(team("a")));
    const { seen, errors, sees } = follow(file);
    await sees("a");
    const faults = [
      () => writeFileSync(file, ""),
      () => writeFileSync(file, "teams:\n  - na"),
      () => rmSync(file),
    ];
    for (const [index, fault] of faults.entries()) {
      fault();
      await eventually(() => errors.length > index);
    }
    const seenAt = polls;
    await eventually(() => polls > seenAt + 10);
    expect(errors).toHaveLength(3);
    writeFileSync(`${file}.new`, "teams: []");
    renameSync(`${file}.new`, file);
    await sees("");
    expect(seen).toEqual(["a", ""]);
  });

  it("follows a mounted volume's swap of links, and waits for a key that comes late", async () => {
    const dir = tempDir();
    const mount = (version: string, text: string) => {
      mkdirSync(join(dir, version));
      writeFileSync(join(dir, version, "teams.yaml"), text);
      symlinkSync(version, join(dir, "..next"));
      renameSync(join(dir, "..next"), join(dir, "..data"));
    };
    mount("..1", fileOf(team("a")));
    symlinkSync("..data/teams.yaml", join(dir, "teams.yaml"));
    const { errors, sees } = follow(join(dir, "teams.yaml"));
    await sees("a");
    mount("..2", fileOf(team("a"), team("b", "nkeyFile: b.nk")));
    await eventually(() => errors.length === 1);
    writeFileSync(join(dir, "b.nk"), SEED);
    await sees("a,b");
  });
});
