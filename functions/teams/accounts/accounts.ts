// Makes, reads and destroys teams' accounts on the NATS servers. Each call opens the connections that it needs.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { withNatsOnce } from "../../../shared/adapters/nats/connect.js";
import { SystemAccount } from "../../../shared/adapters/nats/system.js";
import type { Bus, NatsSettings } from "../../../shared/ports/bus.js";
import type { Clock } from "../../../shared/ports/clock.js";
import type { Account } from "../kind.js";
import {
  oncallAccount,
  parseTeamAccount,
  PLATFORM_STORAGE,
  storageLimits,
  teamAccount,
  viewerAccount,
} from "./claims.js";
import { accountIdsOf, BUILT_IN, teamAccountId } from "./ids.js";
import type { Claims } from "./jwt.js";
import { bearer, type Keys } from "./keys.js";

const CLIENT = "sluice teams";
const PURGE = { polls: 100, everyMs: 50 };

export class Accounts {
  constructor(
    private readonly keys: Keys,
    private readonly nats: NatsSettings,
    private readonly clock: Clock,
  ) {}

  /** The bytes that all teams together may store. Any node may hold a copy of every stream, so the smallest counts. */
  capacity(): Promise<number> {
    return this.#asSystem(async (system) =>
      Math.max(0, Math.min(...(await system.storageOfEach())) - PLATFORM_STORAGE),
    );
  }

  /** Lets in the members, the forwarder, the viewers and those on call, and shuts out all others. */
  admit(team: string, { teamUid, members, storageBytes }: Account): Promise<void> {
    const keyOf = (who: string): string => this.keys.of(teamUid, who).id;
    const signers = {
      members: ["forwarder", ...members.map(({ uid }) => uid)].map(keyOf),
      viewers: [keyOf("viewers")],
      oncall: [keyOf("oncall")],
    };
    return this.#asSystem((system) => this.#putAll(system, team, storageBytes, signers));
  }

  /** Shuts everyone out of the account, and resolves once its streams are gone. */
  empty(team: string): Promise<void> {
    return this.#asSystem(async (system) => {
      await this.#putAll(system, team, 1, { members: [], viewers: [], oncall: [] });
      await system.purge(teamAccountId(team));
      await this.use(team, async (bus) => {
        for (let poll = 0; (await bus.streamNames()).length > 0; poll++) {
          if (poll === PURGE.polls) throw new Error(`NATS has not yet purged the account of ${team}`);
          await this.clock.sleep(PURGE.everyMs);
        }
      });
    });
  }

  /** Empty it first: NATS keeps the files of an account that it deletes. */
  async delete(team: string): Promise<void> {
    const { operator } = this.keys;
    const accounts = accountIdsOf(team);
    await this.#asSystem((system) => system.delete(operator.sign({ sub: operator.id, nats: { accounts } })));
  }

  /** The teams, other than `known`, of which any node has an account. */
  others(known: string[]): Promise<string[]> {
    const expected = new Set([...Object.values(BUILT_IN), ...known.flatMap(accountIdsOf)]);
    return this.#asSystem(async (system) => {
      const ids = (await system.list()).filter((id) => !expected.has(id));
      const jwts = (await Promise.all(ids.map((id) => system.lookUp(id)))).flat();
      return [...new Set(jwts.flatMap((jwt) => parseTeamAccount(jwt)?.name ?? []))];
    });
  }

  use<T>(team: string, task: (bus: Bus) => Promise<T>): Promise<T> {
    return withNatsOnce(this.#login(teamAccountId(team)), CLIENT, task);
  }

  async #putAll(
    system: SystemAccount,
    team: string,
    bytes: number,
    { members, viewers, oncall }: Record<"members" | "viewers" | "oncall", string[]>,
  ): Promise<void> {
    await this.#put(system, teamAccount(this.keys, team, storageLimits(bytes, system.isCluster), members));
    await this.#put(system, viewerAccount(this.keys, team, viewers));
    await this.#put(system, oncallAccount(this.keys, team, oncall));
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
