// The API server pages a list by count, and memory is spent by bytes. So the count follows the size of the objects.

const TARGET_BYTES = 4 << 20;
/** Objects can be far larger than those before them. A page that passes this size is dropped, and asked for again. */
const MAX_BYTES = 2 * TARGET_BYTES;
const SHRINK_BY = 32;
/** A few small objects say little about the next hundreds. */
const GROW_BY = 4;

export class PageSize {
  /** How many objects to ask for next. */
  limit: number;

  constructor(private readonly most: number) {
    this.limit = most;
  }

  /** A single object is taken at any size. */
  get maxBytes(): number {
    return this.limit > 1 ? MAX_BYTES : Infinity;
  }

  received(objects: number, bytes: number): void {
    const fitting = objects > 0 ? Math.floor((TARGET_BYTES * objects) / bytes) : Infinity;
    this.limit = Math.max(1, Math.min(fitting, this.limit * GROW_BY, this.most));
  }

  wasTooLarge(): void {
    this.limit = Math.ceil(this.limit / SHRINK_BY);
  }
}
