// Makes, reads and destroys teams' accounts on the NATS servers. Each call opens the connections that it needs.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { withNatsOnce } from "../../../shared/adapters/nats/connect.js";
import { SystemAccount } from "../../../shared/adapters/nats/system.js";
import type { Bus, NatsSettings } from "../../../shared/ports/bus.js";
import type { Clock } from "../../../shared/ports/clock.js";
import { parseTeamAccount, PLATFORM_STORAGE, teamAccount, viewerAccount } from "./claims.js";
import { BUILT_IN, teamAccountId, viewerAccountId } from "./ids.js";
import type { Claims } from "./jwt.js";
import { bearer, type Keys } from "./keys.js";

const CLIENT = "sluice teams";
const PURGE = { polls: 100, everyMs: 50 };

export interface Capacity {
  /** What all teams together may store, counting one copy. */
  bytes: number;
  copies: number;
}

export class Accounts {
  constructor(
    private readonly keys: Keys,
    private readonly nats: NatsSettings,
    private readonly clock: Clock,
  ) {}

  /** Any node may be asked to hold a copy of every stream, so the smallest one counts. */
  capacity(): Promise<Capacity> {
    return this.#asSystem(async (system) => ({
      bytes: Math.max(0, Math.min(...(await system.storageOfEach())) - PLATFORM_STORAGE),
      copies: system.isCluster ? 3 : 1,
    }));
  }

  /** Lets in those whose logins `signers` sign, and shuts out all others. `bytes` is for all copies together. */
  admit(team: string, bytes: number, signers: string[]): Promise<void> {
    return this.#asSystem(async (system) => {
      await this.#put(system, teamAccount(this.keys, team, bytes, signers));
      await this.#put(system, viewerAccount(this.keys, team));
    });
  }

  /** Shuts everyone out of the account, and resolves once its streams are gone. */
  empty(team: string): Promise<void> {
    return this.#asSystem(async (system) => {
      await this.#put(system, teamAccount(this.keys, team, 1, []));
      await system.purge(teamAccountId(team));
      await this.read(team, async (bus) => {
        for (let poll = 0; (await bus.streamNames()).length > 0; poll++) {
          if (poll === PURGE.polls) throw new Error(`NATS has not yet purged the account of ${team}`);
          await this.clock.sleep(PURGE.everyMs);
        }
      });
    });
  }

  /** It is emptied first, since NATS keeps the files of an account that it deletes. */
  async destroy(team: string): Promise<void> {
    await this.empty(team);
    const { operator } = this.keys;
    const accounts = [teamAccountId(team), viewerAccountId(team)];
    await this.#asSystem((system) => system.delete(operator.sign({ sub: operator.id, nats: { accounts } })));
  }

  /** The teams, other than `known`, of which any node has an account. */
  others(known: string[]): Promise<string[]> {
    const expected = new Set([
      ...Object.values(BUILT_IN),
      ...known.map(teamAccountId),
      ...known.map(viewerAccountId),
    ]);
    return this.#asSystem(async (system) => {
      const ids = (await system.list()).filter((id) => !expected.has(id));
      const jwts = (await Promise.all(ids.map((id) => system.lookUp(id)))).flat();
      return [...new Set(jwts.flatMap((jwt) => parseTeamAccount(jwt)?.name ?? []))];
    });
  }

  read<T>(team: string, task: (bus: Bus) => Promise<T>): Promise<T> {
    return withNatsOnce(this.#login(teamAccountId(team)), CLIENT, task);
  }

  /** Sends `wanted` unless every node has it. A node that was down can have an older one. */
  async #put(system: SystemAccount, wanted: Claims): Promise<void> {
    const { operator } = this.keys;
    const held = (await system.lookUp(wanted.sub)).map(parseTeamAccount);
    const { iss, nats } = parseTeamAccount(operator.sign(wanted))!;
    if (held.every((one) => one?.iss === iss && isDeepStrictEqual(one.nats, nats))) return;
    // Nodes settle a difference by `iat`, so it must grow whatever the clocks say.
    const iat = Math.max(Math.floor(this.clock.now() / 1000), ...held.map((one) => (one?.iat ?? 0) + 1));
    // A node ignores the very JWT that it last had, even if that account has been deleted since.
    await system.update(operator.sign({ ...wanted, iat, jti: randomUUID() }));
  }

  #asSystem<T>(task: (system: SystemAccount) => Promise<T>): Promise<T> {
    return withNatsOnce(this.#login(BUILT_IN.system), CLIENT, (bus) => task(new SystemAccount(bus)));
  }

  #login(account: string): NatsSettings {
    return { ...this.nats, jwt: bearer(this.keys.platform, account, CLIENT) };
  }
}
