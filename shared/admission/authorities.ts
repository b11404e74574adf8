// Which authorities the API server should trust for one webhook, while replicas change from one to another.
import { systemClock } from "../adapters/clock.js";

/** Replicas get a new authority at different times: a kubelet takes a minute or two. */
const OVERLAP_MS = 10 * 60_000;
const MAX_OTHER_AUTHORITIES = 8;

const certificatesIn = (pem: string): string[] =>
  pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];

export class Authorities {
  /** By key, the authorities there that are not this replica's, and when it first saw each as such. */
  readonly #others = new Map<string, Map<string, number>>();

  /**
   * The PEM text to put in place of the stored `caBundle`. Another authority there may be the old one that some
   * replicas still serve, or the new one that this has yet to get.
   */
  bundle(key: string, ca: string, caBundle = ""): string {
    const [own, now] = [certificatesIn(ca), systemClock.elapsed()];
    const trusted = certificatesIn(Buffer.from(caBundle, "base64").toString());
    const others = new Map(
      trusted
        .filter((one) => !own.includes(one))
        .map((one) => [one, this.#others.get(key)?.get(one) ?? now] as const)
        .filter(([, since]) => now - since < OVERLAP_MS)
        .slice(0, MAX_OTHER_AUTHORITIES),
    );
    this.#others.set(key, others);
    // The stored order stays, or replicas would take turns to rewrite it.
    const kept = trusted.filter((one) => own.includes(one) || others.has(one));
    return `${[...own.filter((one) => !trusted.includes(one)), ...kept].join("\n")}\n`;
  }
}
