// Turns scopes into namespaces. They are watched only once something needs them, so a list of names needs no right to.
import { EventEmitter } from "node:events";
import type { Metadata } from "../../../shared/api/objects.js";
import { compileSelector } from "../../../shared/api/selector.js";
import { intersect, type Namespaces, type Scope } from "../../../shared/protocol/scope.js";
import { Informer } from "../informer.js";
import type { Refusal } from "../../watch-forwarder/watch/sink.js";
import type { Watches } from "../../watch-forwarder/watch/watches.js";

/** "unknown" until the namespaces have been listed. */
export type Resolved<T> = T | "unknown" | Refusal;

type Labelled = Pick<Metadata, "name" | "labels">;

export class NamespaceIndex extends EventEmitter<{ change: [] }> {
  #informer: Informer<Labelled> | undefined;

  constructor(
    /** The forwarder's own scope, which bounds every other. */
    private readonly scope: Scope,
    private readonly source: { watches: Watches; signal: AbortSignal },
  ) {
    super();
  }

  /** Why the namespaces are not known. */
  get trouble(): string | undefined {
    return this.#informer?.trouble;
  }

  resolve(asked: Scope): Resolved<Namespaces> {
    const named = intersect(asked.namespaces ?? "*", this.scope.namespaces ?? "*");
    const selectors = [asked.selector, this.scope.selector].filter((selector) => selector !== undefined);
    const matching = selectors.length === 0 ? "*" : this.matching(selectors.join(","));
    return matching === "*" || Array.isArray(matching) ? intersect(named, matching) : matching;
  }

  /** The namespaces that exist and match; "" matches all. */
  matching(selector: string): Resolved<string[]> {
    this.#informer ??= new Informer<Labelled>(
      { apiVersion: "v1", kind: "Namespace" },
      "",
      this.source,
      ({ metadata: { name, labels } }) => ({ name, labels }),
      () => this.emit("change"),
    );
    if (this.#informer.state !== "known") return this.#informer.state;
    const matches = compileSelector(selector);
    return this.#informer
      .values()
      .flatMap(({ name, labels }) => (matches(labels) ? [name] : []))
      .sort();
  }
}
