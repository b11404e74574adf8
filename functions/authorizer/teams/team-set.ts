// Starts and stops teams as their list changes. A team is left running unless its login has changed.
import { isDeepStrictEqual } from "node:util";
import type { ServiceAccount } from "../../../shared/protocol/identity.js";
import { scoped } from "../../../shared/util/signals.js";
import { TEAM_REMOVED } from "../leader-loop.js";
import type { TeamConfig } from "./file.js";

export interface Team extends Pick<TeamConfig, "name" | "nats"> {
  /** Gives the members as they are now. Without it, the team has the forwarder's own rights. */
  members?: () => ServiceAccount[];
}

export class TeamSet {
  readonly #serving = new Map<string, { config: TeamConfig; stop: AbortController }>();
  readonly #tasks = new Set<Promise<void>>();
  #listed: TeamConfig[] | undefined;

  constructor(
    private readonly signal: AbortSignal,
    private readonly serve: (team: Team, signal: AbortSignal) => Promise<void>,
  ) {}

  /** Order counts, since the earlier team wins a conflict. */
  equals(teams: TeamConfig[]): boolean {
    return isDeepStrictEqual(teams, this.#listed);
  }

  set(teams: TeamConfig[]): void {
    this.#listed = teams;
    for (const [name, serving] of this.#serving) {
      const listed = teams.find((team) => team.name === name);
      if (listed && isDeepStrictEqual(listed.nats, serving.config.nats)) {
        serving.config = listed;
        continue;
      }
      serving.stop.abort(listed || serving.config.isTeamObject ? undefined : TEAM_REMOVED);
      this.#serving.delete(name);
    }
    for (const config of teams.filter(({ name }) => !this.#serving.has(name))) {
      const stop = new AbortController();
      const serving = { config, stop };
      this.#serving.set(config.name, serving);
      const team = { ...config, members: () => serving.config.members };
      const task = scoped([this.signal, stop.signal], ({ signal }) => this.serve(team, signal)).finally(() =>
        this.#tasks.delete(task),
      );
      this.#tasks.add(task);
    }
  }

  async ended(): Promise<void> {
    await Promise.all(this.#tasks);
  }
}
