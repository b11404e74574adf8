// A write's way through a function's hooks, with no server.
import jsonPatch from "fast-json-patch";
import { pino } from "pino";
import { review, type Surroundings, type Write } from "../admission/review.js";
import { type AdmissionRequest, hasAdmission, hookedKinds, HOOKS } from "../api/admission.js";
import { convert } from "../api/conversion.js";
import { type AnyFunction, isFunction, isStandalone } from "../api/function.js";
import { isDefinedKind } from "../api/kind.js";
import { kindId, type KindRef, type KubeObject, type Manifest, sameKind } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { Kinds } from "../replay/cluster/kinds.js";
import { wireCopy } from "../util/json.js";

export interface AdmitOptions {
  /** Makes the write an UPDATE. */
  oldObject?: Manifest;
  /** Asks about deleting the object. */
  operation?: "DELETE";
  user?: Partial<AdmissionRequest["user"]>;
  dryRun?: boolean;
  /** What `request.get` and `request.list` find. */
  objects?: readonly Manifest[];
}

export interface AdmitResult {
  allowed: boolean;
  /** Why not. */
  message: string | undefined;
  warnings: string[];
  /** As `mutate` left it. */
  object: Manifest;
}

/** Calls `mutate` and then `validate`, as the API server would. What it is given is not changed. */
export async function admit(
  fn: AnyFunction,
  given: Manifest,
  options: AdmitOptions = {},
): Promise<AdmitResult> {
  if (!(isFunction(fn) || isStandalone(fn)) || !hasAdmission(fn))
    throw new TypeError("admit takes a function that came from defineFunction, with validate or mutate");
  if (isStandalone(fn) && !fn.for.some((kind) => sameKind(kind, given)))
    throw new TypeError(`${fn.name} has no hooks for ${kindId(given)}`);
  const kinds = new Kinds(isFunction(fn) ? [fn] : [], true);
  for (const kind of hookedKinds(fn)) kinds.resource(kind);
  for (const object of options.objects ?? []) kinds.learn(object as KubeObject, false);
  const placed = (manifest: Manifest): KubeObject => {
    const copy = wireCopy(manifest) as KubeObject;
    kinds.place(copy);
    return copy;
  };
  const objects = (kind: KindRef, namespace: string): KubeObject[] =>
    (options.objects ?? [])
      .map(placed)
      .filter((one) => sameKind(one, kind) && (!namespace || one.metadata.namespace === namespace));
  const api: Surroundings["api"] = {
    resource: (kind) => Promise.resolve(kinds.resource(kind)),
    get: (ref) => Promise.resolve(objects(ref, ref.namespace).find((one) => one.metadata.name === ref.name)),
    list: (kind, { namespace, selector = "" }) =>
      Promise.resolve(
        objects(kind, namespace).filter((one) => compileSelector(selector)(one.metadata.labels)),
      ),
  };

  // The API server sends a hook the version that the function names.
  const kind = hookedKinds(fn)
    .filter(isDefinedKind)
    .find((one) => sameKind(one, given) && one.versions?.length);
  const sent = (manifest: Manifest): KubeObject =>
    kind ? convert(kind, placed(manifest), kind.apiVersion) : placed(manifest);
  const old = options.operation === "DELETE" ? given : options.oldObject;
  const write: Write = {
    operation: options.operation ?? (old ? "UPDATE" : "CREATE"),
    object: sent(given),
    oldObject: old && sent(old),
    user: { username: "test", groups: [], ...options.user },
    dryRun: options.dryRun ?? false,
  };
  const selects = (one?: KubeObject): boolean => !!one && compileSelector(fn.selector)(one.metadata.labels);
  const result: AdmitResult = { allowed: true, message: undefined, warnings: [], object: write.object };
  for (const hook of HOOKS) {
    if (!fn[hook] || ![write.object, write.oldObject].some(selects)) continue;
    const { denial, warnings, patch } = await review(fn, hook, write, {
      api,
      log: pino({ level: "silent" }),
    });
    result.warnings.push(...warnings);
    if (denial) return { ...result, allowed: false, message: denial.message };
    jsonPatch.applyPatch(write.object, patch);
  }
  return result;
}
