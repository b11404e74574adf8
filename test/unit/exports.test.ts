import { readFileSync } from "node:fs";
import { expect, it } from "vitest";

/** Read from the source, since types are promised too and leave no trace at run time. */
function exportsOf(path) {
  const source = readFileSync(new URL(`../../shared/${path}`, import.meta.url), "utf8");
  return source
    .split(/^export /m)
    .slice(1)
    .flatMap((statement) => /^(?:type )?{([^}]*)}/.exec(statement)![1].match(/\w+/g)!)
    .sort();
}

it("promises these names and no others", () => {
  expect(exportsOf("index.ts")).toEqual([
    "AdmissionRequest",
    "ApiError",
    "Context",
    "DefinedKind",
    "KubeObject",
    "NotAuthorizedError",
    "NotCapturedError",
    "ObjectOf",
    "SluiceFunction",
    "StandaloneFunction",
    "TerminalError",
    "TypedKind",
    "childName",
    "defineExternalFunction",
    "defineFunction",
    "defineKind",
    "typedKind",
    "z",
  ]);
  expect(exportsOf("testing/index.ts")).toEqual(["admit", "replay", "roundTrip", "runOnce"]);
});
