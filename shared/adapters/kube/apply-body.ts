// Two ways in which plain JSON fails as the body of a server-side apply.
import { hasCode } from "../../api/errors.js";
import { isRecord } from "../../util/json.js";

/** The server reads the body as YAML, which forbids or folds some characters that JSON leaves unescaped. */
export function yamlSafe(json: string): string {
  return json.replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * An apply that empties an object makes it null, which a CRD's schema refuses; one that omits it succeeds.
 * Gives `object` without the empty objects that `error` names, or undefined if it names none.
 */
export function withoutEmptied<T>(object: T, error: unknown): T | undefined {
  if (!hasCode(error, 422)) return undefined;
  let found = false;
  const strip = (value: unknown, path: string): unknown => {
    if (!isRecord(value)) return value;
    const before = found;
    found = false;
    const fields = Object.entries(value)
      .map(([name, field]) => [name, strip(field, path ? `${path}.${name}` : name)] as const)
      .filter(([, field]) => field !== undefined);
    const omit = fields.length === 0 && (found || error.message.includes(`${path}: Invalid value: "null"`));
    found ||= before || omit;
    return omit ? undefined : Object.fromEntries(fields);
  };
  const stripped = strip(object, "") as T;
  return found ? stripped : undefined;
}
