import { hash } from "node:crypto";

/** The same seed gives the same choices. */
export function seeded(seed: string) {
  let state = hash("sha256", seed, "buffer").readUInt32BE();
  // A counter, scrambled by two rounds of multiplying and shifting.
  function next() {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return ((twice ^ (twice >>> 16)) >>> 0) / 2 ** 32;
  }
  const between = (min: number, max: number) => min + Math.floor(next() * (max - min + 1));
  return {
    next,
    between,
    chance: (probability: number) => next() < probability,
    pick: <T>(items: readonly T[]): T => items[between(0, items.length - 1)]!,
    shuffle: <T>(items: readonly T[]): T[] =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}

export type Random = ReturnType<typeof seeded>;
