// Two teams must not run one function on one object: its field manager and finalizer would be the same.
// The team that comes first in the list of teams wins.
import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { kindId } from "../../../shared/api/objects.js";
import type { Clock } from "../../../shared/ports/clock.js";
import type { Decision } from "../../../shared/protocol/grants.js";

/** How long a team waits for those before it to say what they claim. One that is broken holds nobody up for longer. */
const WAIT_MS = 3000;

/** The namespaces, or "*", in which a team is allowed each function's primaries. */
export type TeamClaims = Map<string, Set<string>>;

export function claimId(fn: string, primary: Decision["kind"]): string {
  return `${fn} ${kindId(primary)}`;
}

export class Claims extends EventEmitter<{ change: [] }> {
  /** Rises whenever a team reports other claims. */
  version = 0;
  #teams = new Map<string, { since: number; claims?: TeamClaims }>();

  constructor(private readonly clock: Clock) {
    super();
  }

  setOrder(teams: string[]): void {
    const since = this.clock.elapsed();
    this.#teams = new Map(teams.map((team) => [team, this.#teams.get(team) ?? { since }]));
    this.emit("change");
  }

  /** They stand until the team's next report, also while its NATS is out of reach. An incomplete report only adds. */
  report(team: string, claims: TeamClaims, complete: boolean): void {
    const entry = this.#teams.get(team);
    if (!entry || (!complete && !entry.claims && this.clock.elapsed() - entry.since < WAIT_MS)) return;
    for (const [id, namespaces] of complete ? [] : (entry.claims ?? [])) {
      claims.set(id, new Set([...namespaces, ...(claims.get(id) ?? [])]));
    }
    const awaited = !entry.claims;
    if (!isDeepStrictEqual(entry.claims, claims)) this.version++;
    entry.claims = claims;
    // Later reports are seen at each team's next round, so that one team cannot keep all the others planning.
    if (awaited) this.emit("change");
  }

  /** `decisions`, which are about the primary kind of `fn`, less what earlier teams claim. */
  withoutConflicts(team: string, fn: string, decisions: Decision[]): Decision[] {
    const ownSince = this.#teams.get(team)?.since ?? 0;
    for (const [other, { since, claims }] of this.#teams) {
      if (other === team) break;
      // A team that is already running goes on while a newcomer finds out what it claims.
      if (!claims && since <= ownSince && this.clock.elapsed() - since < WAIT_MS) {
        return decisions.map((decision) =>
          decision.state === "allowed" ? { ...decision, state: "unknown" } : decision,
        );
      }
      const taken = decisions[0] && claims?.get(claimId(fn, decisions[0].kind));
      if (!taken) continue;
      const conflict = {
        state: "conflict" as const,
        reason: `team ${other}, which comes first, runs a function named ${fn} on this kind`,
      };
      const decided = new Set(decisions.map(({ namespace }) => namespace));
      decisions = decisions.flatMap((decision) => {
        if (decision.state !== "allowed") return [decision];
        if (taken.has("*") || taken.has(decision.namespace)) return [{ ...decision, ...conflict }];
        const carvedOut =
          decision.namespace === "*" ? [...taken].filter((namespace) => !decided.has(namespace)) : [];
        return [decision, ...carvedOut.map((namespace) => ({ ...decision, namespace, ...conflict }))];
      });
    }
    return decisions;
  }
}
