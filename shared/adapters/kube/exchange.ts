// One HTTP request on undici's handler interface, which spares ordinary requests the cost of a stream.
import { setMaxListeners } from "node:events";
import { Readable } from "node:stream";
import type { Dispatcher } from "undici";

export interface Answer {
  code: number;
  retryAfter: string | undefined;
  /** The `Warning` headers. */
  warnings?: string | string[] | undefined;
  /** Empty if there is a stream. */
  body: string;
  /** The text of a streamed 200. The socket is read no faster than this is; destroying it ends the request. */
  stream?: Readable;
}

/** The answer has passed the size that its request allowed. */
export class TooLargeError extends Error {}

export function exchange(
  dispatcher: Dispatcher,
  options: Dispatcher.DispatchOptions,
  { streamed, maxBytes }: { streamed: boolean; maxBytes: number },
  signal: AbortSignal | undefined,
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const answer: Answer = { code: 0, retryAfter: undefined, body: "" };
    const chunks: Buffer[] = [];
    let request: Dispatcher.DispatchController | undefined;
    let ended = false;
    let bytes = 0;

    const unlisten = onAbort(signal, (reason) => {
      // A request that still waits for a connection cannot be aborted until it starts.
      reject(reason);
      answer.stream?.destroy(reason);
      request?.abort(reason);
    });
    dispatcher.dispatch(options, {
      onRequestStart(controller) {
        request = controller;
        if (signal?.aborted) controller.abort(signal.reason as Error);
      },
      onResponseStart(controller, code, headers) {
        answer.code = code;
        answer.retryAfter = headers["retry-after"]?.toString();
        answer.warnings = headers.warning;
        if (!streamed || code !== 200) return;
        answer.stream = new Readable({
          encoding: "utf8",
          highWaterMark: 512 * 1024,
          read: () => controller.resume(),
          destroy(error, done) {
            if (!ended) controller.abort(error ?? new Error("no longer wanted"));
            done(error);
          },
        });
        // An error may come before the reader does, who then finds it on the stream.
        answer.stream.on("error", () => {});
        resolve(answer);
      },
      onResponseData(controller, chunk) {
        bytes += chunk.length;
        if (bytes > maxBytes) controller.abort(new TooLargeError());
        else if (!answer.stream) chunks.push(chunk);
        else if (!answer.stream.push(chunk)) controller.pause();
      },
      onResponseEnd() {
        ended = true;
        unlisten();
        answer.stream?.push(null);
        answer.body = Buffer.concat(chunks).toString();
        resolve(answer);
      },
      onResponseError(_, error) {
        ended = true;
        unlisten();
        answer.stream?.destroy(error);
        reject(error);
      },
    });
  });
}

/** Stops waiting when `signal` aborts. The work goes on, for others who share it. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const unlisten = onAbort(signal, reject);
    void work.then(resolve, reject).finally(unlisten);
  });
}

function onAbort(signal: AbortSignal | undefined, react: (reason: Error) => void): () => void {
  if (!signal) return () => {};
  const listener = (): void => react(signal.reason as Error);
  // Any number of requests may share a signal.
  setMaxListeners(0, signal);
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener);
  return () => signal.removeEventListener("abort", listener);
}
