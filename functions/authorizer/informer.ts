// An in-memory copy of a kind that the authorizer itself needs to know: namespaces, RBAC, and what is left of
// the objects in a full account.
import type { KindRef, KubeObject } from "../../shared/api/objects.js";
import type { Change } from "../watch-forwarder/watch/change.js";
import type { ListPass, Refusal, Sink } from "../watch-forwarder/watch/sink.js";
import type { Attachment, Watches } from "../watch-forwarder/watch/watches.js";

export class Informer<T> implements Sink {
  readonly #items = new Map<string, { content: string; value: T }>();
  readonly #attachment: Attachment;
  #seen: Set<string> | undefined;
  #listed = false;

  constructor(
    kind: KindRef,
    readonly namespace: string,
    { watches, signal }: { watches: Watches; signal: AbortSignal },
    /** Keeps what matters of an object. */
    private readonly extract: (object: KubeObject) => T,
    /** Called with the old and new values of what changed, or with none when only `state` has. */
    private readonly changed: (values: T[]) => void,
  ) {
    this.#attachment = watches.attach(kind, this, signal);
  }

  get state(): "unknown" | "known" | Refusal {
    return this.#attachment.watcher.refusal ?? (this.#listed ? "known" : "unknown");
  }

  get isCurrent(): boolean {
    return this.state === "known" && !this.trouble;
  }

  get trouble(): string | undefined {
    return this.#attachment.watcher.troubleOf(this);
  }

  /** By the object's subject in EVENTS. */
  get(subject: string): T | undefined {
    return this.#items.get(subject)?.value;
  }

  values(): T[] {
    return [...this.#items.values()].map(({ value }) => value);
  }

  refusalChanged(): void {
    this.changed([]);
  }

  watched(change: Change): void {
    this.#seen?.add(change.subject);
    this.#set(change.subject, change.deleted ? undefined : change);
  }

  beginList(): ListPass {
    const seen = (this.#seen = new Set<string>());
    return {
      offer: (change) => {
        if (this.#seen === seen && !seen.has(change.subject)) this.watched(change);
      },
      cancel: () => {},
      complete: () => {
        if (this.#seen !== seen) return;
        this.#seen = undefined;
        for (const subject of this.#items.keys()) if (!seen.has(subject)) this.#set(subject, undefined);
        this.#listed = true;
        this.changed([]);
      },
    };
  }

  #set(subject: string, change: Change | undefined): void {
    const before = this.#items.get(subject);
    if (before?.content === change?.body.content) return;
    const after = change && { content: change.body.content, value: this.extract(change.body.object) };
    if (after) this.#items.set(subject, after);
    else this.#items.delete(subject);
    this.changed([before, after].flatMap((item) => (item ? [item.value] : [])));
  }
}
