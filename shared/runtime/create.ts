// `ctx.create`. What it makes is not part of the state that a run declares, so nothing repairs it or prunes it.
import type { CreateOptions } from "../api/context.js";
import { isSecret, type KubeObject, type Manifest, objectId, type ObjectRef } from "../api/objects.js";
import type { Question } from "../ports/notes.js";
import { createManagerOf } from "../protocol/marks.js";
import { hashOf, prepare } from "./manifest.js";
import type { Session } from "./session.js";
import { bind } from "./writes.js";

// As the API server makes names.
const ALPHABET = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH = 5;
const MAX_PREFIX_LENGTH = 63 - SUFFIX_LENGTH;

export async function create(
  session: Session,
  primary: KubeObject,
  given: Manifest,
  { owner = "controller" }: CreateOptions,
  signal: AbortSignal,
): Promise<KubeObject> {
  const { fn, env, view } = session;
  // These may have been copied from the object that this one replaces.
  const { uid, resourceVersion, ...metadata } = given.metadata;
  const prefix = metadata.generateName?.slice(0, MAX_PREFIX_LENGTH) ?? "";
  const place = await session.locate(given, { ...metadata, name: metadata.name || prefix }, signal);
  const ref = metadata.name ? place : { ...place, name: prefix + (await suffixFor(session, place)) };
  const named = { ...given, metadata: { ...metadata, name: ref.name } };
  const manifest = prepare(session, primary, named, ref, owner, true);

  const question: Question = {
    verb: "create",
    target: objectId(ref),
    keep: session.keeps(ref, ref.namespace),
    ...(isSecret(ref) ? { secret: manifest } : { hash: hashOf(manifest) }),
  };
  const perform = async (): Promise<KubeObject> => {
    const options = { manager: createManagerOf(fn.name), signal };
    const stored = await session.write(signal, () => env.api.create(manifest, options));
    session.missed.delete(objectId(ref));
    // Whatever the key knew under this name was another object.
    const tracked = view.noteWrite(ref, stored, view.latest(ref) === undefined);
    tracked.fields = undefined;
    tracked.child =
      owner === "soft"
        ? { soft: true, owner: primary.metadata.uid, uid: stored.metadata.uid, created: true }
        : undefined;
    return bind(session, ref, stored, signal);
  };
  return session.turns.object(ref, () => session.noted(question, perform));
}

/**
 * The name is chosen here, and not by the API server, because a mark has to name its child from the start. Otherwise
 * nothing would ever delete a soft-owned child whose answer was lost.
 */
function suffixFor(session: Session, prefix: ObjectRef): Promise<string> {
  const { clock, nameSuffix } = session.env;
  const letter = (): string => ALPHABET.charAt(clock.random() * ALPHABET.length);
  return session.noted({ verb: "name", target: objectId(prefix), keep: "result" }, () =>
    Promise.resolve(nameSuffix?.(prefix) ?? Array.from({ length: SUFFIX_LENGTH }, letter).join("")),
  );
}

/** A suffix that is the same each time, for where nothing is really created. No random one has a zero. */
export function standInSuffix(count: number): string {
  return String(count).padStart(SUFFIX_LENGTH, "0");
}
