// AdmissionReview and ConversionReview v1 over HTTPS. No body, and no complaint about one, is ever logged: it may hold a Secret.
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer, type Server } from "node:https";
import type { Socket } from "node:net";
import { z } from "zod";
import { hookedKinds, HOOKS, operationsOf } from "../api/admission.js";
import { CONVERSION_PATH } from "../api/conversion.js";
import { type AnyFunction, isStandalone } from "../api/function.js";
import type { Kind } from "../api/kind.js";
import { type KubeObject, sameKind } from "../api/objects.js";
import { normalize } from "../adapters/kube/wire.js";
import { stringifyExact } from "../util/exact-json.js";
import { parseAs } from "../util/json.js";
import { answerConversion } from "./conversion-review.js";
import { PROBE_ANSWER, PROBE_PATH } from "./probe.js";
import { review, type Surroundings, type Verdict } from "./review.js";
import { pathOf, TIMEOUT_S } from "./webhooks.js";

/** The API server takes an object of 3 MiB, and a review holds two. */
const MAX_BODY_MIB = 7;
const REVIEW = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;

const AnyObject = z.looseObject({ apiVersion: z.string(), kind: z.string() }).nullish();
const NOT_JUDGED = "a Sluice worker admitted this unjudged, since its release lacks the webhook's function";

const Review = z.object({
  apiVersion: z.literal(REVIEW.apiVersion),
  kind: z.literal(REVIEW.kind),
  request: z.object({
    uid: z.string(),
    operation: z.enum(["CREATE", "UPDATE", "DELETE", "CONNECT"]),
    userInfo: z
      .looseObject({ username: z.string().default(""), groups: z.array(z.string()).default([]) })
      .prefault({}),
    dryRun: z.boolean().default(false),
    object: AnyObject,
    oldObject: AnyObject,
  }),
});

type Answer = [status: number, body: string];

/**
 * It fails every handshake until it is given a certificate. With `sharesService`, it admits for a function that it
 * lacks, which another release behind the same Service may have registered.
 */
export function admissionServer(
  functions: AnyFunction[],
  converted: Kind[],
  surroundings: Surroundings,
  { sharesService = false } = {},
): Server {
  // Also for a hook that a function lacks: in a rolling deploy, the other version may have registered it.
  const routes = new Map(
    functions.flatMap((fn) => HOOKS.map((hook) => [pathOf(fn.name, hook), { fn, hook }] as const)),
  );

  async function answer(message: IncomingMessage): Promise<Answer> {
    const path = message.url?.split("?")[0] ?? "";
    const route = routes.get(path);
    const isAnothers = sharesService && HOOKS.some((hook) => path.startsWith(pathOf("", hook)));
    if (!route && !isAnothers && path !== CONVERSION_PATH && path !== PROBE_PATH)
      return [404, "this worker has no such function"];
    if (message.method !== "POST") return [405, "a review is sent by POST"];
    const body = await bodyOf(message);
    if (body === undefined) return [413, `a review may have up to ${MAX_BODY_MIB} MiB`];
    if (path === CONVERSION_PATH) {
      const answered = answerConversion(converted, body, surroundings.log);
      return answered
        ? [200, answered]
        : [400, "the body is not a ConversionReview of apiextensions.k8s.io/v1"];
    }
    const request = parseAs(Review, body)?.request;
    if (!request) return [400, `the body is not an AdmissionReview of ${REVIEW.apiVersion}`];

    const { uid, operation, userInfo: user, dryRun } = request;
    if (path === PROBE_PATH)
      return reply(uid, { denial: { code: 403, message: PROBE_ANSWER }, warnings: [], patch: [] });
    if (!route) return reply(uid, { warnings: [NOT_JUDGED], patch: [] });
    const consent = reply(uid, { warnings: [], patch: [] });
    const { fn, hook } = route;
    if (!fn[hook] || operation === "CONNECT" || !operationsOf(fn, hook).includes(operation)) return consent;
    const sent = operation === "DELETE" ? request.oldObject : request.object;
    const kind = sent && hookedKinds(fn).find((one) => sameKind(one, sent));
    // In a rolling deploy, the other version may have registered another kind.
    if (sent && !kind && isStandalone(fn)) return consent;
    const [object, oldObject] = [sent, request.oldObject].map((given) =>
      kind && given?.apiVersion === kind.apiVersion && given.kind === kind.kind
        ? normalize(given as KubeObject, kind)
        : undefined,
    );
    if (!object) {
      const kinds = hookedKinds(fn).map((one) => `${one.apiVersion} ${one.kind}`);
      return [400, `this hook is for ${kinds.join(", ")}`];
    }
    return reply(uid, await review(fn, hook, { operation, object, oldObject, user, dryRun }, surroundings));
  }

  const patience = TIMEOUT_S * 1000;
  const server = createServer(
    {
      handshakeTimeout: patience,
      headersTimeout: patience,
      requestTimeout: patience,
      connectionsCheckingInterval: 1000,
      // Longer than the API server keeps an idle connection, so that it never writes to one that is closing.
      keepAliveTimeout: 120_000,
    },
    (message, response) => {
      void answer(message)
        .catch((): Answer => [400, "the review cannot be read"])
        .then(([status, body]) => {
          // A probe over a connection that was kept would prove nothing about the Service.
          if (status !== 200 || !server.listening || message.url?.startsWith(PROBE_PATH))
            response.setHeader("connection", "close");
          const type = status === 200 ? "application/json" : "text/plain";
          response.writeHead(status, { "content-type": type }).end(body);
        });
    },
  );
  return server;
}

/** Gives what closes `server`, and resolves once the reviews under way are answered. */
export function closerOf(server: Server): () => Promise<unknown> {
  // The API server opens spare connections, and Node waits for one that has never been used as if it were busy.
  const unused = new Set<Socket>();
  server.on("secureConnection", (socket) => unused.add(socket.once("close", () => unused.delete(socket))));
  server.on("request", ({ socket }) => unused.delete(socket));
  return () => {
    const closed = once(server.close(), "close");
    for (const socket of unused) socket.destroy();
    return closed;
  };
}

/** Undefined if it is too long. The rest is then read and dropped, so that the sender gets to see the answer. */
async function bodyOf(message: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let room = MAX_BODY_MIB * 2 ** 20;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    room -= chunk.length;
    if (room >= 0) chunks.push(chunk);
  }
  return room < 0 ? undefined : Buffer.concat(chunks).toString();
}

function reply(uid: string, { denial, warnings, patch }: Verdict): Answer {
  const change = patch.length > 0 && {
    patchType: "JSONPatch",
    patch: Buffer.from(stringifyExact(patch)).toString("base64"),
  };
  const response = { uid, allowed: !denial, status: denial, warnings, ...change };
  return [200, JSON.stringify({ ...REVIEW, response })];
}
