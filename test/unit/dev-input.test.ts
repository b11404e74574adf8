import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { readManifests } from "../../infra/local/dev/manifests.js";
import { shellLine } from "../../infra/local/dev/shell.js";
import { tempDir } from "../support/index.js";

const read = (content) => readManifests(join(tempDir({ "a.yaml": content }), "a.yaml"));
const yaml = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  page: |\n    café\n    two\n";
const object = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "a" },
  data: { page: "café\ntwo\n" },
};

it.each([
  ["with a BOM and CRLF", `\ufeff${yaml.replaceAll("\n", "\r\n")}`],
  ["between empty documents", `# A comment\n---\n---\n${yaml}---\n`],
  ["as JSON", JSON.stringify(object, null, "\t")],
  ["as JSON that ends in a separator", `${JSON.stringify(object)}\n---\n`],
  [
    "in a typed list",
    JSON.stringify({ apiVersion: "v1", kind: "ConfigMapList", items: [{ ...object, kind: undefined }] }),
  ],
  ["in a List", JSON.stringify({ apiVersion: "v1", kind: "List", items: [object] })],
])("reads a manifest the same %s", async (_, content) => {
  expect(await read(content)).toEqual([object]);
});

it("reads the manifests of a folder by name, but no other file and no folder inside it", async () => {
  const json = (name) => JSON.stringify({ ...object, metadata: { name } });
  const dir = tempDir({
    "3.yml": json("d"),
    "2.json": json("b") + json("c"),
    "1.yaml": yaml,
    "empty.yaml": "# Nothing yet\n",
    "README.md": "Words",
    "inner.yaml/4.yaml": json("e"),
  });
  expect((await readManifests(dir)).map(({ metadata }) => metadata.name)).toEqual(["a", "b", "c", "d"]);
  await expect(readManifests(tempDir({ "a.txt": yaml }))).rejects.toThrow("the folder has no .yaml");
  await expect(readManifests(tempDir({ "a.yaml": yaml, "b.yaml": "[" }))).rejects.toThrow(/b\.yaml: .*line/);
});

it("reads plain values as kubectl does", async () => {
  const [manifest] = await read(`${yaml}spec: [0644, yes, 2024-01-02, 12:30, 1.5]`);
  expect(manifest!.spec).toEqual([0o644, true, "2024-01-02", "12:30", 1.5]);
});

it.each([
  ["", "it holds no objects"],
  [`${yaml}---\nkind: ConfigMap\n`, "the document at line 10: apiVersion: expected text"],
  [yaml.replace("name: a", "name: 7"), "metadata.name: expected text"],
  [yaml.replace("  name", "\tname"), "at line 4"],
  [`${yaml}  page: again\n`, "at line 9 (data.page: duplicate key)"],
  [`${yaml}spec: { sizes: [1, .inf] }`, "spec.sizes[1]: JSON has no such number"],
  [`${yaml}spec: { size: !!int many }`, "spec.size: the value does not fit its tag !!int"],
  [`${yaml}spec: { size: !!binary /w== }`, "spec.size: the value does not fit its tag !!binary"],
  [`${yaml}spec: { null: 1 }`, "spec: a key is null"],
  [`${yaml}spec: { <<: 1 }`, "spec: << needs a mapping"],
  [`${yaml}spec: a\u0085 b`, "spec: a line ends in U+0085"],
  [`${yaml}spec: { id: 9223372036854775809 }`, "spec.id: Kubernetes would round this number"],
  ['{"spec": {"ids": [123456789012345678901234]}}', "spec.ids[0]: Kubernetes would round this number"],
  ["just words", "expected a Kubernetes object"],
  [Buffer.from(yaml, "latin1"), "utf-8"],
])("refuses a bad manifest in one line that names the cause (%#)", async (content, cause) => {
  const error = await read(content).catch((error) => error);
  expect(error).toMatchObject({
    name: "UsageError",
    message: expect.stringMatching(/^cannot read .*a\.yaml: .*$/),
  });
  expect(error.message).toContain(cause);
});

it("prints a command that a shell reads back word for word", () => {
  const words = fc.sample(fc.string(), { seed: 1, numRuns: 300 }).concat("it's", "~", "a\nb", "é");
  const output = execFileSync("sh", ["-c", `printf '%s\\0' ${shellLine(words)}`], {
    encoding: "utf8",
    cwd: tempDir(),
  });
  expect(output.split("\0").slice(0, -1)).toEqual(words);
});
