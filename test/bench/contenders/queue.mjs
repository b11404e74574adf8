// The informer contenders' work queue: a key waits in it once, and runs once at a time.
import console from "node:console";
import { setTimeout } from "node:timers";
import { CONCURRENCY } from "./writes.mjs";

const waiting = new Set();
const running = new Set();
const again = new Set();
const failures = new Map();
/** Undefined until `serve`, so that nothing runs before the caches are filled. */
let reconcile;

export function enqueue(key) {
  (running.has(key) ? again : waiting).add(key);
  fillSlots();
}

function fillSlots() {
  while (reconcile && running.size < CONCURRENCY && waiting.size > 0) {
    const [key] = waiting;
    waiting.delete(key);
    running.add(key);
    void run(key);
  }
}

async function run(key) {
  try {
    await reconcile(key);
    failures.delete(key);
  } catch (error) {
    console.error(error);
    const count = failures.get(key) ?? 0;
    failures.set(key, count + 1);
    setTimeout(enqueue, Math.min(5 * 2 ** count, 1_000_000), key);
  }
  running.delete(key);
  if (again.delete(key)) waiting.add(key);
  fillSlots();
}

/** Starts to run the queued keys through `handler`. */
export function serve(handler) {
  reconcile = handler;
  fillSlots();
}
