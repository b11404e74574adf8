// One open watch: it turns the storage's revisions into events, and queues them until its reader asks.
import type { KubeObject } from "../../../api/objects.js";
import type { WatchEvent } from "../../../ports/kube.js";
import { isIn, type Revision } from "./storage.js";
import { copied } from "./values.js";

/** A reader's own copy of a stored object. */
export function handOut(object: KubeObject, metadataOnly = false): KubeObject {
  const { apiVersion, kind, metadata } = object;
  return copied(metadataOnly ? { apiVersion, kind, metadata } : object);
}

export class Watcher {
  #queue: WatchEvent[] = [];
  #state: "open" | "ended" | { error: unknown } = "open";
  #wake: (() => void) | undefined;

  constructor(
    private readonly kind: string,
    private readonly namespace: string,
    private readonly from: number,
    private readonly metadataOnly: boolean | undefined,
  ) {}

  notify({ kind, key, version, before, after }: Revision): void {
    if (kind !== this.kind || version <= this.from || !isIn(this.namespace, key)) return;
    const object = handOut((after ?? before)!.object, this.metadataOnly);
    // A deleted object is shown as it was last stored, with the version of its deletion.
    object.metadata.resourceVersion = String(version);
    this.send({ type: !after ? "DELETED" : before ? "MODIFIED" : "ADDED", object });
  }

  send(event: WatchEvent): void {
    if (this.#state !== "open") return;
    this.#queue.push(event);
    this.#wake?.();
  }

  /** Ends the watch after the queued events and a bookmark, as its time-out does. */
  end(version: number): void {
    if (this.#state !== "open") return;
    if (version >= this.from) this.send({ type: "BOOKMARK", resourceVersion: String(version) });
    this.#state = "ended";
    this.#wake?.();
  }

  /** The queued events are lost, as they are with a broken connection. */
  fail(error: unknown): void {
    this.#queue = [];
    this.#state = { error };
    this.#wake?.();
  }

  async *batches(): AsyncGenerator<WatchEvent[]> {
    for (;;) {
      if (this.#queue.length > 0) yield this.#queue.splice(0);
      else if (this.#state === "open") await new Promise<void>((resolve) => (this.#wake = resolve));
      else if (this.#state === "ended") return;
      else throw this.#state.error;
    }
  }
}
