// Copying and comparing JSON values. A simulation does both millions of times, and Node's general functions for
// them are several times slower.

type Container = Record<string, unknown>;

const isContainer = (value: unknown): value is Container => typeof value === "object" && value !== null;

export function copied<T>(value: T): T {
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map(copied) as T;
  const copy: Container = { ...value };
  for (const name in copy) if (isContainer(copy[name])) copy[name] = copied(copy[name]);
  return copy as T;
}

/** A copy with no `undefined`, and with sorted keys, so that equal values give equal JSON. */
export function sorted<T>(value: T): T {
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map(sorted) as T;
  let copy: Container = {};
  for (const name of Object.keys(value).sort()) {
    if (value[name] === undefined) continue;
    // Assigning to this name would set the prototype.
    if (name === "__proto__") copy = { ...copy, [name]: sorted(value[name]) };
    else copy[name] = sorted(value[name]);
  }
  return copy as T;
}

export function isEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (!isContainer(a) || !isContainer(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  const names = Object.keys(a);
  return (
    names.length === Object.keys(b).length &&
    names.every((name) => Object.hasOwn(b, name) && isEqual(a[name], b[name]))
  );
}
