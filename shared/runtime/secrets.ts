// The secret values that one run has met, so that an Event, a condition or a memo can quote its error without them.
import { isSecret, type KubeObject } from "../api/objects.js";
import type { Question } from "../ports/notes.js";
import { KnownSecrets, secretHolding, textsIn } from "./record/hiding.js";

export class RunSecrets {
  /** They are looked through only if there is something to mask. */
  readonly #met: { keep?: Question["keep"]; value: unknown }[] = [];

  /** `value` is what a call was given or has answered. */
  note(value: unknown, keep?: Question["keep"]): void {
    if (!value) return;
    const first = (Array.isArray(value) ? value[0] : value) as KubeObject | undefined;
    if (keep === "result" || keep === "secret result" || (first?.kind && isSecret(first)))
      this.#met.push({ keep, value });
  }

  mask(text: string): string {
    const known = new KnownSecrets();
    for (const { keep, value } of this.#met) {
      if (keep === "secret result") known.add(secretHolding(textsIn(value)));
      else known.findIn(value);
    }
    return known.mask(text);
  }
}
