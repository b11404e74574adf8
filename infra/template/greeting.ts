// For each Greeting, keeps a ConfigMap that holds its message.
import { defineFunction, defineKind, z } from "kube-sluice";

export const Greeting = defineKind({
  apiVersion: "example.com/v1",
  kind: "Greeting",
  spec: z.object({
    to: z.string().describe("Whom to greet."),
    publish: z.boolean().optional().describe("Whether to put the message on the board at BOARD_URL too."),
  }),
  status: z.object({ message: z.string() }),
  printerColumns: [{ name: "Message", jsonPath: ".status.message" }],
});

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" } as const;

export default defineFunction({
  name: "greeting",
  for: Greeting,
  owns: [ConfigMap],

  // Makes what effects need, such as a client or a pool. A function with a setup is sealed in tests and replays.
  setup: () => ({ url: process.env.BOARD_URL ?? "http://127.0.0.1:8080" }),

  async reconcile({ metadata, spec }, ctx) {
    const message = `Hello, ${spec.to}!`;
    await ctx.apply({ ...ConfigMap, metadata: { name: metadata.name }, data: { message } });

    // A call to an outside system goes in an effect. A worker makes the call, and a replay gets the recorded answer.
    if (spec.publish) {
      await ctx.effect("publish", async (signal, board) => {
        const response = await fetch(`${board.url}/${metadata.uid}`, {
          method: "PUT",
          body: message,
          signal,
        });
        if (!response.ok) throw new Error(`the board answered ${response.status}`);
      });
    }
    return { status: { message } };
  },
});
