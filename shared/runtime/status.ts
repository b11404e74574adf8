// Writing the primary's status and conditions, once, at the end of a run. Other controllers may write the same
// status, and its schema may be anyone's.
import { isDeepStrictEqual } from "node:util";
import { ApiError, hasCode } from "../api/errors.js";
import { managersOf } from "../api/managed-fields.js";
import { kindId, type KubeObject, type Resource } from "../api/objects.js";
import type { FieldSchema, WriteOptions } from "../ports/kube.js";
import { fingerprints } from "../protocol/fingerprint.js";
import type { Memo } from "../protocol/memo.js";
import { digestJson } from "../util/hash.js";
import { mergePatchBetween } from "../util/json.js";
import { conditionSchemaOf } from "./conditions.js";
import { packFields } from "./field-sets.js";
import { type Session, wasRefused } from "./session.js";
import {
  isInPlace,
  planStatus,
  type Status,
  type StatusInput,
  statusOf,
  type StatusPlan,
  withoutDropped,
} from "./status-plan.js";
import { hashOwnStatus, shareOf, statusPart } from "./status-share.js";
import { hasOldStatus, takeOverStatus } from "./takeover.js";
import { MAX_GUARDED_ATTEMPTS } from "./writes.js";

const MAX_ATTEMPTS = 8;

interface StatusReport extends Omit<StatusInput, "kind" | "now"> {
  /** The primary's. */
  uid: string;
}

/** Discovery's answers for the kinds that have refused a status. The others are mostly spared a request for their schema. */
const refusing = new WeakSet<Resource>();

/** Resolves to what the memo should keep. `earlier` is that of an earlier call in this run. */
export async function writeStatus(
  session: Session,
  report: StatusReport,
  earlier?: Memo["status"],
): Promise<Memo["status"]> {
  const { uid, given, conditions, succeeded } = report;
  const { fn, env, view, ref } = session;
  const remembered = earlier ?? (session.memo?.uid === uid ? session.memo.status : undefined);
  // Any memo says which parts are the function's. Only a trusted one can show that a write is needless.
  let trusted = view.trusted ? remembered : undefined;
  if (!given && conditions.length === 0) return trusted;

  const resource = await env.api.resource(ref, env.signal);
  const options: WriteOptions = resource.statusSubresource
    ? { manager: fn.name, subresource: "status", signal: env.signal }
    : { manager: `${fn.name}-status`, signal: env.signal };
  // Only a whole status says which of an earlier operator's fields are to go.
  const adopted = given && fn.adopt?.managers.length ? digestJson(fn.adopt.managers) : undefined;
  // Without the subresource, writing the generation down would raise it.
  const generation = resource.custom && resource.statusSubresource ? report.generation : undefined;
  const { conditions: returned, ...fields } = given ?? {};
  const fieldsHash = given ? digestJson(Object.keys(fields).length ? fields : null) : (trusted?.fields ?? "");
  // Leaves out the schema, so that it means the same on every replica.
  const writeHash = ({ status }: KubeObject): string =>
    digestJson([fieldsHash, succeeded, generation, conditions, returned, status]);

  for (let attempt = 1, refused = false; ; attempt++) {
    // That operator cannot have come back while the status is as this function left it.
    if (
      given &&
      adopted &&
      (trusted?.adopted !== adopted || trusted.stored !== digestJson(view.latest(ref)?.status))
    ) {
      const own = remembered?.share?.conditions ?? [];
      if (await takeOverStatus(session, { uid, given, conditions, own }, options)) trusted = undefined;
    }
    let current = view.latest(ref);
    if (current?.metadata.uid !== uid) return undefined;
    if (trusted?.settled === writeHash(current)) return adopted ? { ...trusted, adopted } : trusted;

    // Who holds what is known for as long as the status is as this function left it.
    let share = trusted?.stored === digestJson(current.status) ? trusted.share : undefined;
    if (!share && !managersOf(current) && Object.keys(statusOf(current)).length > 0) {
      current = await session.reread();
      if (current?.metadata.uid !== uid) return undefined;
    }
    share ??= shareOf(statusOf(current), managersOf(current), options.manager, remembered?.share?.conditions);

    const needsSchema = refusing.has(resource) || (resource.custom && conditions.length > 0);
    const schema = needsSchema ? await schemaOf(session, refused) : undefined;
    // Where no schema is published, `observedGeneration` is the likeliest cause of a refusal.
    const input = {
      ...report,
      kind: fn.for,
      now: new Date(env.clock.now()),
      generation: refused && !schema ? undefined : generation,
    };
    const plan = planStatus(input, statusOf(current), share, schema);
    if (conditions.length > 0 && !conditionSchemaOf(schema))
      env.log.warn(`the conditions were not written: the status of ${kindId(ref)} has no list of conditions`);

    const ownedBefore = remembered?.applied ?? appliedFields(current, options.manager);
    // A write also removes the fields that are no longer given, which the stored status alone cannot show.
    const dropsNothing = given
      ? trusted?.fields === fieldsHash
      : trusted !== undefined || Object.keys(plan.forPatch).length === 0;
    try {
      let applied = ownedBefore;
      if (!dropsNothing || !isInPlace(statusOf(current), plan, share)) {
        // A list that is sent whole must not be laid over a newer one.
        const guarded = attempt <= MAX_GUARDED_ATTEMPTS || plan.forPatch.conditions !== undefined;
        // An apply of the conditions alone would remove the fields that an earlier run gave.
        current = await (given
          ? apply(session, current, plan.forApply, guarded, options)
          : patch(session, current, plan.forPatch, options));
        if (given) applied = appliedFields(current, options.manager);
        if ((ownedBefore && applied !== ownedBefore) || plan.dropped.length > 0)
          current = await removeDropped(session, current, plan, ownedBefore, options);
        share = shareOf(statusOf(current), managersOf(current), options.manager, plan.own);
      }
      return {
        fields: fieldsHash,
        settled: writeHash(current),
        stored: digestJson(current.status),
        share,
        own: hashOwnStatus(current.status, share),
        applied,
        adopted: hasOldStatus(session, current) ? undefined : adopted,
      };
    } catch (error) {
      if (attempt >= MAX_ATTEMPTS) throw error;
      if (hasCode(error, 404, 409)) {
        await session.reread();
      } else if (!refused && wasRefused(error) && hasCode(error, 422, 500)) {
        refusing.add(resource);
        refused = true;
      } else {
        throw error;
      }
    }
  }
}

/** A cluster that withholds its schemas is taken to follow the conventions. */
function schemaOf({ env, ref }: Session, refetch: boolean): Promise<FieldSchema | undefined> {
  return env.api.statusSchema(ref, refetch, env.signal).catch((error: unknown) => {
    if (!(error instanceof ApiError && error.code < 500)) throw error;
    return undefined;
  });
}

function appliedFields(object: KubeObject, manager: string): string {
  const own = managersOf(object)?.filter((one) => one.manager === manager && one.operation === "Apply");
  return packFields(own?.flatMap(statusPart) ?? []);
}

async function apply(
  session: Session,
  current: KubeObject,
  status: Status,
  guarded: boolean,
  options: WriteOptions,
): Promise<KubeObject> {
  const { env, ref } = session;
  const { uid, resourceVersion, name, namespace } = current.metadata;
  const metadata = { uid, ...(guarded && { resourceVersion }), name, namespace };
  const manifest = { apiVersion: ref.apiVersion, kind: ref.kind, metadata, status };
  const written = await session.write(env.signal, () => env.api.apply(manifest, options));
  return noted(session, current, written);
}

async function patch(
  session: Session,
  current: KubeObject,
  status: unknown,
  options: WriteOptions,
): Promise<KubeObject> {
  const { env, ref } = session;
  const { uid, resourceVersion } = current.metadata;
  const sent = { metadata: { uid, resourceVersion }, status };
  const written = await session.write(env.signal, () => env.api.patch(ref, sent, options));
  return noted(session, current, written);
}

/** A write of the status explains no change to the rest of the object. */
function noted({ view, ref }: Session, before: KubeObject, written: KubeObject): KubeObject {
  view.noteWrite(ref, written, fingerprints(before).shape === fingerprints(written).shape);
  return written;
}

/** An apply cannot remove what a patch has written too, be it the function's own after a failed run. */
async function removeDropped(
  session: Session,
  written: KubeObject,
  plan: StatusPlan,
  previous: string,
  options: WriteOptions,
): Promise<KubeObject> {
  const wanted = withoutDropped(written, plan, previous, options.manager);
  if (isDeepStrictEqual(statusOf(written), wanted)) return written;
  return patch(session, written, mergePatchBetween(statusOf(written), wanted), options);
}
