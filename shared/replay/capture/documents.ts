// Lines into values: JSON values that follow one another, compact or indented, or YAML documents.
import { parseExact } from "../../util/exact-json.js";
import { roundedField, WOULD_ROUND } from "../../util/rounding.js";
import { MAX_DEPTH, readYaml, TOO_DEEP, YamlError } from "../../util/yaml.js";
import { type Line, LineError, MIB } from "./lines.js";

const MAX_JSON_SIZE = 256 * MIB;
const MAX_YAML_SIZE = 16 * MIB;

export interface Document {
  /** Where it begins. */
  line: number;
  value: unknown;
}

export interface Splitter {
  /** The documents that `line` completes. */
  add(line: Line): Document[];
  end(): Document[];
  /** Where a document begins that is not complete. */
  readonly unfinished?: number;
}

const [QUOTE, BACKSLASH, SPACE, OPEN, CLOSE] = [34, 92, 32, 123, 125];
/** Turns a square bracket into a curly one. */
const CURLY = 32;

export class JsonSplitter implements Splitter {
  unfinished: number | undefined;
  #depth = 0;
  #text = "";

  add({ number, text, ended }: Line): Document[] {
    if (this.#depth === 0 && /^---\s*(#|$)/.test(text)) return [];
    const documents: Document[] = [];
    let [start, depth, quoted] = [0, this.#depth, false];
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (quoted) {
        if (code === BACKSLASH) index++;
        else if (code === QUOTE) quoted = false;
      } else if ((code | CURLY) === OPEN) {
        if (depth === 0) [start, this.unfinished] = [index, number];
        if (++depth > MAX_DEPTH) throw new LineError(number, TOO_DEEP);
      } else if (depth === 0) {
        if (code > SPACE) throw new LineError(number, "it is not valid JSON");
      } else if (code === QUOTE) quoted = true;
      else if ((code | CURLY) === CLOSE && --depth === 0)
        documents.push(this.#parse(text.slice(start, index + 1)));
    }
    if (quoted && ended) throw new LineError(number, "it is not valid JSON");
    this.#depth = depth;
    if (depth > 0) this.#text += `${text.slice(start)}\n`;
    if (this.#text.length > MAX_JSON_SIZE)
      throw new LineError(
        this.unfinished ?? number,
        `the value is over the limit of ${MAX_JSON_SIZE / MIB} MiB`,
      );
    return documents;
  }

  #parse(rest: string): Document {
    const [line = 0, text] = [this.unfinished, this.#text + rest];
    [this.unfinished, this.#text] = [undefined, ""];
    let value: unknown;
    try {
      value = parseExact(text);
    } catch (error) {
      // The parser's own message quotes the input, which may be a Secret.
      const position = Number(/at position (\d+)/.exec(String(error))?.[1] ?? 0);
      throw new LineError(line + text.slice(0, position).split("\n").length - 1, "it is not valid JSON");
    }
    const field = roundedField(text);
    if (field) throw new LineError(line, `${field}: ${WOULD_ROUND}`);
    return { line, value };
  }

  end(): Document[] {
    return [];
  }
}

export class YamlSplitter implements Splitter {
  #text = "";

  add({ number, text }: Line): Document[] {
    // The blank lines that came before the first count too.
    this.#text ||= "\n".repeat(number - 1);
    this.#text += `${text}\n`;
    if (this.#text.length > MAX_YAML_SIZE)
      throw new Error(`YAML is limited to ${MAX_YAML_SIZE / MIB} MiB: use kubectl get -o json`);
    return [];
  }

  end(): Document[] {
    try {
      return [...readYaml(this.#text)];
    } catch (error) {
      throw error instanceof YamlError
        ? new LineError(error.line, `it is not valid YAML (${error.detail})`)
        : error;
    }
  }
}
