// A capture has no `managedFields`, so a replayed apply infers who owns a field from the manifests that were applied
// in the replay. It also allows for the defaults that the real API server put into captured objects.
import { isDeepStrictEqual } from "node:util";
import { type Fields, fieldsOf, isItem } from "../../adapters/memory/kube/fields.js";
import type { Ownership } from "../../adapters/memory/kube/patches.js";
import { contains } from "../../protocol/fingerprint.js";

export class InferredOwnership implements Ownership {
  /** `previous` and `others`, split into their fields once. */
  #split: (Fields | undefined)[] | undefined;

  constructor(
    /** What the same manager applied last. */
    private readonly previous: unknown,
    /** What the other managers did. */
    private readonly others: unknown[],
    private readonly custom: boolean,
    private readonly name = "",
  ) {}

  fieldsOf(value: unknown): Fields | undefined {
    return fieldsOf(value, this.name, this.custom);
  }

  inner(name: string): Ownership {
    this.#split ??= [this.previous, ...this.others].map((value) => this.fieldsOf(value));
    const [previous, ...others] = this.#split.map((fields) => fields?.get(name));
    return new InferredOwnership(
      previous,
      others.filter((other) => other !== undefined),
      this.custom,
      name,
    );
  }

  whenOmitted(current: unknown): ReturnType<Ownership["whenOmitted"]> {
    const { previous, others } = this;
    if (previous === undefined) return "keep";
    // A field that someone else has changed since is no longer this manager's to remove.
    if (!this.fieldsOf(current) || !this.fieldsOf(previous))
      return contains(current, previous) && !others.some((other) => contains(current, other))
        ? "remove"
        : "keep";
    // An item of a list goes together with its defaults.
    return isItem(this.name) && others.length === 0 ? "remove" : "decide for each field";
  }

  /** What the stored list has beyond the manifest is taken for defaults. */
  isDefaulted(current: unknown, wanted: unknown): boolean {
    return contains(current, wanted) && isDeepStrictEqual(this.previous ?? wanted, wanted);
  }
}
