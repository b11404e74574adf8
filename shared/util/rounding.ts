// Kubernetes keeps an integer exactly if it fits 64 bits, and rounds any other. A file that holds one is refused.
import { z } from "zod";

export const WOULD_ROUND = "Kubernetes would round this number; put it in quotes";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const significant = (number: string): string => number.replace(/e.*|\D/g, "").replace(/^0+|0+$/g, "");

/** Whether `text` is a decimal integer that Kubernetes would give back with other digits. */
export function wouldRound(text: string): boolean {
  if (!/^[-+]?\d{19,}$/.test(text) || BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return false;
  return significant(Number(text).toExponential()) !== significant(text);
}

/** The first field of a valid JSON text that holds such an integer. */
export function roundedField(json: string): string | undefined {
  if (!/\d{19}/.test(json)) return undefined;
  // The parser tells no positions, so the integer is made Infinity, which can be searched for.
  const marked = json.replace(STRING_OR_NUMBER, (token) => (wouldRound(token) ? "1e999" : token));
  const path = marked === json ? undefined : pathToInfinity(JSON.parse(marked));
  return path && z.core.toDotPath(path);
}

function pathToInfinity(value: unknown): PropertyKey[] | undefined {
  if (typeof value !== "object" || value === null) return value === Infinity ? [] : undefined;
  for (const [key, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const rest = pathToInfinity(inner);
    if (rest) return [key, ...rest];
  }
}
