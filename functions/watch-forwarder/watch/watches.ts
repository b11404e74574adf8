// The forwarder's watchers: one for each kind, or for each kind and namespace where it has only Roles.
import { type KindRef, sameKind } from "../../../shared/api/objects.js";
import type { Sink } from "./sink.js";
import { Watcher, type WatchSettings } from "./watcher.js";

/** If the rights are simply missing, each of these namespaces is asked for again and again. */
const MAX_TRIED_SINGLY = 100;
/**
 * A quiet watch looks just like a dead one until its request ends, so requests are short. With many watchers they last
 * longer, up to the settings' time-out, to spare the API server.
 */
const RENEWAL = { shortestSeconds: 4, perSecond: 25 };

/** A sink's place. Its watcher may be exchanged for another. */
export interface Attachment {
  watcher: Watcher;
}

const isNamed = ({ namespace }: Sink): boolean => namespace !== "*" && namespace !== "";

export class Watches {
  readonly #watchers = new Map<string, Watcher>();
  readonly #attachments = new Map<Sink, Attachment>();

  constructor(
    private readonly settings: WatchSettings,
    /** Watch each namespace by itself from the start. */
    private readonly perNamespace: boolean,
  ) {}

  /** A separate set of watchers, with some settings changed. */
  with(changes: Partial<WatchSettings>): Watches {
    return new Watches({ ...this.settings, ...changes }, this.perNamespace);
  }

  /** Feeds `sink` until `signal` aborts. A watcher lasts as long as it has a sink. */
  attach(kind: KindRef, sink: Sink, signal: AbortSignal): Attachment {
    const attachment = {
      watcher: this.#join(kind, this.perNamespace && isNamed(sink) ? sink.namespace : "", sink),
    };
    this.#attachments.set(sink, attachment);
    signal.addEventListener("abort", () => {
      this.#attachments.delete(sink);
      this.#leave(attachment.watcher, sink);
    });
    if (attachment.watcher.refusal?.state === "forbidden") this.#trySingly(attachment.watcher);
    return attachment;
  }

  /** A forwarder that may not watch the whole cluster may still have Roles in the namespaces that are asked for. */
  readonly #trySingly = (forbidden: Watcher): void => {
    if (forbidden.namespace !== "") return;
    const { kind, sinks } = forbidden;
    const named = sinks.filter(isNamed);
    const singles = [...this.#watchers.values()].filter(
      (one) => one.namespace !== "" && sameKind(one.kind, kind),
    );
    if (new Set([...named, ...singles].map(({ namespace }) => namespace)).size > MAX_TRIED_SINGLY) return;
    for (const sink of named) {
      const watcher = this.#join(kind, sink.namespace, sink);
      this.#attachments.get(sink)!.watcher = watcher;
      this.#leave(forbidden, sink);
      if (watcher.refusal) sink.refusalChanged();
    }
  };

  readonly #nextSeconds = (): number => {
    const affordable = Math.ceil(this.#watchers.size / RENEWAL.perSecond);
    return Math.min(this.settings.timeoutSeconds, Math.max(RENEWAL.shortestSeconds, affordable));
  };

  #join(kind: KindRef, namespace: string, sink: Sink): Watcher {
    const id = idOf({ kind, namespace });
    const watcher =
      this.#watchers.get(id) ??
      new Watcher(kind, namespace, this.settings, this.#trySingly, this.#nextSeconds);
    this.#watchers.set(id, watcher);
    watcher.attach(sink);
    return watcher;
  }

  #leave(watcher: Watcher, sink: Sink): void {
    watcher.detach(sink);
    if (!watcher.isUnused) return;
    watcher.stop();
    this.#watchers.delete(idOf(watcher));
  }
}

function idOf({ kind, namespace }: Pick<Watcher, "kind" | "namespace">): string {
  return `${kind.apiVersion} ${kind.kind} ${namespace}`;
}
