// A team of several ServiceAccounts is granted what any of them may list and watch.
import { expect, it } from "vitest";
import { Widget } from "../support/kinds.js";
import { ECHO, HOME, onVirtualTime, SECOND } from "../support/virtual.js";

it(
  "a grant lasts while any member has the right, and a change of members disturbs no other grant",
  onVirtualTime(async (sys) => {
    sys.members.shop = ["first", "second"];
    await sys.bind("first", HOME);
    const [unbindFirst] = [await sys.bind("first", "lent"), await sys.bind("second", "lent")];
    await sys.bind("third", "other");
    sys.forwarder({ teams: ["shop"] });
    sys.worker(ECHO, { team: "shop" });
    for (const namespace of [HOME, "lent", "other"])
      await sys.apply({ ...Widget, metadata: { name: namespace, namespace }, spec: { text: "one" } });
    const fed = () =>
      [...new Set(sys.subjects("events.>", "shop").map((subject) => subject.split(".")[1]))].sort();
    await sys.pass(5 * SECOND);
    expect(fed()).toEqual([HOME, "lent"].sort());

    await unbindFirst!();
    sys.members.shop = ["third", "first", "second"];
    await sys.pass(5 * SECOND);
    expect(fed()).toEqual([HOME, "lent", "other"].sort());
    expect([HOME, "lent", "other"].map((name) => sys.runs(name).length)).toEqual([1, 1, 1]);

    sys.members.shop = ["third", "first"];
    await sys.until(() => !fed().includes("lent"), 5 * SECOND);
    sys.members.shop = [];
    await sys.until(() => fed().length === 0, 5 * SECOND);
  }),
);
