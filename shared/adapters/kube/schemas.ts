// The schema of a kind's status, from the OpenAPI document that any authenticated client may read.
import { KindMissingError } from "../../api/errors.js";
import { groupOf, type KindRef } from "../../api/objects.js";
import type { FieldSchema } from "../../ports/kube.js";
import { systemClock } from "../clock.js";
import { abortable } from "./exchange.js";
import { versionPath } from "./paths.js";
import type { Transport } from "./transport.js";

/** A document can have megabytes. A schema that has become too strict shows sooner, by a refusal. */
const KEEP_MS = 5 * 60_000;
const REFETCH_AFTER_MS = 1000;
/** A new CRD is served about a second before its document is. */
const PUBLISHING = { looks: 10, everyMs: 200 };
/** Reaches a condition's fields: status, conditions, items, field. */
const DEPTH = 3;

interface Published extends FieldSchema {
  $ref?: string;
  allOf?: Published[];
  "x-kubernetes-group-version-kind"?: { group: string; kind: string }[];
}
type Document = { components?: { schemas?: Record<string, Published> } };

export class StatusSchemas {
  readonly #known = new Map<string, { at: number; schema: Promise<FieldSchema | undefined> }>();

  constructor(private readonly transport: Transport) {}

  get(kind: KindRef, refetch: boolean, signal?: AbortSignal): Promise<FieldSchema | undefined> {
    const id = `${kind.apiVersion} ${kind.kind}`;
    let known = this.#known.get(id);
    if (!known || performance.now() - known.at > (refetch ? REFETCH_AFTER_MS : KEEP_MS)) {
      this.#known.set(id, (known = { at: performance.now(), schema: this.#fetch(kind) }));
      known.schema.catch(() => this.#known.delete(id));
    }
    return abortable(known.schema, signal);
  }

  async #fetch(kind: KindRef): Promise<FieldSchema | undefined> {
    const request = { action: `get the schema of ${kind.kind}`, path: `/openapi/v3${versionPath(kind)}` };
    for (let look = 0; look < PUBLISHING.looks; look++) {
      const document = await this.transport.json<Document>(request).catch((error: unknown) => {
        if (!(error instanceof KindMissingError)) throw error;
      });
      const all = document?.components?.schemas ?? {};
      const root = Object.values(all).find((schema) =>
        schema["x-kubernetes-group-version-kind"]?.some(
          (named) => named.group === groupOf(kind) && named.kind === kind.kind,
        ),
      );
      if (root) return root.properties?.status && resolved(root.properties.status, all, DEPTH);
      await systemClock.sleep(PUBLISHING.everyMs);
    }
    return undefined;
  }
}

/** `schema` with its references followed, cut off below `depth`. */
function resolved(schema: Published, all: Record<string, Published>, depth: number): FieldSchema {
  const reference = (schema.allOf?.[0] ?? schema).$ref;
  const { properties, items, ...rest } = (reference && all[reference.split("/").at(-1)!]) || schema;
  if (depth === 0) return rest;
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [
    name,
    resolved(field, all, depth - 1),
  ]);
  return {
    ...rest,
    properties: properties && (Object.fromEntries(fields) as FieldSchema["properties"]),
    items: items && resolved(items, all, depth - 1),
  };
}
