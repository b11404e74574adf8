// Failing keys are retried, and together they cannot flood what they fail against.
import { expect, it } from "vitest";
import { onVirtualTime, SECOND, Widget } from "../support/virtual.js";

it(
  "the retries of all of a function's keys come at 10 a second, and a healthy key does not wait for them",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker({
      name: "failing",
      for: Widget,
      reconcile({ metadata }) {
        if (metadata.name !== "healthy") throw new Error("the outside system is down");
      },
    });
    for (let index = 0; index < 300; index++) await sys.widget(`bad-${index}`);
    await sys.pass(20 * SECOND);
    const retries = sys.runs().filter(({ why }) => why === "timer").length;
    expect(retries).toBeGreaterThan(250);
    expect(retries).toBeLessThanOrEqual(100 + 10 * 20 + 1);

    await sys.widget("healthy");
    await sys.until(() => sys.runs("healthy").length === 1, SECOND / 2);
  }),
);
