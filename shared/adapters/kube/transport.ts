// Gets a request to the API server: credentials, deadlines, and the few retries that are always right.
import { once } from "node:events";
import type { WebSocket } from "undici";
import { messageOf } from "../../api/errors.js";
import { parseExact } from "../../util/exact-json.js";
import { scoped } from "../../util/signals.js";
import { oneLine } from "../../util/terminal.js";
import { systemClock } from "../clock.js";
import { Credentials } from "./credentials.js";
import { abortable, type Answer, exchange, TooLargeError } from "./exchange.js";
import { isFromBudget, refusal, statusOf } from "./failures.js";
import type { Target } from "./kubeconfig.js";
import { Pools } from "./pools.js";

/** The API server gives up on a write after 34 s, and its own answer says more than a time-out here. */
const DEADLINE_MS = 35_000;
const MAX_THROTTLED_RETRIES = 5;
const MAX_RETRY_AFTER_S = 30;
const CLOSED_BY_PEER = ["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"];
const SILENT = ["UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT", "ETIMEDOUT"];

export interface Request {
  /** For messages: "get ConfigMap default/a". */
  action: string;
  path: string;
  method?: "POST" | "PATCH" | "DELETE";
  accept?: string;
  contentType?: string;
  body?: string;
  /** Sending it twice does no more than sending it once. A GET always is. */
  repeatable?: boolean;
  /** The body must not show in errors. */
  confidential?: boolean;
  /** Streams the answer, and gives up on it after this long. */
  streamMs?: number;
  /** A larger answer is dropped, with a `TooLargeError`. */
  maxBytes?: number;
  /** Is told of each 429, after which the request is sent again. */
  onThrottled?: ((refusal: Error) => void) | undefined;
  signal?: AbortSignal;
}

export class Transport {
  /** Without any user name or password that the URL had. */
  readonly server: string;
  onWarning: ((text: string, action: string) => void) | undefined;
  readonly #origin: string;
  readonly #prefix: string;
  readonly #closed = new AbortController();
  readonly #credentials: Credentials;
  readonly #pools: Pools;

  /** `deadlineMs` bounds the wait for headers, and each silence within a body. */
  constructor(
    target: Target,
    private readonly deadlineMs = DEADLINE_MS,
  ) {
    const url = new URL(target.cluster.server);
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/+$/, "");
    this.server = this.#origin + this.#prefix;
    this.#credentials = new Credentials(target, this.#closed.signal);
    this.#pools = new Pools(target.cluster);
  }

  async json<T>(request: Request): Promise<T> {
    return this.parse<T>(request, (await this.send(request)).body);
  }

  parse<T>({ action }: Request, text: string): T {
    try {
      return parseExact(text) as T;
    } catch {
      // The parser's message quotes the text, which may be a Secret.
      throw new Error(oneLine(`cannot ${action}: the answer from ${this.server} is not JSON`));
    }
  }

  /** Resolves only to a success. */
  async send(request: Request): Promise<Answer> {
    const { signal, streamMs, method = "GET", maxBytes = Infinity } = request;
    let mayResend = method === "GET" || request.repeatable;
    let mayReauthenticate = true;
    let throttled = 0;
    for (;;) {
      const credential = this.#credentials.fresh ?? (await abortable(this.#credentials.obtain(), signal));
      if (this.#closed.signal.aborted) throw this.unanswered(request, undefined);
      const sockets = this.#pools.for(credential.tls);
      const options = {
        origin: this.#origin,
        path: this.#prefix + request.path,
        method,
        headers: {
          "user-agent": "sluice",
          accept: request.accept ?? "application/json",
          "content-type": request.contentType,
          ...credential.headers,
        },
        body: request.body,
        headersTimeout: Math.min(this.deadlineMs, streamMs ?? Infinity),
        bodyTimeout: streamMs ?? this.deadlineMs,
        // Otherwise undici closes the socket after a DELETE with a body.
        reset: false,
      };

      let answer: Answer;
      try {
        answer = await exchange(
          streamMs ? sockets.watches : sockets.requests,
          options,
          { streamed: !!streamMs, maxBytes },
          signal,
        );
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof TooLargeError) throw error;
        const dropped = CLOSED_BY_PEER.includes(codeOf(error));
        if (dropped || SILENT.includes(codeOf(error))) this.#pools.retire(sockets);
        // The server may have closed an idle socket just as it was reused.
        if (!dropped || !mayResend) throw this.unanswered(request, error);
        mayResend = false;
        continue;
      }

      const { code, stream, warnings } = answer;
      // A webhook's warning about a Secret may quote it.
      for (const header of warnings && !request.confidential ? [warnings].flat() : [])
        this.onWarning?.(header.replace(/^299 \S+ "(.*)"$/, "$1").replace(/\\(.)/g, "$1"), request.action);
      if (stream && streamMs) {
        const overdue = new Error(`still open after ${streamMs / 1000} s`);
        // While text waits to be read, it is the reader that is late.
        const expire = (): unknown => (stream.readableLength > 0 ? timer.refresh() : stream.destroy(overdue));
        const timer: NodeJS.Timeout = setTimeout(expire, streamMs);
        stream.once("close", () => {
          clearTimeout(timer);
          if (stream.errored === overdue || SILENT.includes(codeOf(stream.errored)))
            this.#pools.retire(sockets);
        });
      }
      if (code >= 200 && code < 300) return answer;
      const status = statusOf(code, answer.body);
      if (code === 401 && mayReauthenticate) {
        mayReauthenticate = false;
        this.#credentials.refused(credential);
      } else if (code === 429 && !isFromBudget(status) && throttled++ < MAX_THROTTLED_RETRIES) {
        request.onThrottled?.(refusal(request.action, status, request.confidential));
        await scoped([signal, this.#closed.signal], (either) =>
          systemClock.sleep(retryDelay(answer), either.signal),
        );
      } else {
        throw refusal(request.action, status, request.confidential);
      }
    }
  }

  /** Resolves once it is open. */
  async webSocket(request: Request, protocol: string): Promise<WebSocket> {
    const { WebSocket } = await import("undici");
    const { tls, headers } = this.#credentials.fresh ?? (await this.#credentials.obtain());
    const socket = new WebSocket(this.server.replace(/^http/, "ws") + request.path, {
      protocols: [protocol],
      headers: { "user-agent": "sluice", ...headers },
      dispatcher: this.#pools.for(tls).watches,
    });
    socket.binaryType = "arraybuffer";
    await Promise.race([once(socket, "open"), once(socket, "close")]);
    if (socket.readyState === WebSocket.OPEN) return socket;
    // A WebSocket hides the server's answer, so a plain request asks for it.
    await this.send(request);
    throw this.unanswered(request, new Error("it did not open a WebSocket"));
  }

  unanswered({ action }: Request, cause: unknown): Error {
    // Node reports one failure for each address of a host, under an error with no message.
    const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
    const problem = this.#closed.signal.aborted
      ? "the client is closed"
      : `no answer from the API server at ${this.server}: ${messageOf(first)}`;
    return new Error(oneLine(`cannot ${action}: ${problem}`), { cause });
  }

  close(): Promise<void> {
    this.#closed.abort();
    return this.#pools.close();
  }
}

/** No sooner than asked, and spread out so that throttled requests do not return together. */
function retryDelay({ retryAfter }: Answer): number {
  const seconds = retryAfter && /^\d+$/.test(retryAfter) ? Number(retryAfter) : 1;
  return Math.min(seconds, MAX_RETRY_AFTER_S) * 1000 * (1 + Math.random() / 4);
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException | null)?.code ?? "";
}
