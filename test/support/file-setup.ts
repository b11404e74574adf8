// Runs before each test file.
import { afterAll, afterEach, expect, vi } from "vitest";
import { fileCleanups, outputs } from "./cleanup.js";
import { countAssertionsWith } from "./wait.js";

countAssertionsWith(() => expect.getState().assertionCalls);

afterEach(({ task }) => {
  if (task.result?.state === "fail") for (const output of outputs) console.error(output());
});

afterAll(async () => {
  for (const undo of fileCleanups.splice(0).reverse()) await undo();
  // The next file runs in this process. It shares the loaded dependencies, and no state of the project's modules.
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  vi.resetModules();
});
