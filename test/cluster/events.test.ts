// Events are counted and refreshed as client-go's recorder does.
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
      reconcile({ spec: { polls }, status: { done = 0 } = {} }, ctx) {
        ctx.event({ type: "Warning", reason: "Unreachable", message: "it failed" });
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

it("a worker that may only create Events records each once", async () => {
  const heal = proxy.intercept(
    (call) => call.method === "PATCH" && call.path.includes("/events") && call.respond(403),
  );
  expect(await poll("limited", { polls: 5 })).toMatchObject([{ count: 1 }]);
  heal();
});
