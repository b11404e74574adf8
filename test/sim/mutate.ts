// A module hook that applies one of the mutants as its file is loaded.
import { MUTANTS } from "./mutants.js";

let mutant: (typeof MUTANTS)[string];

export function initialize(name: string): void {
  mutant = MUTANTS[name]!;
}

export async function load(url: string, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  if (!url.endsWith(`/${mutant.file}.js`)) return loaded;
  const source = String(loaded.source);
  if (!source.includes(mutant.from)) throw new Error(`${mutant.file} no longer has: ${mutant.from}`);
  return { ...loaded, source: source.replace(mutant.from, mutant.to) };
}
