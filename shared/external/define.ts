// A function whose logic is a program or an HTTP endpoint. All that talks to either is loaded by the first run.
import { readdirSync, statSync } from "node:fs";
import { isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import type { Operation } from "../api/admission.js";
import { defineFunction, type FunctionDefinition, type SluiceFunction } from "../api/function.js";
import type { KindRef } from "../api/objects.js";
import { checked, listOf, options, satisfying, text } from "../api/options.js";
import type { Endpoint, Program } from "./target.js";

export type ExternalDefinition<For extends KindRef, Seen extends Operation> = Omit<
  FunctionDefinition<For, [], undefined, Seen>,
  "for" | "reconcile" | "finalize" | "prune" | "watches" | "setup" | "teardown" | "metrics"
> & {
  /** The primary kind. */
  for: For;
  /** What answers the requests. */
  run: Program | Endpoint;
  /** Whether it is also asked before the primary is deleted. Defaults to false. */
  finalize?: boolean;
};

/** Defines a controller that is written in any language. Throws if the definition is wrong. */
export function defineExternalFunction<
  const For extends KindRef,
  Seen extends Operation = "CREATE" | "UPDATE",
>(given: ExternalDefinition<For, Seen>): SluiceFunction {
  const { run, finalize, ...rest } = checked("defineExternalFunction", given?.name, schemaFor(given), given);
  const handler =
    (phase: "reconcile" | "finalize"): SluiceFunction["reconcile"] =>
    async (object, ctx) =>
      (await import("./delegate.js")).delegate(run, phase, object, ctx);
  const fn = defineFunction({
    ...rest,
    prune: true,
    reconcile: handler("reconcile"),
    finalize: finalize ? handler("finalize") : undefined,
  } as unknown as FunctionDefinition<KindRef, []>);
  return { ...fn, external: true, ...("command" in run && { files: () => filesOf(run) }) };
}

function schemaFor(given: { run?: unknown }): z.ZodType<{ run: Program | Endpoint; finalize?: boolean }> {
  const word = text("a string", (value) => !value.includes("\0"));
  const program = options({
    command: z
      .array(word, 'must be an array, such as ["python3", "sync.py"]')
      .refine(([name]) => name, "must name a program"),
    directory: satisfying<URL | string>('new URL(".", import.meta.url), or an absolute path', (value) =>
      value instanceof URL ? value.protocol === "file:" : typeof value === "string" && isAbsolute(value),
    ),
    files: listOf(text("a path")),
    env: z.record(word, word.optional(), "must be an object of strings").optional(),
  });
  const endpoint = options({
    // Not quoted, as it may hold a password.
    url: z.url({ protocol: /^https?$/, error: "must be an http or https URL" }),
    headers: z.record(word, z.string("must be a string"), "must be an object of strings").optional(),
  });
  const absent = z.never("is not an option of an external function").optional();
  return z.looseObject(
    {
      run: "url" in Object(given?.run) ? endpoint : program,
      finalize: z.boolean("must be true or false").optional(),
      reconcile: absent,
      prune: absent,
      watches: absent,
      setup: absent,
      teardown: absent,
      metrics: absent,
    },
    "must be an object",
  );
}

function filesOf({ command, directory, files = [] }: Program): string[] {
  const root = resolve(directory instanceof URL ? fileURLToPath(directory) : directory);
  if (!statSync(root).isDirectory()) throw new Error(`${root} is not a directory`);
  const named = command
    .map((word) => resolve(root, word))
    .filter((path) => path.startsWith(join(root, sep)) && isFile(path));
  return [...named, ...files.flatMap((path) => expand(resolve(root, path)))];
}

/** A word of a command may be anything, such as a script too long for a file's name. */
function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Leaves out what editors and Python write by themselves, or replicas would disagree on the revision. */
function expand(path: string): string[] {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .filter((name) => !name.startsWith(".") && name !== "__pycache__")
    .sort()
    .flatMap((name) => expand(join(path, name)));
}
