// What `sluice teams` asks of NATS beyond JetStream: managing accounts.
import { type Msg, RequestStrategy } from "nats";
import type { JetStream } from "./jetstream.js";

const FIRST_ANSWER_MS = 5000;
/** Each node answers for itself. One that is this much later than the others is asked again at the next round. */
const NEXT_ANSWER_MS = 100;

interface Answer<T> {
  data: T;
  error?: { description: string };
}

/** A connection to the system account. */
export class SystemAccount {
  constructor(private readonly js: JetStream) {
    // Earlier servers have no `default_sentinel`, or show a client's bearer JWT on their monitoring port.
    const version = js.connection.info?.version ?? "";
    const [major = 0, minor = 0] = version.split(".").map(Number);
    if (major === 2 && minor < 15)
      throw new Error(`NATS at ${js.address} is version ${version}, and Teams need 2.15 or later`);
  }

  get isCluster(): boolean {
    return Boolean(this.js.connection.info?.cluster);
  }

  /** The most bytes that each node may store. */
  async storageOfEach(): Promise<number[]> {
    const nodes = await this.#dataOfEach<{ config?: { max_storage?: number } }>("SERVER.PING.JSZ");
    const sizes = nodes.flatMap(({ config }) => config?.max_storage || []);
    if (sizes.length === 0) throw new Error(`NATS at ${this.js.address} has no JetStream`);
    return sizes;
  }

  /** The ids of the accounts that any node has. */
  async list(): Promise<string[]> {
    return [...new Set((await this.#dataOfEach<string[]>("CLAIMS.LIST")).flat())];
  }

  /** The account's JWT on each node, or "" where there is none. */
  async lookUp(id: string): Promise<string[]> {
    return (await this.#askEach(`ACCOUNT.${id}.CLAIMS.LOOKUP`)).map((answer) => answer.string());
  }

  async update(jwt: string): Promise<void> {
    await this.#dataOfEach("CLAIMS.UPDATE", jwt);
  }

  /** `jwt` is the operator's, and lists the accounts. */
  async delete(jwt: string): Promise<void> {
    await this.#dataOfEach("CLAIMS.DELETE", jwt);
  }

  /** Begins to delete the account's streams. */
  async purge(id: string): Promise<void> {
    await this.js.api(`ACCOUNT.PURGE.${id}`);
  }

  async #dataOfEach<T>(call: string, text?: string): Promise<T[]> {
    return (await this.#askEach(call, text)).map((message) => {
      const { data, error } = message.json<Answer<T>>();
      if (error) throw new Error(`NATS at ${this.js.address} refused: ${error.description}`);
      return data;
    });
  }

  async #askEach(call: string, text = ""): Promise<Msg[]> {
    const strategy = this.isCluster
      ? { strategy: RequestStrategy.JitterTimer, jitter: NEXT_ANSWER_MS }
      : { strategy: RequestStrategy.Count, maxMessages: 1 };
    const answers: Msg[] = [];
    const options = { ...strategy, maxWait: FIRST_ANSWER_MS };
    // A single address may stand for any number of nodes.
    const named = this.js.address.split(",").length;
    for await (const answer of await this.js.connection.requestMany(`$SYS.REQ.${call}`, text, options))
      if (answers.push(answer) === named && named > 1) break;
    if (answers.length === 0) throw new Error(`NATS at ${this.js.address} did not answer in time`);
    return answers;
  }
}
