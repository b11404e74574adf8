// Starts and stops teams as the teams file changes. A team whose entry is the same is left running.
import { isDeepStrictEqual } from "node:util";
import { scoped } from "../../../shared/util/signals.js";
import { TEAM_REMOVED } from "../leader-loop.js";
import type { TeamConfig } from "./file.js";

export class TeamSet {
  readonly #serving = new Map<string, { config: TeamConfig; stop: AbortController }>();
  readonly #tasks = new Set<Promise<void>>();
  #listed: TeamConfig[] | undefined;

  constructor(
    private readonly signal: AbortSignal,
    private readonly serve: (team: TeamConfig, signal: AbortSignal) => Promise<void>,
  ) {}

  /** Order counts, since the earlier team wins a conflict. */
  equals(teams: TeamConfig[]): boolean {
    return isDeepStrictEqual(teams, this.#listed);
  }

  set(teams: TeamConfig[]): void {
    this.#listed = teams;
    for (const [name, { config, stop }] of this.#serving) {
      const listed = teams.find((team) => team.name === name);
      if (isDeepStrictEqual(listed, config)) continue;
      stop.abort(listed ? undefined : TEAM_REMOVED);
      this.#serving.delete(name);
    }
    for (const config of teams.filter(({ name }) => !this.#serving.has(name))) {
      const stop = new AbortController();
      this.#serving.set(config.name, { config, stop });
      const task = scoped([this.signal, stop.signal], ({ signal }) => this.serve(config, signal)).finally(
        () => this.#tasks.delete(task),
      );
      this.#tasks.add(task);
    }
  }

  async ended(): Promise<void> {
    await Promise.all(this.#tasks);
  }
}
