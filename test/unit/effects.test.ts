// `ctx.effect` in the test kit, and what it accepts.
import { expect, it } from "vitest";
import { defineFunction, NotCapturedError } from "../../shared/index.js";
import { checkedResult } from "../../shared/runtime/effect.js";
import { runOnce } from "../../shared/testing/index.js";
import { Widget } from "../support/kinds.js";

const forbidden = () => expect.unreachable("the test kit must not call this");
const run = (reconcile, effects?) =>
  runOnce(
    defineFunction({ name: "outside", for: Widget, setup: forbidden, reconcile }),
    [{ ...Widget, metadata: { name: "one" } }],
    { effects },
  );

it("answers effects as it is told, lists them, and calls neither their callbacks nor setup", async () => {
  let count = 0;
  const result = await run(
    async (_, ctx) => {
      const answers: unknown[] = [];
      for (const name of ["value", "counts", "counts", "nothing", "fails"])
        answers.push(await ctx.effect(name, forbidden).catch((error) => error.message));
      return { status: { answers } };
    },
    { value: { at: new Date(0) }, counts: () => ++count, nothing: undefined, fails: new Error("down") },
  );
  expect(result.status!.answers).toEqual([{ at: "1970-01-01T00:00:00.000Z" }, 1, 2, null, "down"]);
  expect(result.effects).toEqual(["value", "counts", "counts", "nothing", "fails"]);
});

it.each(["drop database", "toString"])("names the effect %s, which has no answer", async (name) => {
  const { error } = await run((_, ctx) => ctx.effect(name, forbidden), {});
  expect(error).toBeInstanceOf(NotCapturedError);
  expect((error as Error).message).toContain(`"${name}"`);
});

it.each([
  [[forbidden], "its name must be text"],
  [["name"], "its second argument must be a function"],
  [["name", forbidden, { secrets: true }], "its only option is"],
  [["name", forbidden, true], "its only option is"],
])("refuses the arguments %j", async (call, problem) => {
  expect(((await run((_, ctx) => ctx.effect(...call))).error as Error).message).toContain(problem);
});

it("refuses a result that is too large or not JSON, without quoting it", () => {
  const cycle: any = { hunter2: {} };
  cycle.hunter2.back = cycle;
  const what = 'the result of the effect "query"';
  expect(() => checkedResult("query", "x".repeat(1 << 16))).toThrow(`${what} is over 64 KiB`);
  for (const result of [cycle, () => {}])
    expect(() => checkedResult("query", result)).toThrow(
      /^the result of the effect "query" is not JSON: return only/,
    );
  expect(() => checkedResult("query", { rows: new Map() })).toThrow(`rows of ${what} is a Map`);
});

it("refuses a teardown without a setup", () => {
  expect(() => defineFunction({ name: "a", for: Widget, teardown() {}, reconcile() {} })).toThrow(
    "teardown needs a setup",
  );
});
