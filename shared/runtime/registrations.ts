// What a key is registered as a reader of: objects and lists. Registering comes before reading, or a change in between
// would wake nobody.
import { objectId, type ObjectRef } from "../api/objects.js";
import type { Readers } from "../ports/cache.js";
import type { Trigger } from "../protocol/keys.js";
import { listId, type ListScope } from "../protocol/lists.js";
import type { Entry, Memo, RememberedList } from "../protocol/memo.js";

type Read = ObjectRef | ListScope;

const idOf = (read: Read): string => ("selector" in read ? listId(read) : objectId(read));

export class Registrations {
  /** Those of the last run, and of this one. */
  readonly #before: Map<string, Read>;
  readonly #now = new Map<string, Read>();
  #hasEnded = false;

  constructor(
    private readonly readers: Readers,
    memo: Memo | undefined,
    /** Whether the last run's registrations can be counted on to exist. */
    private readonly isIntact: () => boolean,
  ) {
    const objects = memo?.objects.filter(({ read }) => read).map(({ ref }) => ref) ?? [];
    const lists = memo?.lists?.filter(({ read }) => read).map(({ scope }) => scope) ?? [];
    this.#before = new Map([...objects, ...lists].map((read) => [idOf(read), read]));
  }

  /** Resolves to whether the registration is new, and so does not cover what was read before this call. */
  async add(read: Read): Promise<boolean> {
    const id = idOf(read);
    const isNew = !this.#now.has(id) && !(this.#before.has(id) && this.isIntact());
    if (isNew) await this.readers.add(read);
    // A call that outlives its run must not mark what is being removed.
    if (!this.#hasEnded) this.#now.set(id, read);
    return isNew;
  }

  /** Unregisters the key from what it no longer reads. A trigger names what a lost memo may have forgotten. */
  async removeUnused(triggers: Trigger[]): Promise<void> {
    this.#hasEnded = true;
    const named = triggers.flatMap((one) =>
      one.why === "change" && one.role === "read" ? [one.list ?? one.source] : [],
    );
    const registered = new Map([...this.#before, ...named.map((read) => [idOf(read), read] as const)]);
    for (const [id, read] of registered) if (!this.#now.has(id)) await this.readers.remove(read);
  }

  /** `entries` and `lists`, with what is registered marked as `read`. */
  marked(entries: Entry[], lists: RememberedList[]): Pick<Memo, "objects" | "lists"> {
    const objects = new Map(entries.map((entry) => [objectId(entry.ref), entry]));
    const scopes = new Map(lists.map((list) => [listId(list.scope), list]));
    for (const [id, read] of this.#now) {
      if ("selector" in read) scopes.set(id, { scope: read, ...scopes.get(id), read: true });
      else objects.set(id, { ref: read, ...objects.get(id), read: true });
    }
    return { objects: [...objects.values()], lists: scopes.size > 0 ? [...scopes.values()] : undefined };
  }
}
