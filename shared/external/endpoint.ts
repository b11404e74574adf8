// Asking an HTTP endpoint. Messages name only its origin, since the rest of a URL may hold a token.
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { messageOf } from "../api/errors.js";
import { readReply } from "./reply.js";
import type { Endpoint } from "./target.js";

/** Resolves to the body of a 2xx. A redirect is not followed: the request may hold Secrets. */
export async function post(
  { url, headers }: Endpoint,
  request: string,
  signal: AbortSignal,
): Promise<Buffer> {
  const { origin, protocol } = new URL(url);
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = { method: "POST", headers: { "content-type": "application/json", ...headers }, signal };
      (protocol === "https:" ? https : http).request(url, options, resolve).on("error", reject).end(request);
    });
    const { statusCode = 0 } = response;
    if (statusCode < 300) return await readReply(response);
    response.destroy();
    throw new Error(`it answered ${statusCode}${statusCode < 400 ? ", and redirects are not followed" : ""}`);
  } catch (error) {
    // When every address of a name refuses, the error has a code and no message.
    const reason = error instanceof AggregateError ? (error.errors[0] as unknown) : error;
    throw new Error(`POST to ${origin}: ${messageOf(reason)}`);
  }
}
