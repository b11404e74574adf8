// One hook's verdict on one write. Whatever the hook does, the result is a verdict that its reader can act on.
import jsonPatch, { type Operation as Change } from "fast-json-patch";
import type { Logger } from "pino";
import { systemClock } from "../adapters/clock.js";
import {
  type AdmissionRequest,
  type Hook,
  hookedKinds,
  type Operation,
  operationsOf,
} from "../api/admission.js";
import { messageOf, TerminalError } from "../api/errors.js";
import type { AnyFunction } from "../api/function.js";
import { isSecret, type KindRef, type KubeObject, objectId, refOf, sameKind } from "../api/objects.js";
import { fieldSelectorText } from "../api/field-selector.js";
import { selectorText } from "../api/selector.js";
import { validated } from "../api/validate.js";
import type { KubeApi } from "../ports/kube.js";
import { viaPlainJson } from "../util/exact-json.js";
import { isRecord, wireCopy } from "../util/json.js";
import { scoped } from "../util/signals.js";
import { isExempt } from "./exempt.js";
import { TIMEOUT_S } from "./webhooks.js";

/** Short of the API server's limit, so that the client reads which hook hung. */
const HOOK_TIMEOUT_MS = (TIMEOUT_S - 2) * 1000;

type Request = AdmissionRequest<KubeObject, Operation>;

export interface Write extends Pick<Request, "operation" | "oldObject" | "user" | "dryRun"> {
  /** On DELETE, the stored object. */
  object: KubeObject;
}

export interface Verdict {
  /** 403 is the function's decision, and 500 its failure. */
  denial?: { code: 403 | 500; message: string };
  warnings: string[];
  patch: Change[];
}

export interface Surroundings {
  api: Pick<KubeApi, "get" | "list" | "resource">;
  log: Logger;
}

export async function review(
  fn: AnyFunction,
  hook: Hook,
  write: Write,
  surroundings: Surroundings,
): Promise<Verdict> {
  const { operation, object, oldObject, user, dryRun } = write;
  const verdict: Verdict = { warnings: [], patch: [] };
  if (!operationsOf(fn, hook).includes(operation) || isExempt(operation, object, oldObject)) return verdict;
  const log = surroundings.log.child({ function: fn.name, hook, object: objectId(refOf(object)) });
  const limit = Math.min(fn.timeoutMs, HOOK_TIMEOUT_MS);

  await scoped([], async ({ signal }) => {
    const request: Request = {
      ...readsOf(surroundings.api, object, signal),
      operation,
      oldObject: oldObject && wireCopy(oldObject),
      user,
      dryRun,
      log,
      signal,
      warn: (message) => void verdict.warnings.push(printable(message)),
      deny(message) {
        // Noted first, so that a hook's own `catch` cannot turn a denial into consent.
        verdict.denial ??= { code: 403, message: message ? messageOf(message) : `denied by ${fn.name}` };
        throw new TerminalError(verdict.denial.message);
      },
    };
    const overdue = systemClock.sleep(limit, signal).then(() => {
      throw new Misuse(`it did not answer within ${limit / 1000} s`);
    });
    try {
      const call = hook === "mutate" ? mutate : validate;
      const patch = await Promise.race([call(fn, wireCopy(object), request), overdue]);
      if (!verdict.denial) verdict.patch = patch;
    } catch (error) {
      verdict.denial ??= denialFor(error, fn, hook, write, log);
    }
  });
  if (verdict.denial?.code === 500 && fn.failurePolicy === "Ignore") {
    verdict.warnings.push(printable(verdict.denial.message));
    delete verdict.denial;
  }
  log.debug({ user: user.username, dryRun }, verdict.denial ? "denied" : "admitted");
  return verdict;
}

const printable = (warning: unknown): string => String(warning).replace(/\p{Cc}+/gu, " ");

/** The kind as the function gave it, with its schema. */
function kindOf(fn: AnyFunction, object: KubeObject): KindRef {
  const kinds = hookedKinds(fn);
  return kinds.find((kind) => sameKind(kind, object)) ?? kinds[0]!;
}

/** A hook's fault, in words that quote nothing of the object. */
class Misuse extends Error {}

async function validate(fn: AnyFunction, object: KubeObject, request: Request): Promise<[]> {
  const { oldObject } = request;
  // Both get their defaults, or a comparison of the two would find changes that nobody made.
  const old = oldObject && !schemaFault(fn, oldObject) ? validated(kindOf(fn, object), oldObject) : oldObject;
  // An object that breaks its schema can still be deleted.
  const judged = request.operation === "DELETE" ? wireCopy(old!) : validated(kindOf(fn, object), object);
  const result: unknown = await fn.validate?.(judged, { ...request, oldObject: old });
  // `return false` must not pass for a denial, nor for consent.
  if (result !== undefined) throw new Misuse("it must return nothing; to refuse, call request.deny(message)");
  return [];
}

/** The object never goes through zod here, so the patch holds the hook's changes and no others. */
async function mutate(fn: AnyFunction, sent: KubeObject, request: Request): Promise<Change[]> {
  const draft = wireCopy(sent);
  const result: unknown = (await fn.mutate?.(draft, request as AdmissionRequest)) ?? draft;
  const isWhole =
    isRecord(result) &&
    result.apiVersion === sent.apiVersion &&
    result.kind === sent.kind &&
    isRecord(result.metadata);
  if (!isWhole) throw new Misuse("it must return nothing or the whole object, with its apiVersion and kind");
  return viaPlainJson(jsonPatch.compare, sent, result);
}

function schemaFault(fn: AnyFunction, object: KubeObject): string | undefined {
  try {
    validated(kindOf(fn, object), object);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function denialFor(
  error: unknown,
  fn: AnyFunction,
  hook: Hook,
  { operation, object }: Write,
  log: Logger,
): Verdict["denial"] {
  if (error instanceof TerminalError) return { code: 403, message: error.message };
  // `mutate` comes before any schema check, so it can trip over a field that its types promised.
  // One who deletes has not sent the object, and is not to blame for it.
  const fault = operation !== "DELETE" && error instanceof TypeError && schemaFault(fn, object);
  if (fault) return { code: 403, message: fault };
  const withheld = isSecret(kindOf(fn, object)) && !(error instanceof Misuse);
  const cause = withheld ? "its error is withheld, as it may quote the Secret" : messageOf(error);
  const message = `${hook} of ${fn.name} failed: ${cause}`;
  log.error(withheld || error instanceof Misuse ? {} : { err: error }, message);
  return { code: 500, message };
}

function readsOf(
  api: Surroundings["api"],
  { metadata }: KubeObject,
  signal: AbortSignal,
): Pick<AdmissionRequest, "get" | "list"> {
  type Kind = Parameters<KubeApi["resource"]>[0];
  async function namespaceFor(kind: Kind, given = metadata.namespace): Promise<string> {
    if (!(await api.resource(kind, signal)).namespaced) return "";
    if (!given) throw new Misuse(`reading ${kind.kind} needs a namespace, as the object has none`);
    return given;
  }
  return {
    async get({ apiVersion, kind }, { name, namespace: given }) {
      const namespace = await namespaceFor({ apiVersion, kind }, given);
      return (await api.get({ apiVersion, kind, name, namespace }, signal)) as never;
    },
    async list(kind, { namespace: given, selector = "", fieldSelector = "" } = {}) {
      const namespace = given === "*" ? "" : await namespaceFor(kind, given);
      const selectors = { selector: selectorText(selector), fieldSelector: fieldSelectorText(fieldSelector) };
      return (await api.list(kind, { namespace, ...selectors, signal })) as never;
    },
  };
}
