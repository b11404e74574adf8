// The helpers that other tests wait with must not pass by accident.
import { expect, it } from "vitest";
import { consistently, eventually } from "../support/wait.js";

const outcomeOf = (waiting: Promise<unknown>) => waiting.then(() => "passed", String);

it.each([false, null, undefined])("fails a check that gives %s and asserts nothing", async (value) => {
  expect(await outcomeOf(eventually(() => value, 0))).toContain(`gave ${value}`);
  expect(await outcomeOf(consistently(() => value, 0))).toContain(`gave ${value}`);
});

it("passes a check that gives nothing once it has made an assertion", async () => {
  const items: number[] = [];
  const allArePositive = () => items.forEach((item) => expect(item).toBeGreaterThan(0));
  expect(await outcomeOf(eventually(allArePositive, 0))).toContain("gave undefined");
  items.push(1);
  expect(await outcomeOf(eventually(allArePositive, 0))).toBe("passed");
});
