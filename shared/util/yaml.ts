// The one reader of users' YAML. The `yaml` package finds the structure; the values are made here, as kubectl makes
// them. A file may hold credentials, so no error quotes a value.
import { type Alias, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments } from "yaml";
import type { Pair, ParsedNode, Scalar, YAMLMap } from "yaml";
import { z } from "zod";
import { exactInteger } from "./exact-json.js";
import { isRecord } from "./json.js";
import { WOULD_ROUND, wouldRound } from "./rounding.js";
import { keyText, plainValue, type ScalarValue, taggedValue, textOf } from "./yaml-scalars.js";

export const MAX_DEPTH = 200;
export const TOO_DEEP = `it is nested deeper than the limit of ${MAX_DEPTH} levels`;
const MAX_EXPANSIONS = 2000;
const STANDARD_TAG = "tag:yaml.org,2002:";

type Path = readonly PropertyKey[];
type Entry = Pair<ParsedNode, ParsedNode | null>;

export interface YamlOptions {
  /**
   * For a file of Sluice's own that holds only text: `no` and `007` stay as they are written, a key always outranks
   * a merged one, and a tag of the user's own is an error.
   */
  literal?: boolean;
}

export interface YamlDocument {
  /** Where its value begins. */
  line: number;
  value: unknown;
  /** Where the field at `path` is written or, if it is not, the nearest one that holds it. */
  lineOf: (path: Path) => number;
}

export class YamlError extends Error {
  /** The problem, after the field that has it. */
  readonly detail: string;

  constructor(
    readonly line: number,
    readonly problem: string,
    path: Path = [],
  ) {
    const detail = path.length > 0 ? `${z.core.toDotPath(path)}: ${problem}` : problem;
    super(`not valid YAML at line ${line} (${detail})`);
    this.detail = detail;
  }
}

/** The documents that are not empty. Each is checked only when its turn comes. Throws YamlError. */
export function* readYaml(source: string, options: YamlOptions = {}): Generator<YamlDocument, void> {
  // kubectl takes a lone CR for the end of a line, ends the last line, and lets each document have a BOM.
  const text = source.replace(/\r\n?|(?<![\r\n])$/g, "\n").replace(/^(---.*\n)\ufeff/gm, "$1");
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  for (const { contents, errors, range } of parseAllDocuments(text, {
    schema: "failsafe",
    resolveKnownTags: false,
    uniqueKeys: false,
    strict: false,
    prettyErrors: false,
    lineCounter,
  })) {
    const [error] = errors;
    if (error?.code === "RESOURCE_EXHAUSTION") throw new YamlError(lineAt(error.pos[0]), TOO_DEEP);
    if (error) throw new YamlError(lineAt(error.pos[0]), error.code.toLowerCase().replaceAll("_", " "));
    const value = new Values(text, lineAt, options).of(contents, []);
    if (!contents || value === null) continue;
    const lineOf = (path: Path): number => lineAt(offsetOf(contents, path, range[0]));
    yield { line: lineAt(contents.range[0]), value, lineOf };
  }
}

function offsetOf(node: unknown, [key, ...rest]: Path, fallback: number): number {
  const pair = isMap(node)
    ? node.items.find((item) => isScalar(item.key) && item.key.value === key)
    : undefined;
  const item: unknown = isSeq(node) && typeof key === "number" ? node.items[key] : undefined;
  const start = pair?.key ?? item;
  return isNode(start) ? offsetOf(pair ? pair.value : item, rest, start.range![0]) : fallback;
}

/** Makes the values of one document. An alias gives a copy. */
class Values {
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<Alias, ParsedNode>();
  readonly #expansions = new Map<ParsedNode, number>();
  #depth = 0;

  constructor(
    private readonly text: string,
    private readonly lineAt: (offset: number) => number,
    private readonly options: YamlOptions,
  ) {}

  of(given: ParsedNode | null, path: Path): unknown {
    if (!given) return null;
    const node = this.#resolved(given, path);
    if (isScalar(node)) return this.#json(node, path);
    if (++this.#depth > MAX_DEPTH) this.#fail(node, TOO_DEEP, []);
    const value = isMap(node)
      ? this.#mapping(node, path)
      : node.items.map((item, index) => this.of(item, [...path, index]));
    this.#depth--;
    return value;
  }

  #resolved(node: ParsedNode, path: Path): Exclude<ParsedNode, Alias> {
    if (!isAlias(node)) {
      if (node.anchor && !this.#expansions.has(node)) {
        this.#anchors.set(node.anchor, node);
        this.#expansions.set(node, 0);
      }
      if (this.options.literal && node.tag?.startsWith("!")) this.#fail(node, "unknown tag", path);
      return node;
    }
    // An anchor's name may be given again, so an alias keeps the target that it had when it was first read.
    const target = this.#targets.get(node) ?? this.#anchors.get(node.source);
    if (!target) this.#fail(node, "an alias has no anchor", path);
    const count = this.#expansions.get(target)! + 1;
    if (count > MAX_EXPANSIONS) this.#fail(node, `aliases expand over ${MAX_EXPANSIONS} times`, []);
    this.#targets.set(node, target);
    this.#expansions.set(target, count);
    return this.#resolved(target, path);
  }

  #mapping(node: YAMLMap.Parsed, path: Path): unknown {
    const fields = new Map<string, unknown>();
    const written = new Set<string>();
    for (const entry of node.items) {
      const key = this.#resolved(entry.key, path);
      if (!isScalar(key)) this.#fail(key, "a key is a list or a mapping", path);
      if (key.source === "<<" && (key.tag ? key.tag === `${STANDARD_TAG}merge` : key.type === "PLAIN")) {
        // Unlike the YAML standard, kubectl lets a merge overwrite the keys above it.
        for (const [name, value] of this.#merged(entry, path))
          if (!this.options.literal || !fields.has(name)) fields.set(name, value);
        continue;
      }
      // To kubectl, a colon with no space after it is part of the text, as in [fd00::].
      const ownsColon =
        key.type === "PLAIN" && /^:[,\]}]/.test(this.text.slice(key.range[1], key.range[1] + 2));
      const scalar = ownsColon ? `${key.source}:` : this.#scalar(key, path);
      if (ownsColon && this.text[node.range[0]] !== "{") return scalar;
      if (scalar === null) this.#fail(key, "a key is null; put it in quotes", path);
      const name = keyText(scalar);
      // kubectl drops the first of the two values, in silence.
      if (written.has(name)) this.#fail(key, "duplicate key", [...path, name]);
      written.add(name);
      fields.set(name, this.of(entry.value, [...path, name]));
    }
    return Object.fromEntries(fields);
  }

  /** The fields that `<<` brings. Of several mappings, the first to have a key gives its value. */
  #merged({ key, value }: Entry, path: Path): Map<string, unknown> {
    const mappings = [this.of(value, path)].flat();
    if (!mappings.every(isRecord)) this.#fail(key, "<< needs a mapping, or a list of mappings", path);
    return new Map(mappings.reverse().flatMap(Object.entries));
  }

  #json(node: Scalar.Parsed, path: Path): unknown {
    const value = this.#scalar(node, path);
    if (typeof value !== "number" && typeof value !== "bigint") return value;
    if (wouldRound(typeof value === "bigint" ? String(value) : node.source.replaceAll("_", "")))
      this.#fail(node, WOULD_ROUND, path);
    if (typeof value === "bigint") return exactInteger(String(value));
    if (!Number.isFinite(value)) this.#fail(node, "JSON has no such number; put it in quotes", path);
    return value === 0 ? 0 : value;
  }

  #scalar(node: Scalar.Parsed, path: Path): ScalarValue {
    const text = textOf(node, this.text.slice(node.range[0], node.range[1]));
    if (text === undefined)
      this.#fail(node, "a line ends in U+0085, U+2028 or U+2029; escape it, or use JSON", path);
    const tag = node.tag?.replace(STANDARD_TAG, "!!");
    const value = tag ? taggedValue(text, tag) : node.type === "PLAIN" ? plainValue(text) : text;
    if (value === undefined) this.#fail(node, `the value does not fit its tag ${tag}`, path);
    return this.options.literal && value !== null && typeof value !== "string" ? text : value;
  }

  #fail(node: ParsedNode, problem: string, path: Path): never {
    throw new YamlError(this.lineAt(node.range[0]), problem, path);
  }
}
