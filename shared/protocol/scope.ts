// The namespaces that a process asks for.
import { z } from "zod";
import { UsageError } from "../api/errors.js";
import { isDnsLabel } from "../api/names.js";
import { compileSelector } from "../api/selector.js";

export const MAX_NAMESPACES = 5000;

function isSelector(text: string): boolean {
  try {
    compileSelector(text);
    return true;
  } catch {
    return false;
  }
}

/** With neither field, every namespace. With both, those that are named and match. */
export const Scope = z.object({
  namespaces: z.array(z.string().refine(isDnsLabel)).min(1).max(MAX_NAMESPACES).optional(),
  selector: z.string().min(1).max(4096).refine(isSelector).optional(),
});
export type Scope = z.infer<typeof Scope>;

/** Reads a comma list of names. Blank means all namespaces, and gives undefined. */
export function parseNamespaces(text: string): string[] | undefined {
  if (text.trim() === "") return undefined;
  const names = [...new Set(text.split(",").map((name) => name.trim()))].filter(Boolean).sort();
  const invalid = names.find((name) => !isDnsLabel(name));
  if (invalid !== undefined) {
    throw new UsageError(
      `${JSON.stringify(invalid)} is not a namespace name: use up to 63 of a-z, 0-9 and "-", and commas between names`,
    );
  }
  // Most likely a template whose values came out empty. Reading it as "all" would widen the scope.
  if (names.length === 0)
    throw new UsageError("it has commas but no namespace; leave it empty to watch all namespaces");
  if (names.length > MAX_NAMESPACES)
    throw new UsageError(`it names more than ${MAX_NAMESPACES} namespaces; use a selector`);
  return names;
}

export function describeScope({ namespaces, selector }: Scope): string {
  const names = namespaces?.join(",") ?? "all namespaces";
  return selector ? `${names} with ${selector}` : names;
}

/** A set of namespaces, or "*" for all that exist or ever will. */
export type Namespaces = "*" | readonly string[];

export function intersect(a: Namespaces, b: Namespaces): Namespaces {
  if (a === "*" || b === "*") return a === "*" ? b : a;
  const inB = new Set(b);
  return a.filter((name) => inB.has(name));
}
