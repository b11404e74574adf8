// `--only`: which keys of a replay run.
import { UsageError } from "../../../shared/api/errors.js";
import type { SluiceFunction } from "../../../shared/api/function.js";
import { namesKind } from "../../../shared/api/kind-names.js";
import type { Key } from "../../../shared/protocol/keys.js";

/** `text` is [KIND/][NAMESPACE/]NAME. A lone word before the name may be either. */
export function onlyObject(text: string): (fn: SluiceFunction, key: Key) => boolean {
  const words = text.split("/");
  if (words.length > 3 || words.includes(""))
    throw new UsageError(`bad --only: ${JSON.stringify(text)} is not [KIND/][NAMESPACE/]NAME`);
  const name = words.pop();
  const [first, second] = words;
  return (fn, key) => {
    if (key.name !== name) return false;
    if (first === undefined) return true;
    const isKind = namesKind(first, fn.for);
    return second === undefined ? isKind || first === key.namespace : isKind && second === key.namespace;
  };
}
