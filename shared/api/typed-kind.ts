// Someone else's kind, with what its CRD says of it. `sluice types` writes calls of this.
import { z } from "zod";
import type { TypedKind } from "./infer.js";
import { isDnsLabel } from "./names.js";
import type { KindRef, Resource } from "./objects.js";
import { checked, options, text } from "./options.js";

export interface TypedKindDefinition extends KindRef {
  plural: string;
  scope: "Namespaced" | "Cluster";
  /** Whether this version has the status subresource. Defaults to true. */
  statusSubresource?: boolean;
}

const definition = options({
  apiVersion: text('a group and a version, such as "cert-manager.io/v1"', (value) =>
    /^[^/]+\/[^/]+$/.test(value),
  ),
  kind: text('the name of a kind, such as "Certificate"'),
  plural: text('up to 63 lower-case letters, digits and inner "-"', isDnsLabel),
  scope: z.enum(["Namespaced", "Cluster"], 'must be "Namespaced" or "Cluster"'),
  statusSubresource: z.boolean("must be true or false").default(true),
});

/** A manifest that spreads a kind must get only its two names, so the rest is kept here. */
const resources = new Map<string, Resource>();
const idOf = ({ apiVersion, kind }: KindRef): string => `${apiVersion} ${kind}`;

/**
 * A `TypedKind` whose plural and scope are known without a cluster. Throws if the definition is wrong.
 * "~status" exists only in the type, where `defineFunction` finds it.
 */
export function typedKind<Fields extends object>(
  given: TypedKindDefinition,
): TypedKind<Fields> & { readonly "~status"?: Fields["status" & keyof Fields] } {
  const { plural, scope, statusSubresource, ...kind } = checked("typedKind", given?.kind, definition, given);
  resources.set(idOf(kind), { plural, namespaced: scope === "Namespaced", statusSubresource, custom: true });
  return kind;
}

/** What this process has last told `typedKind` of `kind`. */
export function typedResourceOf(kind: KindRef): Resource | undefined {
  return resources.get(idOf(kind));
}
