import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";
import { noCycle } from "./test/lint/no-cycle.js";

/** From the top down. A folder imports only from itself, and from the lines below it. */
const LAYERS = [
  ["test"],
  ["infra"],
  ["functions/authorizer"],
  ["functions/watch-forwarder", "functions/timers"],
  ["shared/inspect", "shared/loader", "shared/testing", "shared/watchdog", "shared/diff"],
  ["shared/replay", "shared/admission", "shared/external"],
  ["shared/telemetry"],
  ["shared/worker"],
  ["shared/runtime"],
  ["shared/adapters", "shared/records"],
  ["shared/loops", "shared/seal"],
  ["shared/ports"],
  ["shared/protocol"],
  ["shared/api"],
  ["shared/util"],
];
/** These are handed their ports, so that they run in the simulation as they do in a cluster. */
const PORTS_ONLY = /authorizer|watch-forwarder|timers|inspect|worker|runtime|records/;

const folders = (list, message) => ({
  regex: `^\\.\\.?/(\\.\\./)*(shared/|functions/)?(${list.map((folder) => folder.split("/").at(-1)).join("|")})/`,
  message,
});
const nats = { regex: "^nats(/|$)", message: "Only shared/adapters/nats speaks to NATS." };
const kube = {
  group: ["undici", "@kubernetes/client-node", "@kubernetes/client-node/*"],
  allowTypeImports: true,
  message: "Only shared/adapters/kube speaks to Kubernetes.",
};
const adapters = folders(["adapters"], "Take a port as an argument.");
const sockets = {
  regex: "adapters/(kube|nats)/",
  allowTypeImports: true,
  message: "A replay opens no socket, and a diff is handed its client.",
};
const records = folders(["records"], "A run reaches NATS only through its own ports.");
const forbid = (files, ...patterns) => ({
  files,
  rules: { "@typescript-eslint/no-restricted-imports": ["error", { patterns }] },
});

function layer(folder, others = [nats, kube]) {
  const above = LAYERS.slice(0, LAYERS.findIndex((line) => line.includes(folder)) + 1).flat();
  const upward = folders(
    above.filter((other) => other !== folder),
    "Imports point down the LAYERS of eslint.config.js.",
  );
  return [upward, ...others];
}
const limitsOf = (folder) => [
  ...layer(folder),
  ...(PORTS_ONLY.test(folder) ? [adapters] : []),
  ...(/replay|testing|diff/.test(folder) ? [sockets] : []),
  ...(/runtime/.test(folder) ? [records] : []),
];

const useClock = "Use the Clock port.";
const useSubjects = "Subjects are built and split in shared/protocol/subjects.ts.";
const SUBJECT = "/^(events|work|timers|leases|readers|control|history|changed)\\.(?!k8s)([a-z*>]|$)/";
const noSubjects = [`Literal[value=${SUBJECT}]`, `TemplateElement[value.raw=${SUBJECT}]`].map((selector) => ({
  selector,
  message: useSubjects,
}));

export default defineConfig(
  { ignores: ["dist"] },
  js.configs.recommended,
  ts.configs.recommended,
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }] } },
  {
    files: ["{shared,functions,infra}/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { local: { rules: { "no-cycle": noCycle } } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "local/no-cycle": "error",
      "no-restricted-syntax": ["error", ...noSubjects],
    },
  },
  { files: ["infra/page/*.js"], languageOptions: { globals: { document: "readonly", window: "readonly" } } },
  { files: ["test/**"], rules: { "@typescript-eslint/no-explicit-any": "off" } },

  forbid(["functions/**", "shared/*"], nats, kube, folders(["infra", "test"], "Imports point down.")),
  LAYERS.flat()
    .slice(1)
    .map((folder) => forbid([`${folder}/**`], ...limitsOf(folder))),
  forbid(["shared/adapters/nats/**"], ...layer("shared/adapters", [kube])),
  forbid(["shared/adapters/kube/**"], ...layer("shared/adapters", [nats])),
  // Reading the teams file checks its logins, as the NATS adapter would.
  forbid(["functions/authorizer/teams/login.ts"], ...layer("functions/authorizer")),

  {
    files: ["shared/**", "functions/forward.ts", "functions/{authorizer,watch-forwarder,timers}/**"],
    ignores: ["shared/adapters/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["setTimeout", "setInterval", "setImmediate", "performance"].map((name) => ({
          name,
          message: useClock,
        })),
      ],
      "no-restricted-properties": [
        "error",
        { object: "Date", property: "now", message: useClock },
        { object: "Math", property: "random", message: useClock },
      ],
      "no-restricted-syntax": [
        "error",
        ...noSubjects,
        { selector: "NewExpression[callee.name=Date][arguments.length=0]", message: useClock },
      ],
    },
  },
  { files: ["shared/protocol/subjects.ts"], rules: { "no-restricted-syntax": "off" } },
);
