// What a watcher hands to its sinks.
import { isSecret, type KubeObject, refOf } from "../../../shared/api/objects.js";
import { relationsOf, travelling } from "../../../shared/protocol/envelope.js";
import { subjects } from "../../../shared/protocol/subjects.js";
import { stringifyExact } from "../../../shared/util/exact-json.js";
import { digest, digestJson } from "../../../shared/util/hash.js";

/** An object as text, with its hashes. Each is made once for all the teams that get it, and not at all if none does. */
export class Body {
  #json: string | undefined;
  #content: string | undefined;
  #relations: string | undefined;
  #metadata: Body | undefined;

  constructor(
    readonly object: KubeObject,
    /** What `object` has. "least" is metadata with no annotations but Sluice's own. */
    readonly holds: "whole" | "metadata" | "least",
  ) {}

  get json(): string {
    return (this.#json ??= stringifyExact(this.object));
  }

  /** A hash of all of it. */
  get content(): string {
    return (this.#content ??= digest(this.json));
  }

  /** A hash of its labels and owners. */
  get relations(): string {
    return (this.#relations ??= digestJson(relationsOf(this.object)));
  }

  get asMetadata(): Body {
    const { apiVersion, kind, metadata } = this.object;
    return this.holds === "whole"
      ? (this.#metadata ??= new Body({ apiVersion, kind, metadata }, "metadata"))
      : this;
  }
}

/** A state of an object. */
export interface Change {
  subject: string;
  body: Body;
  deleted: boolean;
  via: "watch" | "list";
}

export function changeOf(seen: KubeObject, via: Change["via"], deleted = false): Change {
  const body = new Body(travelling(seen), isSecret(seen) ? "least" : "whole");
  return { subject: subjects.event(refOf(seen)), body, deleted, via };
}
