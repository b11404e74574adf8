// The secret values that one run has met, so that an Event, a condition or a memo can quote its error without them.
import { isSecret, type KubeObject } from "../api/objects.js";
import type { Question } from "../ports/notes.js";
import { KnownSecrets, secretHolding, textsIn } from "./record/hiding.js";

export class RunSecrets {
  /** They are looked through only if there is something to mask. */
  readonly #met: unknown[] = [];

  /** `value` is what a call was given or has answered. */
  note(value: unknown, keep?: Question["keep"]): void {
    const first = (Array.isArray(value) ? value[0] : value) as KubeObject | undefined;
    // The function may go on to change a result.
    if (keep === "secret result") this.#met.push(secretHolding(textsIn(value)));
    else if (keep === "result" || (first?.kind && isSecret(first))) this.#met.push(value);
  }

  mask(text: string): string {
    const known = new KnownSecrets();
    known.findIn(this.#met);
    return known.mask(text);
  }
}
