// The memory cluster's etcd: objects, one version counter, and the recent changes. Nothing stored is ever changed,
// so the history and the snapshots share it.
import { ApiError } from "../../../api/errors.js";
import type { FieldManager } from "../../../api/managed-fields.js";
import type { KubeObject } from "../../../api/objects.js";

export interface Stored {
  readonly object: KubeObject;
  readonly managers: FieldManager[];
}

/** Where an object is kept: its `kindId`, and "namespace/name". */
export interface Address {
  readonly kind: string;
  readonly key: string;
}

export interface Revision extends Address {
  readonly version: number;
  readonly before: Stored | undefined;
  readonly after: Stored | undefined;
}

export class Storage {
  /** Version 1 belongs to no object, as in a real cluster. */
  #version = 1;
  #kinds = new Map<string, Map<string, Stored>>();
  /** One revision for each of the latest versions. */
  #history: Revision[] = [];

  constructor(private readonly historyLimit: number) {}

  get version(): number {
    return this.#version;
  }

  get({ kind, key }: Address): Stored | undefined {
    return this.#kinds.get(kind)?.get(key);
  }

  /** In the order of their keys. Namespace "" means all of them. */
  list(kind: string, namespace = ""): KubeObject[] {
    const objects = this.#kinds.get(kind) ?? new Map<string, Stored>();
    const keys = [...objects.keys()].filter((key) => isIn(namespace, key));
    return keys.sort().map((key) => objects.get(key)!.object);
  }

  kinds(): string[] {
    return [...this.#kinds.keys()].sort();
  }

  /** Stores or deletes an object, at the next version. */
  put({ kind, key }: Address, after: Stored | undefined): Revision {
    let objects = this.#kinds.get(kind);
    if (!objects) this.#kinds.set(kind, (objects = new Map<string, Stored>()));
    const revision = { kind, key, version: ++this.#version, before: objects.get(key), after };
    if (after) objects.set(key, after);
    else objects.delete(key);
    if (this.#history.push(revision) >= 2 * this.historyLimit)
      this.#history = this.#history.slice(-this.historyLimit);
    return revision;
  }

  /** The changes after `version`. Throws a 410 if some of them have been forgotten. */
  since(version: number, action: string): Revision[] {
    const start = this.#history.length - (this.#version - version);
    if (start >= 0) return this.#history.slice(start);
    throw new ApiError(
      `cannot ${action}: too old resource version: ${version} (410 Expired)`,
      410,
      "Expired",
    );
  }

  compact(): void {
    this.#history = [];
  }

  copy(): Storage {
    const copy = new Storage(this.historyLimit);
    copy.#version = this.#version;
    copy.#kinds = new Map([...this.#kinds].map(([kind, objects]) => [kind, new Map(objects)]));
    copy.#history = [...this.#history];
    return copy;
  }
}

/** Whether the object with this key lies in `namespace`, where "" means any. */
export function isIn(namespace: string, key: string): boolean {
  return !namespace || (key.startsWith(namespace) && key[namespace.length] === "/");
}
