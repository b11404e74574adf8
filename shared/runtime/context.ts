// The `ctx` that a function is handed. Objects are copied on the way out, so that it may change them freely.
import type { ConditionInput, Context, DeleteOptions, ListOptions, Patch, Target } from "../api/context.js";
import { hasCode } from "../api/errors.js";
import { isSecret, type KindRef, type KubeObject, type Manifest, objectId } from "../api/objects.js";
import type { Question } from "../ports/notes.js";
import { digestJson } from "../util/hash.js";
import { checkedCopy } from "../util/json.js";
import { apply } from "./apply.js";
import { checkCall, misuse } from "./arguments.js";
import { can } from "./can.js";
import { checkCondition } from "./conditions.js";
import { create } from "./create.js";
import { effect } from "./effect.js";
import type { EventRecorder } from "./kube-events.js";
import { metricsOf } from "./metrics.js";
import { list } from "./list.js";
import { secretPatchedIn } from "./record/hiding.js";
import { evict, remove } from "./removal.js";
import { noteReverts } from "./reverts.js";
import { wakesReaders } from "./router.js";
import type { Session } from "./session.js";
import { SESSION, sharedSession } from "./shared-session.js";
import { patch } from "./writes.js";

export interface Reports {
  events: EventRecorder;
  conditions: Map<string, ConditionInput>;
}

const GET_SIGNAL = Symbol("get signal");
/** All runs share one getter. V8 would keep a getter of each run's own, and so all of that run, until a full collection. */
const SIGNAL = {
  enumerable: true,
  configurable: true,
  get(this: { [GET_SIGNAL]: () => AbortSignal }): AbortSignal {
    return this[GET_SIGNAL]();
  },
};

export function createContext(
  session: Session,
  primary: KubeObject,
  reports: Reports,
  run: { readonly signal: AbortSignal },
): Context {
  const { fn, env, view, turns } = session;
  const context = {
    log: env.log,
    metrics: metricsOf(fn.metrics, env.measure),
    now: () => new Date(env.notes?.now(env.clock.now()) ?? env.clock.now()),

    async apply(object: Manifest, options = {}) {
      checkCall("apply", object, options);
      return session.handOut(await apply(session, primary, object, options, run.signal));
    },

    async create(object: Manifest, options = {}) {
      checkCall("create", object, options);
      return session.handOut(await create(session, primary, object, options, run.signal));
    },

    async get(kind: KindRef, at: { name: string; namespace?: string }) {
      checkCall("get", kind, at);
      const { signal } = run;
      signal.throwIfAborted();
      const ref = await session.locate(kind, at, signal);
      if (wakesReaders(fn, ref)) await session.registrations.add(ref);
      return turns.object(ref, async () => {
        const question = {
          verb: "get",
          target: objectId(ref),
          keep: session.keepsRead(ref, ref.namespace),
        } as const;
        const { object } = view.note(ref, await session.noted(question, () => view.read(ref, signal)));
        if (object) session.missed.delete(objectId(ref));
        else session.missed.add(objectId(ref));
        return object && session.handOut(object);
      });
    },

    async list(kind: KindRef, options: ListOptions = {}) {
      checkCall("list", kind, options);
      const objects = await list(session, primary, kind, options, run.signal);
      return objects.map((object) => session.handOut(object));
    },

    async patch(target: Target, given: Patch, options: { subresource?: string } = {}) {
      checkCall("patch", target, options);
      const { signal } = run;
      if (typeof given !== "object" || !given)
        throw misuse("patch", "the patch must be an object or an array");
      const { subresource } = options;
      const ref = await session.locate(target, target.metadata, signal);
      const sent = withUid(checkedCopy(given, `the patch for ${objectId(ref)}`), target.metadata.uid);
      const question: Question = {
        verb: subresource === "scale" ? "scale" : "patch",
        target: objectId(ref),
        keep: subresource === "scale" ? "result" : session.keeps(ref, ref.namespace),
        ...(isSecret(ref) ? { secret: secretPatchedIn(given) } : { hash: digestJson([sent, subresource]) }),
      };
      const write = async (): Promise<KubeObject> => {
        const found = !subresource && objectId(ref) !== objectId(session.ref) && view.latest(ref);
        if (found && !Array.isArray(sent)) await noteReverts(session, ref, found, sent);
        return patch(session, ref, sent, { manager: fn.name, subresource, signal });
      };
      return session.handOut(await turns.object(ref, () => session.noted(question, write)));
    },

    async delete(target: Target, options: DeleteOptions = {}) {
      checkCall("delete", target, options);
      const { signal } = run;
      const ref = await session.locate(target, target.metadata, signal);
      await turns.object(ref, async () => {
        // Without a uid of its own, the target is whichever object the run has seen under that name.
        const uid = target.metadata.uid ?? view.latest(ref)?.metadata.uid;
        await remove(session, ref, { ...options, uid }, signal).catch((error: unknown) => {
          if (!hasCode(error, 409)) throw error;
        });
      });
    },

    async evict(pod: Target, options?: unknown) {
      checkCall("evict", pod, options);
      const { signal } = run;
      const ref = await session.locate(pod, pod.metadata, signal);
      return turns.object(ref, () =>
        evict(session, ref, pod.metadata.uid ?? view.latest(ref)?.metadata.uid, signal),
      );
    },

    can: (question: Parameters<Context["can"]>[0]) => can(session, question, run.signal),

    effect: (...call: Parameters<typeof effect>[2]) => effect(session, run.signal, call),

    event(event: Parameters<Context["event"]>[0]) {
      if (!run.signal.aborted) reports.events.record(event);
    },

    condition(condition: ConditionInput) {
      if (fn.condition && condition.type === fn.condition)
        throw new TypeError(
          `ctx.condition cannot set ${fn.condition}: the function's option "condition" leaves it to Sluice`,
        );
      if (!run.signal.aborted) reports.conditions.set(condition.type, checkCondition(condition));
    },

    [SESSION]: () => sharedSession(session),

    // Code that wakes from a freeze can run before the lease's own timer has.
    [GET_SIGNAL]() {
      try {
        env.assertHeld();
      } catch {
        // The signal is now aborted, with the same reason.
      }
      return run.signal;
    },
  };
  Object.defineProperty(context, "signal", SIGNAL);
  // The types that follow from a kind exist only at compile time.
  return context as unknown as Context;
}

function withUid(patch: Patch, uid: string | undefined): Patch {
  if (uid === undefined) return patch;
  if (Array.isArray(patch)) return [{ op: "test", path: "/metadata/uid", value: uid }, ...patch];
  return { ...patch, metadata: { ...(patch.metadata as object | undefined), uid } };
}
