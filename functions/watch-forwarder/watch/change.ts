// What a watcher hands to its sinks.
import { isSecret, type KubeObject, refOf } from "../../../shared/api/objects.js";
import { relationsOf, travelling } from "../../../shared/protocol/envelope.js";
import { subjects } from "../../../shared/protocol/subjects.js";
import { stringifyExact } from "../../../shared/util/exact-json.js";
import { digest, digestJson } from "../../../shared/util/hash.js";

/** A state of an object, made ready once for all the teams that get it. */
export interface Change {
  subject: string;
  object: KubeObject;
  json: string;
  /** Hashes of the whole, and of its labels and owners. */
  content: string;
  relations: string;
  partial: boolean;
  deleted: boolean;
  via: "watch" | "list";
}

export function changeOf(seen: KubeObject, via: Change["via"], deleted = false): Change {
  const object = travelling(seen);
  const json = stringifyExact(object);
  const relations = digestJson(relationsOf(object));
  return {
    subject: subjects.event(refOf(object)),
    object,
    json,
    content: digest(json),
    relations,
    partial: isSecret(object),
    deleted,
    via,
  };
}
