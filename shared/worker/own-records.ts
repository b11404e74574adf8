// The lease records that this replica has last written. A key's next check can start from one, and spare a request.
// Such a record is only a guess, since another replica may have run the key. It may lead to a run, whose
// compare-and-set then tests it, but never to skipping one.
import type { Bus, StoredMessage } from "../ports/bus.js";

const MAX_CHARACTERS = 4 << 20;
/** One key with very many children must not push out all the others. */
const MAX_RECORD_CHARACTERS = 64 << 10;

export class OwnRecords {
  /** By subject, the oldest first. Their times are by `Clock.elapsed`. */
  readonly #records = new Map<string, StoredMessage>();
  #characters = 0;
  #storeId: string | undefined;

  constructor(bus: Pick<Bus, "onReconnect">, signal: AbortSignal) {
    bus.onReconnect(signal, () => this.clear());
  }

  /** A new store counts from 1 again, so a remembered sequence could be that of another record. */
  noteStore(id: string): void {
    if (id !== this.#storeId) this.clear();
    this.#storeId = id;
  }

  remember(subject: string, record: StoredMessage): void {
    this.take(subject);
    if (record.text.length > MAX_RECORD_CHARACTERS) return;
    this.#records.set(subject, record);
    this.#characters += record.text.length;
    if (this.#characters <= MAX_CHARACTERS) return;
    // Room for many is made at once, since each new iterator steps over all that was deleted before.
    for (const oldest of this.#records.keys()) {
      if (this.#characters <= 0.9 * MAX_CHARACTERS) break;
      this.take(oldest);
    }
  }

  /** A record serves one check. */
  take(subject: string): StoredMessage | undefined {
    const record = this.#records.get(subject);
    this.#records.delete(subject);
    this.#characters -= record?.text.length ?? 0;
    return record;
  }

  /** After one wrong guess the rest are given up too, so that replicas which share the keys seldom guess. */
  clear(): void {
    this.#records.clear();
    this.#characters = 0;
  }
}
