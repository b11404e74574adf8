const WHY = new Map([
  ["timer", "a retry or a requeue was due"],
  ["resync", "a resync"],
  ["revision", "new code started"],
]);

/** A run's `why`, for people. */
export function whyInWords(why: string, hasInterval = false): string {
  const inWords = (word: string): string =>
    word === "timer" && hasInterval ? "its timer was due" : (WHY.get(word) ?? word);
  return why.replace(/^\w+(?=$| and )/, inWords);
}
