// Answers an apply's questions from `managedFields`, as Kubernetes's structured-merge-diff library does.
import { type FieldSet, isMember } from "./field-trees.js";
import type { Fields } from "./fields.js";
import type { Ownership } from "./patches.js";
import type { Schema } from "./schema.js";

export class TrackedOwnership implements Ownership {
  constructor(
    private readonly schema: Schema,
    /** What the applying manager applied last. */
    private readonly previous: FieldSet,
    /** What each of the other managers owns. */
    private readonly others: FieldSet[],
  ) {}

  fieldsOf(value: unknown): Fields | undefined {
    return this.schema.fieldsOf(value);
  }

  inner(name: string, isListItem: boolean): Ownership {
    const step = isListItem ? name : `f:${name}`;
    const previous = this.previous?.[step];
    const others = previous ? this.others.map((other) => other?.[step]) : [];
    return new TrackedOwnership(this.schema.inner(name, isListItem), previous, others);
  }

  whenOmitted(current: unknown): ReturnType<Ownership["whenOmitted"]> {
    if (!this.previous) return "keep";
    // To own something inside a declared field is to own that field too.
    const owns = (set: FieldSet): boolean => (this.schema.isDeclared ? set !== undefined : isMember(set));
    if (owns(this.previous) && !this.others.some(owns)) return "remove";
    return this.fieldsOf(current)?.size ? "decide for each field" : "keep";
  }

  /** Another manager still owns the container. In a custom resource it becomes null, which a schema refuses. */
  whenEmptied(empty: unknown): unknown {
    return this.schema.isCustomContent ? null : empty;
  }

  /** The manifest's items come in the manifest's order, and the other items stay as near their places as they can. */
  order(stored: string[], wanted: string[]): string[] {
    const merged: string[] = [];
    let next = 0;
    for (const item of stored) {
      if (!wanted.includes(item)) merged.push(item);
      else if (item === wanted.find((each, index) => index >= next && stored.includes(each)))
        merged.push(...wanted.slice(next, (next = wanted.indexOf(item) + 1)));
    }
    return merged.concat(wanted.slice(next));
  }
}
