// Starts and stops teams as the teams file changes. A team whose entry is the same is left running.
import { isDeepStrictEqual } from "node:util";
import { scoped } from "../../../shared/loops/supervise.js";
import type { TeamConfig } from "./file.js";
import { DISMISSED } from "../enforce.js";

export class Roster {
  readonly #serving = new Map<string, { config: TeamConfig; stop: AbortController }>();
  readonly #tasks = new Set<Promise<void>>();

  constructor(
    private readonly signal: AbortSignal,
    private readonly serve: (team: TeamConfig, signal: AbortSignal) => Promise<void>,
  ) {}

  set(teams: TeamConfig[]): void {
    for (const [name, { config, stop }] of this.#serving) {
      const listed = teams.find((team) => team.name === name);
      if (isDeepStrictEqual(listed, config)) continue;
      stop.abort(listed ? undefined : DISMISSED);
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
