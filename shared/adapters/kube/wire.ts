// Objects and watch events as they come off the wire.
import { type FieldManager, rememberManagers } from "../../api/managed-fields.js";
import type { KindRef, KubeObject } from "../../api/objects.js";
import type { WatchEvent } from "../../ports/kube.js";
import { refusal, type Status } from "./failures.js";
import type { Request, Transport } from "./transport.js";

type Line = { type: WatchEvent["type"]; object: KubeObject } | { type: "ERROR"; object: Status };

/** List items come without their kind, and metadata-only objects with another. */
export function normalize(object: KubeObject, { apiVersion, kind }: KindRef): KubeObject {
  // Copying the rest keeps the metadata in V8's compact form, which `delete` would not.
  const { managedFields, ...metadata } = (object.metadata ?? {}) as KubeObject["metadata"] & {
    managedFields?: unknown;
  };
  object.apiVersion = apiVersion;
  object.kind = kind;
  object.metadata = metadata;
  return object;
}

/** As `normalize`, but `managersOf` can still tell who wrote what. */
export function withManagers(object: KubeObject, kind: KindRef): KubeObject {
  rememberManagers(object, (object.metadata as { managedFields?: FieldManager[] })?.managedFields ?? []);
  return normalize(object, kind);
}

/** Yields the events that each chunk completes. */
export async function* events(
  transport: Transport,
  request: Request,
  kind: KindRef,
  onOpen?: () => void,
): AsyncGenerator<WatchEvent[]> {
  for await (const lines of linesOf(transport, request, onOpen)) {
    const batch: WatchEvent[] = [];
    try {
      for (const text of lines) {
        if (!text) continue;
        const { type, object } = transport.parse<Line>(request, text);
        if (type === "ERROR") throw refusal(request.action, object);
        if (type === "BOOKMARK") batch.push({ type, resourceVersion: object.metadata.resourceVersion });
        else batch.push({ type, object: normalize(object, kind) });
      }
    } catch (error) {
      if (batch.length > 0) yield batch;
      throw error;
    }
    if (batch.length > 0) yield batch;
  }
}

async function* linesOf(
  transport: Transport,
  request: Request,
  onOpen?: () => void,
): AsyncGenerator<string[]> {
  const { stream } = await transport.send(request);
  let partial = "";
  try {
    if (!stream) throw new Error("it sent no events");
    onOpen?.();
    for await (const chunk of stream as AsyncIterable<string>) {
      const lines = chunk.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      if (lines.length > 0) yield lines;
    }
    if (partial) throw new Error("it stopped in the middle of an event");
  } catch (error) {
    request.signal?.throwIfAborted();
    throw transport.unanswered(request, error);
  } finally {
    stream?.destroy();
  }
}
