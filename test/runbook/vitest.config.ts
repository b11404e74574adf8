// `npm run runbook` drills every entry of docs/runbook.md, and `npm run runbook -- -t SluiceNoWorker` drills one.
import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  ...base,
  test: {
    ...base.test,
    projects: undefined,
    include: ["test/runbook/*.drill.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    reporters: ["verbose"],
  },
});
