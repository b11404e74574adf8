// An ESLint rule against import cycles. The published ones pass over imports of types, which tie files together too.
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";

const targetOf = (file, specifier) => resolve(dirname(file), specifier).replace(/\.js$/, ".ts");
const known = new Map();

function importsOf(file) {
  if (!known.has(file)) {
    const text = existsSync(file) ? readFileSync(file, "utf8") : "";
    known.set(
      file,
      [...text.matchAll(/(?:from |import\()"(\.[^"]+)"/g)].map((found) => targetOf(file, found[1])),
    );
  }
  return known.get(file);
}

function pathBetween(from, to, seen = new Set()) {
  if (from === to) return [to];
  if (seen.has(from)) return undefined;
  seen.add(from);
  for (const next of importsOf(from)) {
    const rest = pathBetween(next, to, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

export const noCycle = {
  create: (context) => ({
    "ImportDeclaration, ImportExpression, ExportNamedDeclaration[source]"(node) {
      const { value } = node.source;
      const cycle =
        value?.startsWith(".") && pathBetween(targetOf(context.filename, value), context.filename);
      if (cycle)
        context.report({
          node,
          message: `Import cycle: ${cycle.map((file) => basename(file)).join(" -> ")}`,
        });
    },
  }),
};
