// From the text of a teams file to its entries. Any part of the text may be a password that a slip has put in
// the wrong place, so a message gives the line and quotes only what has been checked.
import { z } from "zod";
import { UsageError } from "../../../shared/api/errors.js";
import { isDnsLabel, isDnsSubdomain } from "../../../shared/api/names.js";
import { oneLine } from "../../../shared/util/terminal.js";
import { readYaml, type YamlDocument, YamlError } from "../../../shared/util/yaml.js";

const MAX_TEAMS = 500;

const text = (rule: string, holds: (value: string) => boolean): z.ZodString =>
  z.string({ error: ({ input }) => (input == null ? "is missing" : rule) }).refine(holds, rule);

const path = text("must be the path of a file", (value) => !/^$|\p{Cc}|:\/\/|S[A-Z2-7]{57}/u.test(value));

/** Undefined unless `size` reads like 500Mi or 2GB. */
export function bytesOf(size: string): number | undefined {
  const [, amount, unit = "", binary] = /^(\d{1,6}(?:\.\d+)?) ?([MGT])(i?)B?$/.exec(size) ?? [];
  const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** ("MGT".indexOf(unit) + 2));
  return bytes >= 1e6 && Number.isSafeInteger(bytes) ? bytes : undefined;
}

const Nats = z.strictObject(
  {
    url: text("must be a URL", (value) => value.trim() !== "").optional(),
    urlEnv: text("must be the name of a variable", (value) => /^[A-Za-z_]\w*$/.test(value)).optional(),
    credsFile: path.optional(),
    nkeyFile: path.optional(),
    caFile: path.optional(),
    certFile: path.optional(),
    keyFile: path.optional(),
  },
  "must be a mapping, such as { url: ... }",
);

const SIZE = "must be a size of 1M or more, such as 500Mi or 2Gi";
const Team = z.strictObject(
  {
    name: text('must be up to 63 of a-z, 0-9 and "-"', isDnsLabel),
    serviceAccount: text("must be namespace/name", (value) => {
      const [namespace = "", name = "", ...more] = value.split("/");
      return isDnsLabel(namespace) && isDnsSubdomain(name) && more.length === 0;
    }),
    storage: z.string(SIZE).refine(bytesOf, SIZE).optional(),
    nats: Nats.nullish(),
  },
  "must be a mapping with name and serviceAccount",
);

const NO_TEAMS = 'must be a list; to serve no team, write "teams: []"';
const File = z.strictObject(
  {
    version: z
      .custom((version) => Number(version) === 1, {
        error: ({ input }) =>
          /^\d{1,6}$/.test(String(input)) && Number(input) > 1
            ? `${Number(input)} needs a newer Sluice: this one reads version 1`
            : "must be 1",
      })
      .optional(),
    teams: z.array(Team, NO_TEAMS).max(MAX_TEAMS, `has more than ${MAX_TEAMS} entries`),
  },
  'must be a mapping with "teams"; to serve no team, write "teams: []"',
);

export type TeamFields = z.infer<typeof Team>;

export interface TeamEntry extends TeamFields {
  /** An error that points at this team, or at the field that `keys` lead to. */
  fault: (cause: string, ...keys: string[]) => UsageError;
}

export function parseTeams(file: string, source: string): TeamEntry[] {
  const faultAt = (line: number, cause: string): UsageError =>
    new UsageError(oneLine(`${file}, line ${line}: ${cause}`));

  let document: YamlDocument | undefined;
  try {
    for (const next of readYaml(source, { literal: true })) {
      if (document) throw new YamlError(next.lineOf([]), "multiple docs: put all teams in one list");
      document = next;
    }
  } catch (error) {
    throw error instanceof YamlError ? faultAt(error.line, `not valid YAML (${error.problem})`) : error;
  }
  const fault = (keys: PropertyKey[], cause: string): UsageError =>
    faultAt(document?.lineOf(keys) ?? 1, cause);

  const { data, error } = File.safeParse(document?.value);
  if (error) throw fault(...explain(error.issues));

  const names = new Set<string>();
  return data.teams.map((team, index) => {
    if (names.has(team.name)) throw fault(["teams", index, "name"], `two teams are named ${team.name}`);
    names.add(team.name);
    return {
      ...team,
      fault: (cause, ...keys) => fault(["teams", index, ...keys], `team ${team.name}: ${cause}`),
    };
  });
}

/** A newer version explains unknown keys, and a misspelt key explains a missing one. */
function explain(issues: z.core.$ZodIssue[]): [keys: PropertyKey[], cause: string] {
  const issue =
    issues.find(({ path }) => path[0] === "version") ??
    issues.find(({ code }) => code === "unrecognized_keys") ??
    issues[0]!;
  if (issue.code === "unrecognized_keys") {
    const key = issue.keys[0] ?? "";
    const { shape } = issue.path.length === 0 ? File : issue.path.length === 2 ? Team : Nats;
    const shown = /^[A-Za-z_-]{1,24}$/.test(key) ? ` "${key}"` : "";
    return [[...issue.path, key], `unknown key${shown}; the keys here are ${Object.keys(shape).join(", ")}`];
  }
  const field = issue.path.slice(issue.path.length > 1 ? 2 : 0).join(".");
  return [issue.path, `${field || (issue.path.length > 0 ? "a team" : "the file")} ${issue.message}`];
}
