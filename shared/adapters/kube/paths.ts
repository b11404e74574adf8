// Builds request paths so that no name can address anything but its own object.
import { ApiError, KindMissingError } from "../../api/errors.js";
import type { KindRef, ObjectRef, Resource } from "../../api/objects.js";
import { oneLine } from "../../util/terminal.js";

export function versionPath({ apiVersion }: KindRef): string {
  if (typeof apiVersion !== "string" || !/^(\w[\w.-]*\/)?\w[\w-]*$/.test(apiVersion))
    throw new KindMissingError(
      `${JSON.stringify(apiVersion)} is not an apiVersion, such as "v1" or "apps/v1"`,
    );
  return apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

/** Namespace "" means all of them. A cluster-scoped kind ignores it. */
export function collectionPath(action: string, kind: KindRef, resource: Resource, namespace: string): string {
  const scope =
    resource.namespaced && namespace ? `/namespaces/${segment(action, "namespace", namespace)}` : "";
  return `${versionPath(kind)}${scope}/${resource.plural}`;
}

export function objectPath(action: string, ref: ObjectRef, resource: Resource): string {
  if (resource.namespaced && !ref.namespace) throw badRequest(action, `a ${ref.kind} needs a namespace`);
  return `${collectionPath(action, ref, resource, ref.namespace)}/${segment(action, "name", ref.name)}`;
}

/** Leaves out what is unset or empty. */
export function query(parameters: Record<string, string | number | boolean | undefined>): string {
  let text = "";
  for (const [key, value] of Object.entries(parameters))
    if (value !== undefined && value !== "") text += `${text ? "&" : "?"}${key}=${encodeURIComponent(value)}`;
  return text;
}

function segment(action: string, role: string, value: string): string {
  if (!value || /^\.\.?$|[/%\p{Surrogate}]/u.test(value))
    throw badRequest(action, `a ${role} must be text other than "", "." and "..", without "/" or "%"`);
  return encodeURIComponent(value);
}

function badRequest(action: string, problem: string): ApiError {
  return new ApiError(oneLine(`cannot ${action}: ${problem}`), 400, "BadRequest");
}
