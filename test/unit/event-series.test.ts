import { expect, it } from "vitest";
import { carriedOver, count } from "../../shared/runtime/event-series.js";

const MINUTE = 60_000;
const warning = (message) => ({ type: "Warning" as const, reason: "Failed", message });

it("after its burst, lets one Event through every five minutes, with the count of all", () => {
  const log = carriedOver(undefined, 0);
  for (let times = 0; times < 25; times++) count(log, warning("same"), 0);
  const sent = Array.from(
    { length: 11 },
    (_, minute) => count(log, warning("same"), minute * MINUTE)?.series.count,
  );
  expect(sent.filter(Boolean)).toEqual([31, 36]);
});

it("stops combining after ten quiet minutes, and forgets an Event that has expired", () => {
  const log = carriedOver(undefined, 0);
  for (let id = 0; id < 10; id++) count(log, warning(`${id}`), 0);
  expect(count(log, warning("a"), 9 * MINUTE)?.message).toBe("(combined from similar events): a");
  expect(count(log, warning("b"), 20 * MINUTE)?.message).toBe("b");
  expect(carriedOver(log, 75 * MINUTE).series).toHaveLength(1);
});
