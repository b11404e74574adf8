// Notices saves by polling. Unlike a watch, that survives a save by rename, a folder that git replaces, and a
// mounted drive. Only the few files that the functions import are polled.
import { statSync } from "node:fs";
import { systemClock } from "../../../shared/adapters/clock.js";

const POLL_MS = 100;

function stat(path: string): { stamp: string; changedAt: number } {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return { stamp: `${ino} ${size} ${ctimeMs}`, changedAt: ctimeMs };
  } catch {
    return { stamp: "unreadable", changedAt: 0 };
  }
}

export class Saves {
  #stamps = new Map<string, string>();

  /** From now on, follows `paths`, which were read at the time `readAt` or later. */
  follow(paths: string[], readAt: number): void {
    const first = (path: string): string => {
      const { stamp, changedAt } = stat(path);
      return changedAt > readAt ? "saved while it was being read" : stamp;
    };
    this.#stamps = new Map(paths.map((path) => [path, this.#stamps.get(path) ?? first(path)]));
  }

  /** Resolves to true once files have changed and come to rest, or to false after `millis` or an abort. */
  async next(millis: number, signal: AbortSignal): Promise<boolean> {
    const deadline = performance.now() + millis;
    while (!this.#poll()) {
      if (signal.aborted || performance.now() > deadline) return false;
      await systemClock.sleep(POLL_MS, signal);
    }
    do await systemClock.sleep(POLL_MS, signal);
    while (this.#poll() && !signal.aborted);
    return !signal.aborted;
  }

  #poll(): boolean {
    let changed = false;
    for (const [path, before] of this.#stamps) {
      const { stamp } = stat(path);
      changed ||= stamp !== before;
      this.#stamps.set(path, stamp);
    }
    return changed;
  }
}
