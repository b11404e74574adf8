// Sluice's YAML against the real kubectl. Each test puts all its values in one file, since kubectl is slow to start.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { readManifests } from "../../infra/local/dev/manifests.js";
import { findPrograms } from "../../infra/local/install/index.js";
import { toYaml } from "../../infra/manifests/yaml.js";
import { parseExact, stringifyExact } from "../../shared/util/exact-json.js";
import { readAll } from "../support/capture.js";
import { cluster, tempDir } from "../support/index.js";

const { kubectl } = await findPrograms(["kubectl"]);
const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) => fc.sample(arbitrary, { seed: 1, numRuns });

const HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: { name: a }\n";
const thing = (spec: unknown) => ({
  apiVersion: "example.com/v1",
  kind: "Thing",
  metadata: { name: "a" },
  spec,
});

/** Has kubectl read one object and print it again. */
const printed = (input: string, format: "json" | "yaml"): string =>
  execFileSync(
    kubectl,
    [`--kubeconfig=${cluster.kubeconfig}`, "label", "--local", "-f", "-", "a=b", "-o", format],
    { input, encoding: "utf8", env: { HOME: tempDir() }, maxBuffer: Infinity },
  );
const kubectlReads = (text: string) => (parseExact(printed(text, "json")) as any).spec;

/** Compares item by item, so that a failure shows one input. */
function expectEach(actual: unknown, expected: unknown[], inputs = expected): void {
  expect(actual).toHaveLength(inputs.length);
  inputs.forEach((input, index) => expect(actual![index], stringifyExact(input)).toEqual(expected[index]));
}

async function expectSluiceReads(text: string, expected: unknown[], inputs?: unknown[]): Promise<void> {
  const file = join(tempDir({ "a.yaml": text }), "a.yaml");
  expectEach((await readManifests(file))[0]!.spec, expected, inputs);
  const { records } = await readAll(file);
  expectEach((records.find(({ type }) => type === "snapshot") as any).object.spec, expected, inputs);
}

/** `items` are the YAML of one list item each. */
async function expectAsKubectl(items: string[]): Promise<void> {
  const text = `${HEAD}spec:\n${items.map((item) => `- ${item}\n`).join("")}`;
  await expectSluiceReads(text, kubectlReads(text), items);
}

const joined = (parts: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength }).map((all) => all.join(""));

const WORDS =
  `. e2 E5 8e47290 y Y n N yes Yes yEs NO on ON oFF True tRUE Null nULL ~ ~a = 0644 0o17 08 0x1F 0X1f 0b11 0b-11
  1_000 _1 .5_0 ._5 1e3 1e-400 -0 -0.0 +.5 1. 1.10 1e21 12:30 1:30:00.5 2024-01-02 2024-01-02T03:04:05Z .Nan inf`.split(
    /\s+/,
  );
const nearNumbers = joined([..."0011789..__eE+-xob:af", "0x", "0o", "0b", "47"], 6);
const plain = [...WORDS, ...new Set(sample(nearNumbers, 2000))].filter((text) => !/^-$|:$/.test(text));

const PIECES = [
  ..."ab1  \n\n\t\r#:-'\"\\|>[{,&*!%@`?é😀\0\x7f\x85\xa0\ufeff\uffff",
  "---",
  "...",
  "<<",
  ": ",
];
const texts = [
  ...plain.slice(0, 400),
  ...sample(joined(PIECES, 7), 600),
  ...sample(joined(["word ", "a\n", " "], 60), 30),
];
const numbers = sample(
  fc.oneof(fc.maxSafeInteger(), fc.double({ min: -1e15, max: 1e15, noNaN: true })),
  200,
).map((number) => number + 0);
const separated = ["a\u2028b", "a\u2029\u2028b", "a\u2028b\nc\n", " a\n\nb\u2029 c"];
const values = [...[...texts, ...separated].flatMap((text) => [text, { [text]: text }]), ...numbers, 1e300];

it("reads plain values as kubectl does", () => expectAsKubectl(plain));

it("keeps each digit of a 64-bit integer, as kubectl does", async () => {
  const integers = [1234567890123456789n, ...sample(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), 200)];
  await expectAsKubectl([...integers.map(String), "0x7fff_ffff_ffff_ffff", "10000000000000000000", "1e30"]);
  const json = stringifyExact(thing(integers));
  await expectSluiceReads(json, kubectlReads(json));
});

it("reads keys as kubectl does", () =>
  expectAsKubectl(
    [...plain, ".inf", "-.Inf", ".nan", ...numbers.map((number) => number.toExponential())]
      .filter((key) => !["~", "Null"].includes(key))
      .map((key) => `${key}: a`),
  ));

it("reads merges as kubectl does", () => {
  const merges = ["*a", "*b", "*c", "[*a, *b]", "[*b, *c, *a]", "{ q: 4 }", "[]"].map((it) => `<<: ${it}`);
  const entries = fc.shuffledSubarray([...merges, "p: 0", "q: 0", "r: 0", '"<<": *a'], { maxLength: 4 });
  return expectAsKubectl([
    "&a { p: 1, q: 1 }",
    "&b { q: 2, r: { s: 2 } }",
    "&c { p: 3, <<: *b, r: { t: 3 } }",
    ...sample(entries, 200).map((all) => `{ ${all.join(", ")} }`),
    "[&a 5, *a, *c, { *a : 1 }]",
  ]);
});

it("reads tags, blocks and flow collections as kubectl does", () => {
  const lines = fc.array(fc.constantFrom("  a", "  b ", "   c", "", "  ", "    ", "  # d", "  \te"), {
    maxLength: 4,
  });
  const blocks = fc.tuple(fc.constantFrom("|", "|-", "|+", ">", ">-", ">+", "|2"), lines);
  return expectAsKubectl([
    ...[
      "!!str 1",
      "!!int '0x10'",
      "!!float 1",
      "!!bool 'yes'",
      "!!null ''",
      "!!binary aGk=",
      "! 1",
      "!own 1",
    ],
    ...["!!timestamp 2024-01-02", "!!set { a, b }", "!!omap [a: 1]", "{ __proto__: 1 }", "<<", "'a'#b"],
    ...["[fd00::, a:b, c: d]", "{ a:, b:c, d, e: }", "a\n  b\n\n  c", '"a \\\n  b\\x41\\N"'],
    ...sample(blocks, 300).map(([header, rest]) => [header, "  first", ...rest].join("\n")),
  ]);
});

it("reads what kubectl prints as kubectl does", async () => {
  // kubectl cannot print these characters, nor read back a key "<<" that it has printed.
  const given = values.filter((value) => !/[\x7f-\x9f\uffff]|"<<":/.test(JSON.stringify(value)));
  const text = printed(JSON.stringify(thing(given)), "yaml");
  await expectSluiceReads(text, kubectlReads(text));
});

it("writes YAML that kubectl and Sluice read as it was meant", async () => {
  const text = toYaml([thing(values)]);
  expectEach(kubectlReads(text), values);
  await expectSluiceReads(text, values);
});
