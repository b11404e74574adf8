/** Wraps `read`. A call resolves after a read that began after it, and calls that are made meanwhile share that read. */
export function freshRead<T>(read: () => Promise<T>): () => Promise<T> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () =>
    (next ??= current.then(() => {
      current = next!.catch(() => {});
      next = undefined;
      return read();
    }));
}
