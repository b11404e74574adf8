// Reads docs/runbook.md, so that a drill runs the very commands that people are given.
import { readFileSync } from "node:fs";

const commandsIn = (text: string): string[] =>
  [...text.matchAll(/```sh\n(.*?)\n```/gs)].flatMap(([, block]) => block!.split("\n"));

/** The commands of each entry, by its alert's name. */
export const ENTRIES: Record<string, { cause: string[]; cure: string[] }> = Object.fromEntries(
  readFileSync(new URL("../../docs/runbook.md", import.meta.url), "utf8")
    .split(/^## /m)
    .slice(1)
    .map((entry) => {
      const [, cause, cure] = entry.split(/^\*\*(?:Cause|Cure)\.\*\*/m);
      return [entry.split("\n")[0], { cause: commandsIn(cause!), cure: commandsIn(cure!) }];
    }),
);
