// Runs write to their primary, their child and what they listed, while others edit the same objects. The seed fixes
// the scripts and the edits, and the servers the interleaving. RACE_SEED and RACE_KEYS try others.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, it } from "vitest";
import { admin, ConfigMap, consistently, eventually, ROOT, system } from "../support/index.js";
import { theirs } from "../support/scripted.mjs";

const Service = { apiVersion: "v1", kind: "Service" };
const seed = Number(process.env.RACE_SEED ?? 1);
const KEYS = Number(process.env.RACE_KEYS ?? 40);
const AT_ONCE = 10;

const write = fc.record({
  verb: fc.constantFrom("apply", "merge", "json", "status", "delete", "get"),
  on: fc.constantFrom("primary", "child", "listed", "unlisted"),
});
const scenario = fc.record({
  script: fc.array(
    fc.record({
      waitMs: fc.integer({ min: 20, max: 80 }),
      together: fc.array(write, { minLength: 1, maxLength: 3 }),
    }),
    {
      minLength: 1,
      maxLength: 3,
    },
  ),
  edits: fc.array(
    fc.record({
      waitMs: fc.nat(60),
      on: fc.constantFrom("primary", "child", "listed"),
      how: fc.constantFrom("note", "unnote", "append", "toggle"),
    }),
    { minLength: 2, maxLength: 4 },
  ),
});

it(`at rest, each key's last run has seen the final state, and nothing loops (seed ${seed})`, async () => {
  const sys = await system();
  const file = join(ROOT, "test/support/scripted.mjs");
  await sys.start(file);
  sys.worker(file);

  async function play(name: string, { script, edits }) {
    const listed = (index, labels) => ({
      ...ConfigMap,
      metadata: {
        name: `${name}-${index}`,
        namespace: sys.ns,
        labels,
        annotations: { theirs: "0" },
        finalizers: ["example.com/kept"],
      },
    });
    const targets = {
      listed: await admin.create(listed(0, { for: name })),
      other: await admin.create(listed(1, {})),
      primary: await sys.widget(
        name,
        { script, items: [{ name: "ours" }] },
        { annotations: { theirs: "0" } },
      ),
      child: { ...Service, name, namespace: sys.ns },
    };
    await eventually(() => sys.runs(name).length > 0);
    await admin.patch(targets.child, { metadata: { annotations: { theirs: "0" } } });
    let isListed = false;
    for (const [index, { waitMs, on, how }] of edits.entries()) {
      await sleep(waitMs);
      const item = { name: `theirs-${index}`, ...(on === "child" && { port: 10 + index }) };
      if (how === "toggle") isListed = !isListed;
      if (how === "toggle")
        await admin.patch(targets.other, { metadata: { labels: { for: isListed ? name : null } } });
      else if (how === "append" && on !== "listed")
        await admin.patch(targets[on], [
          { op: "add", path: `/spec/${on === "child" ? "ports" : "items"}/-`, value: item },
        ]);
      else
        await admin.patch(targets[on], {
          metadata: { annotations: { theirs: how === "unnote" ? null : `${index + 1}` } },
        });
    }
    return targets;
  }

  const scenarios = fc.sample(scenario, { seed, numRuns: KEYS });
  const played: any[] = [];
  for (let from = 0; from < KEYS; from += AT_ONCE) {
    const batch = scenarios.slice(from, from + AT_ONCE);
    played.push(...(await Promise.all(batch.map((one, index) => play(`key-${from + index}`, one)))));
  }

  const lastSeen = (name) =>
    sys.workers
      .flatMap((worker) =>
        worker.logsMatching(({ msg, object }) => msg === "saw" && object === `${sys.ns}/${name}`),
      )
      .sort((a, b) => +new Date(a.time) - +new Date(b.time))
      .at(-1).saw;
  for (const [index, { primary, child }] of played.entries()) {
    const { name } = primary.metadata;
    const final = {
      primary: theirs(await admin.get(primary)),
      child: theirs(await admin.get(child)),
      listed: (await admin.list(ConfigMap, sys.ns, `for=${name}`)).map(theirs),
    };
    await eventually(() => expect(lastSeen(name), JSON.stringify(scenarios[index])).toEqual(final));
  }
  await sys.idle();
  const runs = sys.runs().length;
  await consistently(() => expect(sys.runs()).toHaveLength(runs));
  expect(sys.runs().filter(({ msg }) => msg !== "reconciled")).toEqual([]);
});
