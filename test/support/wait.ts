// Waiting for conditions. A check fails by throwing, or by returning `false` or `null`. It also fails by returning
// `undefined`, as a missing field or a `find` does, unless it has called `expect`.
import { setTimeout as sleep } from "node:timers/promises";

let countAssertions: (() => number) | undefined;

/** Scripts that run without Vitest never call this. Their assertions cannot be counted, so `undefined` passes. */
export function countAssertionsWith(count: () => number): void {
  countAssertions = count;
}

/** Tries `condition` once, and throws if it fails. */
export async function check<T>(condition: () => T | Promise<T>): Promise<T> {
  const before = countAssertions?.();
  const value = await condition();
  const assertedNothing = before !== undefined && before === countAssertions!();
  if (value === false || value === null || (value === undefined && assertedNothing))
    throw new Error(`${condition} gave ${value}`);
  return value;
}

/** Resolves to the first result of `condition` that passes. After `timeoutMs`, throws its last failure. */
export async function eventually<T>(condition: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let delay = 10; ; delay = Math.min(delay * 1.5, 150)) {
    try {
      return await check(condition);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(delay);
  }
}

/** Throws as soon as `condition` fails within `millis`. */
export async function consistently(condition: () => unknown, millis = 1000): Promise<void> {
  const deadline = performance.now() + millis;
  await check(condition);
  while (performance.now() < deadline) {
    await sleep(50);
    await check(condition);
  }
}
