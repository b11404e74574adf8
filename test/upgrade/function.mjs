// The function under test. It keeps to what the release does right, which the simulation's workload does not.
import { setTimeout as sleep } from "node:timers/promises";
import { narrowedIfPossible } from "./narrowed.mjs";
import { noteRun } from "../soak/runs.mjs";

const recorded = (handler, body) => async (widget, ctx) => {
  const end = noteRun(handler, widget, ctx);
  try {
    await sleep(widget.spec.busyMs, undefined, { signal: ctx.signal });
    return await body(widget, ctx);
  } finally {
    await end();
  }
};

const definition = {
  name: "soak",
  for: { apiVersion: "test.example.com/v1", kind: "Widget" },
  owns: [{ apiVersion: "v1", kind: "ConfigMap" }],
  prune: true,
  reconcile: recorded("reconcile", async ({ metadata: { name, uid }, spec: { serial, parts } }, ctx) => {
    for (const part of parts) {
      const soft = part.startsWith("soft");
      const metadata = {
        name: `${name}-${part}`,
        namespace: soft ? "away" : "home",
        labels: { child: "yes" },
      };
      const data = { owner: uid, part, serial: `${serial}`, text: "intact" };
      await ctx.apply(
        { apiVersion: "v1", kind: "ConfigMap", metadata, data },
        { owner: soft ? "soft" : "controller" },
      );
    }
    return { status: { serial } };
  }),
  finalize: recorded("finalize", async (widget, ctx) => {
    await ctx.patch(widget, { metadata: { annotations: { finalized: "yes" } } });
  }),
};

export default narrowedIfPossible(definition, { owns: [{ kind: definition.owns[0], selector: "child" }] });
