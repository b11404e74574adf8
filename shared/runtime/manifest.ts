// From the object that a function gives `ctx.apply` or `ctx.create` to the manifest that is sent.
import { z } from "zod";
import { TerminalError } from "../api/errors.js";
import {
  isSecret,
  type KubeObject,
  type Manifest,
  objectId,
  type ObjectRef,
  sameKind,
} from "../api/objects.js";
import { addController, addMark, BINDING, refuseDistantOwner, removeMark } from "../protocol/marks.js";
import { digestJson } from "../util/hash.js";
import { checkedCopy, isRecord } from "../util/json.js";
import type { Session } from "./session.js";

const BASE64 = z.base64();

/** The manifest as it is sent. Throws if it must not be. */
export function prepare(
  session: Pick<Session, "fn" | "ref">,
  primary: KubeObject,
  given: Manifest,
  ref: ObjectRef,
  owner: string,
  created?: true,
): Manifest {
  const { fn } = session;
  const manifest = checkedCopy(given, objectId(ref));
  if (ref.namespace) manifest.metadata.namespace = ref.namespace;
  else delete manifest.metadata.namespace;
  // With its uid, an apply cannot bring a deleted primary back.
  if (objectId(ref) === objectId(session.ref)) manifest.metadata.uid = primary.metadata.uid;
  // It may have been copied from another object, with the rest of its annotations.
  delete manifest.metadata.annotations?.[BINDING];
  if (created) removeMark(manifest);

  // The API server's own complaint would be withheld, as it may quote the value.
  for (const [name, value] of Object.entries(
    isSecret(manifest) && isRecord(manifest.data) ? manifest.data : {},
  )) {
    if (typeof value === "string" && !BASE64.safeParse(value.replace(/[\r\n]/g, "")).success)
      throw new TypeError(`data.${name} of ${objectId(ref)} must be base64; plain text goes in stringData`);
  }

  // The API server does not track who owns `stringData`, so a key dropped from it would stay for ever.
  if (isSecret(manifest) && manifest.stringData) {
    const encoded = Object.entries(manifest.stringData).map(([name, value]) => {
      if (typeof value !== "string")
        throw new TypeError(`stringData.${name} of ${objectId(ref)} must be a string`);
      return [name, Buffer.from(value).toString("base64")] as const;
    });
    manifest.data = { ...(manifest.data as object | undefined), ...Object.fromEntries(encoded) };
    delete manifest.stringData;
  }

  if (owner === "controller") {
    addController(manifest, primary);
    if (fn.prune && !created) addMark(manifest, primary, fn, false);
  } else if (owner === "soft") {
    if (!fn.owns.some((kind) => sameKind(kind, ref))) {
      throw new TerminalError(`${objectId(ref)} is soft-owned, so its kind must be in the function's "owns"`);
    }
    addMark(manifest, primary, fn, true, created);
  } else if (owner !== "none") {
    throw new TypeError(`owner must be "controller", "soft" or "none", not ${JSON.stringify(owner)}`);
  }
  refuseDistantOwner(manifest, primary);
  return manifest;
}

/** No hash that is kept depends on a Secret's values. */
export function hashOf(manifest: Manifest): string {
  return digestJson(isSecret(manifest) ? withoutValues(manifest) : manifest);
}

function withoutValues({ data, metadata, type, immutable }: Manifest): unknown {
  return [
    Object.keys(data ?? {}),
    { ...metadata, annotations: Object.keys(metadata.annotations ?? {}) },
    type,
    immutable,
  ];
}
