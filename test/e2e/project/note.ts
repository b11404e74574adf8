// Copies each Note's text to its status, by way of a ConfigMap.
import { defineFunction, defineKind, z } from "kube-sluice";

const Note = defineKind({
  apiVersion: "e2e.kube-sluice.dev/v1",
  kind: "Note",
  spec: z.object({ text: z.string() }),
  status: z.object({ text: z.string(), release: z.string() }),
});
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" } as const;

export const note = (release: string, hasHooks: boolean) =>
  defineFunction({
    name: "note",
    for: Note,
    owns: [ConfigMap],
    async reconcile({ metadata, spec }, ctx) {
      await ctx.apply({ ...ConfigMap, metadata: { name: metadata.name }, data: { text: spec.text } });
      return { status: { text: spec.text, release } };
    },
    ...(hasHooks && {
      mutate(object) {
        object.metadata.annotations = { ...object.metadata.annotations, release };
      },
      validate({ spec }, { deny }) {
        if (spec.text === "") deny("a Note cannot be empty");
      },
    }),
  });
