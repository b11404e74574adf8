// A team's account as a viewer sees it: through imported calls that only read. A viewer can make no consumer, so it
// scans by batched direct gets.
import { createInbox, type Msg } from "nats";
import type { Message, ScanOptions } from "../../ports/bus.js";
import { VIEWER_API } from "../../protocol/login.js";
import type { StreamName } from "../../protocol/subjects.js";
import { scoped } from "../../util/signals.js";
import { systemClock } from "../clock.js";
import { NatsBus } from "./bus.js";

const BATCH = { batch: 256, max_bytes: 2 << 20 };
const BATCH_TIMEOUT_MS = 10_000;
const POLL_MS = 200;
const MAX_STALLS = 25;
const RECONNECT_MS = 3000;
const [END_OF_BATCH, NONE_FOUND] = [204, 404];

export class ViewerBus extends NatsBus {
  protected override readonly apiPrefix = VIEWER_API;

  override publish(): Promise<never> {
    return Promise.reject(new Error("a viewer's login can only read"));
  }

  override api<T>(call: string, body?: object, timeoutMs?: number): Promise<T> {
    return this.#acrossReconnect(() => super.api<T>(call, body, timeoutMs));
  }

  override async *scan(stream: StreamName, filter: string, options: ScanOptions): AsyncGenerator<Message[]> {
    const { signal, follow = false, ticks = false, from = 1 } = options;
    for (let next = from, end = Infinity, stalls = 0; ;) {
      const batch = await this.#acrossReconnect(() => this.#readBatch(stream, filter, next));
      signal.throwIfAborted();
      const last = batch.at(-1);
      if (last) [next, stalls] = [last.seq + 1, 0];
      if (last || ticks) yield batch;
      if (last?.behind) continue;
      if (!follow) {
        // The answer may have come from a replica that is catching up, so the leader says where the end is.
        end = Math.min(end, (await this.last(stream, filter))?.seq ?? 0);
        if (next > end) return;
        if (++stalls > MAX_STALLS) throw this.#interrupted(stream);
      }
      await systemClock.sleep(POLL_MS, signal);
    }
  }

  #readBatch(stream: StreamName, filter: string, seq: number): Promise<Message[]> {
    if (!this.connected) return Promise.reject(this.#interrupted(stream));
    return scoped([], ({ signal }) => {
      return new Promise<Message[]>((resolve, reject) => {
        const batch: Message[] = [];
        const fail = (): void => reject(this.#interrupted(stream));
        const callback = (error: unknown, reply: Msg): void => {
          const code = error ? -1 : reply.headers?.code;
          if (code === END_OF_BATCH || code === NONE_FOUND) return resolve(batch);
          // Each message names the one before it, which shows a loss.
          if (code !== 0 || Number(reply.headers?.last("Nats-Last-Sequence")) !== (batch.at(-1)?.seq ?? 0))
            return fail();
          batch.push(messageOf(reply));
        };
        const inbox = this.connection.subscribe(createInbox(), { callback });
        signal.addEventListener("abort", () => inbox.unsubscribe());
        this.onReconnect(signal, fail);
        void systemClock.sleep(BATCH_TIMEOUT_MS, signal).then(fail);
        const request = JSON.stringify({ seq, next_by_subj: filter, ...BATCH });
        this.connection.publish(`${VIEWER_API}.DIRECT.GET.${stream}`, request, { reply: inbox.getSubject() });
      });
    });
  }

  /** NATS ends a viewer's connection when its token expires. The client is back at once, and a read can be repeated. */
  async #acrossReconnect<T>(read: () => Promise<T>): Promise<T> {
    const { outages, connected } = this;
    try {
      return await read();
    } catch (error) {
      if (connected && this.outages === outages) throw error;
      if (!this.connected)
        await scoped([], (wait) => {
          this.onReconnect(wait.signal, () => wait.abort());
          return systemClock.sleep(RECONNECT_MS, wait.signal);
        });
      return read();
    }
  }

  #interrupted(stream: StreamName): Error {
    return new Error(`reading ${stream} from NATS at ${this.address} was interrupted`);
  }
}

function messageOf(reply: Msg): Message {
  const header = (name: string): string => reply.headers?.last(name) ?? "";
  return {
    subject: header("Nats-Subject"),
    seq: Number(header("Nats-Sequence")),
    time: Date.parse(header("Nats-Time-Stamp")),
    behind: Number(header("Nats-Num-Pending")),
    text: reply.string(),
    header,
  };
}
