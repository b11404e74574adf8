/** Wraps `read`. A call resolves after a read that began after it, and calls that are made meanwhile share that read. */
export function freshRead(read: () => Promise<void>): () => Promise<void> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<void> | undefined;
  return () =>
    (next ??= current.then(() => {
      current = next!.catch(() => {});
      next = undefined;
      return read();
    }));
}
