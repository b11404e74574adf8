// The envelope is the body of a message in EVENTS: one state of one object. No value of a Secret is ever put in one.
import { z } from "zod";
import { isSecret, type KubeObject, type Metadata } from "../api/objects.js";
import { isRecord, parseAs } from "../util/json.js";
import { ANNOTATION_PREFIX } from "./marks.js";

/** The parts of metadata that tie an object to keys. */
export type Relations = Pick<Metadata, "labels" | "annotations" | "ownerReferences">;

export interface Envelope {
  v: 1;
  type: "upsert" | "delete";
  /** Whether a watch reported it, or a list found it. */
  via: "watch" | "list";
  /** `object` is not to be read as the object: it holds metadata only, or is not kept up to date. */
  partial: boolean;
  /** What a partial `object` holds, if that is more than metadata with only Sluice's own annotations. */
  holds?: "whole" | "metadata" | undefined;
  /** No function wants the object any more, so its further changes are not published. */
  left?: boolean | undefined;
  /** Labels and owners that the object had in earlier messages which a consumer may have missed. */
  former: Relations[];
  /** The W3C `traceparent` of the span that published it, if the forwarder traces. */
  trace?: string | undefined;
  object: KubeObject;
}

function isObject(value: unknown): boolean {
  if (!isRecord(value) || !isRecord(value.metadata)) return false;
  const { name, uid, resourceVersion, namespace = "" } = value.metadata;
  return [value.apiVersion, value.kind, name, uid ?? "", resourceVersion, namespace].every(
    (field) => typeof field === "string",
  );
}

const Envelope: z.ZodType<Envelope> = z.object({
  v: z.literal(1),
  type: z.enum(["upsert", "delete"]),
  via: z.enum(["watch", "list"]),
  partial: z.boolean(),
  holds: z.enum(["whole", "metadata"]).optional(),
  left: z.boolean().optional(),
  former: z.array(z.custom<Relations>(isRecord)),
  trace: z.string().optional(),
  object: z.custom<KubeObject>(isObject),
});

export function decodeEnvelope(text: string): Envelope | undefined {
  return parseAs(Envelope, text);
}

/** "least" is metadata with no annotations but Sluice's own. */
export function contentsOf({ partial, holds }: Envelope): "whole" | "metadata" | "least" {
  return partial ? (holds ?? "least") : "whole";
}

function ownAnnotations({ annotations = {} }: Metadata): Record<string, string> | undefined {
  const own = Object.entries(annotations).filter(([name]) => name.startsWith(ANNOTATION_PREFIX));
  return own.length > 0 ? Object.fromEntries(own) : undefined;
}

export function relationsOf({ metadata }: KubeObject): Relations {
  return {
    labels: metadata.labels,
    annotations: ownAnnotations(metadata),
    ownerReferences: metadata.ownerReferences,
  };
}

/** Keeps only Sluice's own annotations, since `kubectl apply` copies a Secret's values into one. */
function metadataOnly({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  return { apiVersion, kind, metadata: { ...metadata, annotations: ownAnnotations(metadata) } };
}

/** The object as it may travel, with its fields in one order whether it was listed or watched. */
export function travelling(object: KubeObject): KubeObject {
  const { apiVersion, kind, ...rest } = object;
  return isSecret(object) ? metadataOnly(object) : { apiVersion, kind, ...rest };
}

const MAX_ENVELOPE_BYTES = 1 << 20;
const HEADER_BYTES = 1024;

/**
 * `json` is `envelope.object` as text. What does not fit, or what `hasRoomFor` refuses by its bytes, travels as
 * metadata, and is then read from the API.
 */
export function encodeEnvelope(
  envelope: Envelope,
  json: string,
  maxPayload: number,
  hasRoomFor: (bytes: number) => boolean = () => true,
): string {
  const maxBytes = Math.min(maxPayload, MAX_ENVELOPE_BYTES) - HEADER_BYTES;
  const { object, ...head } = envelope;
  const whole = `${JSON.stringify(head).slice(0, -1)},"object":${json}}`;
  const bytes = Buffer.byteLength(whole);
  if (bytes <= maxBytes && hasRoomFor(bytes)) return whole;
  const small = { ...head, partial: true, holds: undefined, object: metadataOnly(object) };
  if (Buffer.byteLength(JSON.stringify(small)) <= maxBytes) return JSON.stringify(small);
  const { name, namespace, uid, resourceVersion } = object.metadata;
  return JSON.stringify({
    ...small,
    former: [],
    object: { ...small.object, metadata: { name, namespace, uid, resourceVersion } },
  });
}
