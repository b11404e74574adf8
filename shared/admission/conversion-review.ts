// ConversionReview v1: the API server asks for objects in another version of their kind.
import type { Logger } from "pino";
import { z } from "zod";
import { convert } from "../api/conversion.js";
import { messageOf } from "../api/errors.js";
import type { Kind } from "../api/kind.js";
import { kindId, type KubeObject, objectId, refOf, sameKind } from "../api/objects.js";
import { stringifyExact } from "../util/exact-json.js";
import { parseAs } from "../util/json.js";

const REVIEW = { apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview" } as const;

const Review = z.object({
  apiVersion: z.literal(REVIEW.apiVersion),
  kind: z.literal(REVIEW.kind),
  request: z.object({
    uid: z.string(),
    desiredAPIVersion: z.string(),
    objects: z.array(
      z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: z.looseObject({}).default({}) }),
    ),
  }),
});

/** The body of the answer, or undefined if `body` is no such review. */
export function answerConversion(kinds: Kind[], body: string, log: Logger): string | undefined {
  const request = parseAs(Review, body)?.request;
  if (!request) return undefined;
  const reply = (response: object): string =>
    stringifyExact({ ...REVIEW, response: { uid: request.uid, ...response } });
  const convertedObjects: KubeObject[] = [];
  for (const object of request.objects as unknown as KubeObject[]) {
    try {
      const kind = kinds.find((one) => sameKind(one, object));
      if (!kind) throw new Error(`this worker does not convert ${kindId(object)}`);
      convertedObjects.push(convert(kind, object, request.desiredAPIVersion));
    } catch (error) {
      const message = `cannot convert ${objectId(refOf(object))}: ${messageOf(error)}`;
      log.error({ err: error }, message);
      return reply({ result: { status: "Failure", message } });
    }
  }
  return reply({ result: { status: "Success" }, convertedObjects });
}
