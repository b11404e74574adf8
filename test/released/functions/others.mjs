// Small functions, for the formats that `site` does not use.
import process from "node:process";
import { URL } from "node:url";
import { defineExternalFunction, defineFunction } from "kube-sluice";
import { Banner, ConfigMap, Gate, Note } from "./kinds.mjs";

export default [
  // The field manager `<function>-status`.
  defineFunction({ name: "note", version: "1", for: Note, reconcile: ({ spec }) => ({ status: spec }) }),
  // The request, and the label on the children.
  defineExternalFunction({
    name: "banner",
    version: "1",
    for: Banner,
    owns: [ConfigMap],
    run: {
      command: [process.execPath, "banner.mjs", process.env.BANNER_REQUEST_FILE],
      directory: new URL(".", import.meta.url),
    },
  }),
  // The self-signed certificate, and the labels on the webhook configuration.
  defineFunction({ name: "gate", version: "1", for: Gate, reconcile() {}, validate() {} }),
];
