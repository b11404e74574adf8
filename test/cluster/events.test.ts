// Events are counted, refreshed and limited as client-go's recorder does.
import { beforeAll, expect, it } from "vitest";
import { admin, apiProxy, eventually, system } from "../support/index.js";

let sys, proxy;
beforeAll(async () => {
  [sys, proxy] = await Promise.all([system(), apiProxy()]);
  sys.forwarder();
  const code = `
    export default defineFunction({
      name: "poller",
      for: Widget,
      reconcile({ spec: { polls, varies, type = "Warning" }, status: { done = 0 } = {} }, ctx) {
        ctx.event({ type, reason: "Unreachable", message: varies ? "request " + done + " failed" : "it failed" });
        return { status: { done: done + 1 }, requeueAfter: done + 1 < polls ? 0 : undefined };
      },
    });`;
  sys.worker(code, { KUBECONFIG: proxy.kubeconfig });
});

/** Resolves to the Widget's Events, once it has polled as often as its spec says. */
async function poll(name, spec) {
  await sys.widget(name, spec);
  await eventually(() => sys.runs(name).length >= spec.polls);
  const events = await admin.list({ apiVersion: "v1", kind: "Event" }, sys.ns);
  return events
    .filter(({ involvedObject }) => involvedObject.name === name)
    .sort((a, b) => a.count - b.count);
}

it("the same Event is counted, and made again once it has expired", async () => {
  const events = await poll("same", { polls: 5 });
  expect(events).toMatchObject([{ count: 5, message: "it failed" }]);
  await admin.delete(events[0]);
  expect(await poll("same", { polls: 6 })).toMatchObject([{ count: 6 }]);
});

it("from the tenth message of a reason on they are combined, and 25 are written at once for each type", async () => {
  proxy.clear();
  const events = await poll("varies", { polls: 100, varies: true });
  expect(events.map(({ count }) => count)).toEqual([...Array(9).fill(1), 16]);
  expect(events.at(-1).message).toBe("(combined from similar events): request 24 failed");
  expect(proxy.writes("/events")).toHaveLength(25);
  expect(await poll("varies", { polls: 101, type: "Normal" })).toHaveLength(11);
});

it("a worker that may only create Events records each once", async () => {
  const heal = proxy.intercept(
    (call) => call.method === "PATCH" && call.path.includes("/events") && call.respond(403),
  );
  expect(await poll("limited", { polls: 5 })).toMatchObject([{ count: 1 }]);
  heal();
});
