// `sluice explain`: why one object's last run happened, or why there is none.
import { UsageError } from "../../../shared/api/errors.js";
import { isDnsLabel } from "../../../shared/api/names.js";
import { readExplanation } from "../../../shared/inspect/explain.js";
import { reportOnTeams, type StatusFlags } from "../per-team.js";
import { explanationText } from "./text.js";

export interface ExplainFlags extends StatusFlags {
  namespace: string;
  history?: boolean;
}

/** The flags that were typed to reach a Team, for a command that is to reach it too. Others may hold a password. */
function loginWords({ team, context, sluiceNamespace }: ExplainFlags): string[] {
  if (!team) return [];
  const elsewhere =
    sluiceNamespace && sluiceNamespace !== "sluice" ? ["--sluice-namespace", sluiceNamespace] : [];
  return ["--team", team, ...elsewhere, ...(context ? ["--context", context] : [])];
}

/** `words` is KIND/NAME, or KIND and NAME. */
export async function explain(words: string[], flags: ExplainFlags): Promise<void> {
  const { namespace } = flags;
  const [kind, name, ...extra] = words.join("/").split("/");
  if (!kind || !name || extra.length > 0)
    throw new UsageError("name one object as KIND/NAME, such as website/hello, and its namespace with -n");
  if (!isDnsLabel(namespace)) throw new UsageError(`${JSON.stringify(namespace)} is not a namespace name`);
  const asked = { kind, namespace, name, history: flags.history };
  await reportOnTeams(
    flags,
    "sluice explain",
    (bus) => readExplanation(bus, asked),
    (teams) => explanationText(asked, teams, loginWords(flags)),
  );
}
