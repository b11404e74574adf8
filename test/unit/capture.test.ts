import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { Journal } from "../../infra/record/journal.js";
import { Redactor } from "../../infra/record/redact.js";
import { Selection } from "../../infra/record/selection.js";
import { UsageError } from "../../shared/api/errors.js";
import { encodeRecord, HEADER } from "../../shared/replay/capture/format.js";
import { readAll } from "../support/capture.js";
import { tempDir } from "../support/cleanup.js";

const SEEDED = { seed: 1, numRuns: 40 };

function read(content: string | Uint8Array, name = "input") {
  const path = join(tempDir(), name);
  writeFileSync(path, content);
  return readAll(path);
}
async function refusal(content: string | Uint8Array, name?: string) {
  const error = await read(content, name).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  return error.message;
}

const thing = (name: string, rest = {}, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, namespace: "shop", uid: name, resourceVersion: "1", ...metadata },
  ...rest,
});
const upsert = (object, at = 0) => ({ type: "upsert", at, object, partial: false });
const capture = (records) => HEADER + records.map(encodeRecord).join("");
const brief = ({ records }) =>
  records.map(({ type, object, kind, namespaces }) =>
    [type, object?.metadata.name, kind?.kind, namespaces?.join()].filter(Boolean).join(" "),
  );

const data = fc
  .oneof(fc.jsonValue({ maxDepth: 3 }), fc.string({ unit: "binary" }))
  .map((value) => JSON.parse(JSON.stringify(value)));
const things = fc
  .array(data, { minLength: 1, maxLength: 6 })
  .map((all) => all.map((value, n) => thing(`n${n}`, { data: value })));
const recordings = things.map((all) => [...all.map(upsert), { type: "end", at: 10 }]);

describe("a capture", () => {
  it("reads back as it was written, also gzipped, or saved with a BOM and CRLF", () =>
    fc.assert(
      fc.asyncProperty(recordings, async (records) => {
        const text = capture(records);
        const all = [
          read(text),
          read(gzipSync(text), "a.gz"),
          read(`\ufeff${text.replaceAll("\n", "\r\n\r\n")}`),
        ];
        for (const result of await Promise.all(all)) expect(result).toEqual({ records, warnings: [] });
      }),
      SEEDED,
    ));

  it("gives every whole record, and a warning, wherever it is cut", () =>
    fc.assert(
      fc.asyncProperty(recordings, fc.nat(), async (records, place) => {
        const bytes = Buffer.from(capture(records));
        const cut = bytes.subarray(0, HEADER.length + (place % (bytes.length - HEADER.length - 1)));
        const whole = bytes.subarray(0, cut.length + 1).filter((byte) => byte === 10).length - 1;
        // Stored, so that the cut falls at the same byte: gzip's header and the block's take 15.
        const zipped = gzipSync(bytes, { level: 0 }).subarray(0, 15 + cut.length);
        for (const result of [await read(cut), await read(zipped, "a.gz")])
          expect(result).toEqual({
            records: records.slice(0, whole),
            warnings: [expect.stringContaining("is cut off")],
          });
      }),
      SEEDED,
    ));

  it("names the line in which a byte is damaged, unless it still reads", () =>
    fc.assert(
      fc.asyncProperty(
        recordings,
        fc.nat(),
        fc.integer({ min: 11, max: 255 }),
        async (records, place, byte) => {
          const bytes = Buffer.from(capture(records));
          const index = HEADER.length + (place % (bytes.length - HEADER.length));
          fc.pre(bytes[index] !== 10);
          bytes[index] = byte;
          const line = bytes.subarray(0, index).filter((one) => one === 10).length + 1;
          const result = await read(bytes).catch((error) => error);
          if (result instanceof UsageError) expect(result.message).toContain(`input: line ${line}: `);
          else expect(result.records).toHaveLength(records.length);
        },
      ),
      { ...SEEDED, numRuns: 120 },
    ));

  it.each(["2030-01-01 05:30:00+05:30", "2029-12-31T19:00:00.000-0500"])("reads the time %s", async (at) => {
    const { records } = await read(HEADER + JSON.stringify({ type: "end", at }));
    expect(records).toEqual([{ type: "end", at: Date.UTC(2030, 0, 1) }]);
  });

  it("keeps each digit of a 64-bit integer, unless the field is redacted", async () => {
    const object = thing("a", { spec: { id: 1234567890123456789n, key: 1234567890123456790n } });
    const text = capture([upsert(new Redactor(["spec.key"]).apply(object))]);
    expect(text).toContain('{"id":1234567890123456789,"key":0}');
    expect((await read(text)).records[0].object.spec.id).toBe(1234567890123456789n);
  });

  it("loses nothing of a long gzip file that is cut", async () => {
    const zipped = gzipSync(capture(Array.from({ length: 5000 }, (_, n) => upsert(thing(`n${n}`)))));
    expect((await read(zipped.subarray(0, -4), "a.gz")).records).toHaveLength(5000);
  });

  it.each([
    ['{"format":"sluice-capture","version":3}\n', /format version 3, and this Sluice reads up to version 2/],
    [HEADER + HEADER, /line 2: a second capture/],
    [encodeRecord(upsert(thing("a"))), /lacks its header/],
    [`${HEADER}{"type":"end","at":"2030-01-01T00:00:00"}\n`, /line 2: at must be a time/],
    [`${HEADER}${"[".repeat(201)}\n`, /line 2: .* limit of 200 levels/],
    [`a: ${"[".repeat(5000)}${"]".repeat(5000)}`, /line 1: .* limit of 200 levels/],
    ["a: &a [*a]", /limit of 200 levels/],
    [
      `a0: &a0 [x]\n${[...Array(9).keys()].map((n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`).join("\n")}`,
      /alias/,
    ],
    ['{"spec":{"ids":[1,-9223372036854775809]}}', /line 1: spec.ids\[1\]: Kubernetes would round/],
    ["", /it is empty/],
    ["apiVersion: v1\nkind: Pod.\n", /kind must be a name/],
    ["NAME   AGE\nweb    5d\n", /expected a capture, or Kubernetes objects/],
    ['{"apiVersion":"v1","kind":"List","items":[]}', /holds no objects/],
    ['{"apiVersion":"v1","kind":"List","items":[{"kind":"Pod"}]}', /item 1: apiVersion/],
    ['\n{\n"kind": "List",\n"items": [', /cut off before/],
    ["\n\nkind: a\nkind: b\n", /line 4: .*duplicate key/],
  ])("refuses bad input, and names the cause (%#)", async (text, message) => {
    expect(await refusal(text)).toMatch(message);
  });

  it("refuses an overlong line, and a name that belies the contents", async () => {
    expect(await refusal(gzipSync(HEADER + "x".repeat(33 << 20), { level: 1 }), "a.gz")).toMatch(
      /line 2: .* 32 MiB/,
    );
    expect(await refusal(HEADER, "a.gz")).toMatch(/not gzip/);
    expect(await refusal(gzipSync(HEADER))).toMatch(/end its name in .gz/);
  });
});

describe("what kubectl prints", () => {
  it("gives the same snapshot in every form", () =>
    fc.assert(
      fc.asyncProperty(things, async (items) => {
        const list = { apiVersion: "v1", items, kind: "List" };
        const typed = {
          ...list,
          kind: "ConfigMapList",
          items: items.map(({ metadata, data }) => ({ metadata, data })),
        };
        const yaml = (value) => stringify(value, { version: "1.1", defaultStringType: "QUOTE_DOUBLE" });
        const forms = [
          JSON.stringify(list, null, 4),
          JSON.stringify(typed),
          JSON.stringify(items),
          yaml(list),
          items.map(yaml).join("---\n"),
          items.map((object) => JSON.stringify({ type: "ADDED", object }, null, 4)).join(""),
        ];
        for (const { records } of await Promise.all(forms.map((form) => read(form))))
          expect(records.filter(({ type }) => type === "snapshot").map(({ object }) => object)).toEqual(
            items,
          );
      }),
      { ...SEEDED, numRuns: 25 },
    ));

  it("gives a watch's events, at times that come from the objects", async () => {
    const creationTimestamp = "2030-01-01T00:00:00Z";
    const events = [
      ["ADDED", thing("a", {}, { creationTimestamp })],
      ["BOOKMARK", { metadata: {} }],
      ["MODIFIED", thing("a")],
      ["ERROR", { kind: "Status", message: "too old" }],
      ["ADDED", thing("b", {}, { namespace: "blog" })],
      ["DELETED", thing("a")],
    ];
    const result = await read(
      `${events.map(([type, object]) => JSON.stringify({ type, object })).join("\n")}\n{"type":"MOD`,
    );
    expect(brief(result)).toEqual([
      "covered ConfigMap shop",
      "snapshot a",
      "upsert a",
      "gap",
      "covered ConfigMap blog,shop",
      "upsert b",
      "delete a",
      "end",
    ]);
    expect(result.records.map(({ at }) => (at - Date.parse(creationTimestamp)) / 1000)).toEqual([
      0, 0, 1, 1, 2, 2, 3, 3,
    ]);
    expect(result.warnings).toEqual([expect.stringContaining("cut off in line 7")]);
  });

  it("reads YAML whose lines end in CR, and says what to do with UTF-16", async () => {
    const text = stringify(thing("a", { data: { page: "one\ntwo\n" } }));
    expect(await read(text.replaceAll("\n", "\r"))).toEqual(await read(text));
    expect(await refusal(Buffer.from(`\ufeff${text}`, "utf16le"))).toMatch(/save it as UTF-8.*PowerShell/);
  });

  it("completes a manifest as the API server would", async () => {
    const { records } = await read(
      "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n---\napiVersion: x/v1\nkind: Site\nmetadata:\n  name: a\n  labels:\nspec: {mode: 0644}\n",
    );
    const [space, site] = records.flatMap(({ object }) => object ?? []);
    expect(space.metadata.namespace).toBeUndefined();
    expect(site).toMatchObject({
      metadata: { namespace: "default", generation: 1, resourceVersion: "2" },
      spec: { mode: 420 },
    });
    expect(site.metadata.uid).not.toBe(space.metadata.uid);
  });

  it("guarantee 9: gives no Secret value, in a record or in an error", async () => {
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
    const secret = thing(
      "s",
      { kind: "Secret", data: { a: "hunter2" }, stringData: { a: "hunter2" } },
      { annotations, managedFields: ["hunter2"] },
    );
    const result = await read(stringify(secret));
    expect(result.records[1]).toMatchObject({ type: "snapshot", partial: true });
    expect(JSON.stringify(result)).not.toContain("hunter2");
    for (const damaged of ['{"data": hunter2}', "data: *hunter2", "data: |hunter2", 'data: "\\hunter2"'])
      expect(await refusal(damaged)).not.toContain("unter2");
  });
});

describe("a recorder that catches up", () => {
  it("writes each deletion once, whether it had seen it or not", () => {
    const written: string[] = [];
    const output: any = { write: ({ type, object }) => written.push(`${type} ${object.metadata.name}`) };
    const journal = new Journal(output, new Selection(undefined, undefined), new Redactor([]), () => {});
    const seen = (type, subject): any => ({
      subject,
      envelope: { type, via: "watch", object: thing(subject) },
    });
    for (const name of "ab") journal.event(seen("upsert", name));
    journal.event(seen("delete", "a"));
    for (const name of "ab") journal.event(seen("delete", name), true);
    expect(written).toEqual(["upsert a", "upsert b", "delete a", "delete b"]);
  });
});

describe("--redact", () => {
  it.each(["spec.users[*].pass", ".spec.users[].pass", "$.spec.*.*.pass", "spec['users'][0].pass"])(
    "%s hides values, and keeps their shape",
    (path) => {
      const { spec } = new Redactor([path]).apply(
        thing("a", { spec: { users: [{ name: "n", pass: { a: ["x"], pin: 7 } }] } }),
      );
      expect(spec).toEqual({
        users: [{ name: "n", pass: { a: [expect.stringMatching(/^redacted-/)], pin: 0 } }],
      });
    },
  );

  it.each(["", "spec..a", "spec[", "metadata.name", "metadata", "*"])("refuses %j", (path) => {
    expect(() => new Redactor([path])).toThrow(UsageError);
  });
});
