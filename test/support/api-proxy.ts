// Stands in front of the API server, records each request, and lets a test interfere with it.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request } from "node:https";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import type { Access } from "../../infra/local/control-plane.js";
import { cleanup } from "./cleanup.js";

export interface Call {
  method: string;
  /** Without the query. */
  path: string;
  /** A hook may change this before the request goes on. */
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
  /** False for `checkVersion`, whose watch selects nothing. */
  watch: boolean;
  /** Set once an answer has begun. */
  status?: number;
  /** False once either side has ended it. */
  open: boolean;
  /** Answers in the API server's place. The default body is a Status. */
  respond(status: number, body?: unknown, headers?: Record<string, string>): void;
  /** Breaks the connection, now. */
  cut(): void;
  /** Ends a watch in good order, now. */
  end(): void;
  /** Adds an event to a watch, now. */
  send(event: unknown): void;
  /** Set this to rewrite each event of a watch. Returning undefined drops the event. */
  mapEvent?: (event: any) => unknown;
  /** Set this to act after the API server has answered, before the client hears: to hold or `cut` the answer. */
  beforeAnswer?: (status: number) => unknown;
}

/** A request goes on once each hook has resolved, unless one answered or cut it. So awaiting delays or holds it. */
export type Hook = (call: Call) => unknown;

export async function proxyTo(target: Pick<Access, "url" | "caFile">) {
  const cert = readFileSync(target.caFile);
  const key = readFileSync(target.caFile.replace(/\.crt$/, ".key"));
  const agent = new Agent({ keepAlive: true, ca: cert });
  const calls: Call[] = [];
  const hooks = new Set<Hook>();

  const server = createServer({ cert, key, keepAliveTimeout: 0 }, async (incoming, response) => {
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined) return;
    const call = callOf(incoming, body, response);
    calls.push(call);
    for (const hook of [...hooks]) if (call.open) await hook(call);
    if (call.open) forward(call, response, target.url, agent);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });

  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const requests = (method?: string, path: string | RegExp = "") =>
    calls.filter(
      (call) =>
        (!method || call.method === method) &&
        (typeof path === "string" ? call.path.includes(path) : path.test(call.path)),
    );
  return {
    url,
    /** The requests so far with this method, whose path contains or matches `path`. */
    requests,
    writes: (path?: string | RegExp) => requests(undefined, path).filter((call) => call.method !== "GET"),
    /** The watches that are streaming now. */
    watches: (path?: string | RegExp) =>
      requests("GET", path).filter((call) => call.watch && call.open && call.status === 200),
    /** Forgets the requests so far, but for those still open. */
    clear: () => void calls.splice(0, calls.length, ...calls.filter((call) => call.open)),
    /** Returns a function that removes the hook. */
    intercept(hook: Hook) {
      hooks.add(hook);
      return () => void hooks.delete(hook);
    },
  };
}

function callOf(incoming: IncomingMessage, body: string, response: ServerResponse): Call {
  const { pathname, searchParams } = new URL(incoming.url!, "https://127.0.0.1");
  const call: Call = {
    method: incoming.method!,
    path: pathname,
    query: searchParams,
    headers: incoming.headers,
    body,
    watch: ["true", "1"].includes(searchParams.get("watch") ?? "") && !searchParams.has("labelSelector"),
    open: true,
    respond(code, answer, headers) {
      answer ??= { apiVersion: "v1", kind: "Status", status: "Failure", code, message: "said the proxy" };
      Object.assign(call, { status: code, open: false });
      response.writeHead(code, { "content-type": "application/json", ...headers });
      response.end(typeof answer === "string" ? answer : JSON.stringify(answer));
    },
    cut() {
      call.open = false;
      response.destroy();
    },
    end() {
      call.open = false;
      response.end();
    },
    send: (event) => void (call.open && response.write(`${JSON.stringify(event)}\n`)),
  };
  response.on("close", () => (call.open = false));
  return call;
}

function forward(call: Call, response: ServerResponse, url: string, agent: Agent): void {
  const { host, "accept-encoding": encoding, ...headers } = call.headers;
  const options = { method: call.method, headers, agent };
  const upstream = request(`${url}${call.path}?${call.query}`, options, async (answer) => {
    const broken = () => call.open && call.cut();
    answer.on("error", broken);
    await call.beforeAnswer?.(answer.statusCode!);
    if (!call.open) return;
    call.status = answer.statusCode!;
    response.writeHead(call.status, answer.headers).flushHeaders();
    if (!call.watch || call.status !== 200) return void answer.pipe(response);
    createInterface({ input: answer })
      .on("line", (line) => {
        const event = call.mapEvent ? call.mapEvent(JSON.parse(line)) : JSON.parse(line);
        if (event !== undefined) call.send(event);
      })
      .on("error", broken)
      .on("close", call.end);
  });
  upstream.on("error", () => call.open && call.cut()).end(call.body);
  response.on("close", () => upstream.destroy());
}
