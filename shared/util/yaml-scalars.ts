// What kubectl makes of one YAML scalar. Its parser follows neither YAML 1.1 nor 1.2 to the letter: `yes` is true
// and 0644 is octal, but 12:30 and dates are text, and so is 8e47290, which is too large for a float.
import type { Scalar } from "yaml";

/** An integer is a bigint and a float is a number, since the two are written differently as keys. */
export type ScalarValue = string | boolean | bigint | number | null;

const WORDS = new Map<string, ScalarValue>(
  (
    [
      [true, "y Y yes Yes YES true True TRUE on On ON"],
      [false, "n N no No NO false False FALSE off Off OFF"],
      [null, "~ null Null NULL"],
      [Infinity, ".inf .Inf .INF +.inf +.Inf +.INF"],
      [-Infinity, "-.inf -.Inf -.INF"],
      [NaN, ".nan .NaN .NAN"],
    ] as const
  ).flatMap(([value, words]) => words.split(" ").map((word) => [word, value] as const)),
).set("", null);

const INTEGER = /^([-+]?)(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
/** After a leading dot, an underscore may only stand between digits. Other numbers may have them anywhere. */
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

/**
 * The text of a scalar, given how it is `written` in the file. To kubectl, though not to the parser, NEL and Unicode's
 * two separators end a line, so the spaces after them are indentation. Undefined if they could mean more than that.
 */
export function textOf({ source, type }: Scalar.Parsed, written: string): string | undefined {
  if (!/[\u0085\u2028\u2029]/.test(written)) return source;
  const isAtEdge = /(^|\n)\s*[\u2028\u2029]|[\u2028\u2029]\s*(\n|$)/.test(written);
  if (isAtEdge || written.includes("\u0085") || type === "BLOCK_FOLDED") return undefined;
  if (type === "QUOTE_DOUBLE" && written.includes("\\")) return undefined;
  if (type !== "BLOCK_LITERAL") return source.replace(/[ \t]*([\u2028\u2029])[ \t]*/g, "$1");
  const spaces = (text: string): number => /^\n*( *)/.exec(text)![1]!.length;
  const indent = " ".repeat(spaces(written.slice(written.indexOf("\n"))) - spaces(source));
  const [first, ...lines] = source.split(/(?<=[\u2028\u2029])(?![\u2028\u2029])/);
  if (!lines.every((line) => line.startsWith(indent))) return undefined;
  return first + lines.map((line) => line.slice(indent.length)).join("");
}

/** The value of a scalar that has neither quotes nor a tag. */
export function plainValue(text: string): ScalarValue {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !FRACTION.test(text)) return text;
  const digits = text.replaceAll("_", "");
  const float = FLOAT.test(digits) ? Number(digits) : NaN;
  return integerOf(digits) ?? (Number.isFinite(float) ? float : text);
}

function integerOf(text: string): bigint | undefined {
  // kubectl also finds a binary number's sign after its prefix.
  const [, sign, digits] = INTEGER.exec(text.replace(/^0b([-+])/, "$10b")) ?? [];
  if (!digits) return undefined;
  const magnitude = BigInt(digits.replace(/^0(?=\d)/, "0o"));
  const value = sign === "-" ? -magnitude : magnitude;
  return value >= -(2n ** 63n) && value < 2n ** (sign ? 63n : 64n) ? value : undefined;
}

/** The value of a scalar with a tag such as `!!int`, or undefined if it is none of that type. */
export function taggedValue(text: string, tag: string): ScalarValue | undefined {
  const value = plainValue(text);
  switch (tag) {
    case "!!null":
      return value === null ? value : undefined;
    case "!!bool":
      return typeof value === "boolean" ? value : undefined;
    case "!!int":
      return typeof value === "bigint" ? value : undefined;
    case "!!float":
      return typeof value === "bigint" || typeof value === "number" ? Number(value) : undefined;
    case "!!binary": {
      const decoded = Buffer.from(text, "base64").toString();
      return Buffer.from(decoded).toString("base64") === text.replaceAll("\n", "") ? decoded : undefined;
    }
    default:
      return text;
  }
}

/** A key as the text that JSON needs. kubectl cuts a float to 32 bits, and prints it in Go's manner. */
export function keyText(key: NonNullable<ScalarValue>): string {
  if (typeof key !== "number") return String(key);
  const float = Math.fround(key);
  if (!Number.isFinite(float)) return Number.isNaN(float) ? ".nan" : float > 0 ? ".inf" : "-.inf";
  if (Object.is(float, -0)) return "-0";
  let digits = 1;
  while (Math.fround(Number(float.toPrecision(digits))) !== float) digits++;
  const shortest = Number(float.toPrecision(digits));
  const isShort = shortest === 0 || (Math.abs(shortest) >= 1e-4 && Math.abs(shortest) < 1e6);
  return isShort ? String(shortest) : shortest.toExponential().replace(/e([-+])(\d)$/, "e$10$2");
}
