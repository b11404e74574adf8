// Where the webhook's certificate comes from: a mounted folder, a Secret that the replicas share, or memory.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import { systemClock } from "../adapters/clock.js";
import { hasCode, messageOf } from "../api/errors.js";
import { objectId } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import type { Issued } from "./self-signed.js";

const RENEW_BEFORE_MS = 120 * 86_400_000;
const FORMAT = "kube-sluice.dev/certificate-format";

/** PEM text. */
export type Certificate = Record<"ca.crt" | "tls.crt" | "tls.key", string>;
/** Gives the certificate that should be served now. */
export type Source = (signal: AbortSignal) => Promise<Certificate>;

export const expiryOf = (pem: string): number => Date.parse(new X509Certificate(pem).validTo);

function covers(pem: string, host: string): boolean {
  const certificate = new X509Certificate(pem);
  return Boolean(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: "never" }));
}

/** The files are read by name each time, which follows a kubelet's swap of symlinks. */
export function mounted(folder: string, host: string | undefined): Source {
  const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
  return async () => {
    try {
      const [certificate, key] = await Promise.all([read("tls.crt"), read("tls.key")]);
      const ca = await read("ca.crt").catch((error: NodeJS.ErrnoException) => {
        if (error.code !== "ENOENT") throw error;
      });
      if (!new X509Certificate(certificate).checkPrivateKey(createPrivateKey(key)))
        throw new Error("tls.key is not the key of tls.crt");
      if (expiryOf(certificate) < systemClock.now()) throw new Error("tls.crt has expired");
      if (host && !covers(certificate, host)) throw new Error(`tls.crt is not for ${host}`);
      if (ca) new X509Certificate(ca);
      return { "tls.crt": certificate, "tls.key": key, "ca.crt": ca || certificate };
    } catch (error) {
      throw new Error(`cannot use the certificate in ${folder}: ${messageOf(error)}`, { cause: error });
    }
  };
}

/** `held` itself, for as long as it is good. */
export async function renewed(held: Partial<Issued>, host: string, now = systemClock.now()): Promise<Issued> {
  const pem = held["ca.crt"] && held["tls.key"] && held["tls.crt"];
  if (pem && covers(pem, host) && expiryOf(pem) - now > RENEW_BEFORE_MS) return held as Issued;
  return (await import("./self-signed.js")).issue(host, held, now);
}

export function inMemory(host: string): Source {
  let held: Partial<Issued> = {};
  return async () => (held = await renewed(held, host));
}

export function shared(api: KubeApi, at: { namespace: string; name: string }, host: string): Source {
  const ref = { apiVersion: "v1", kind: "Secret", ...at };
  const recode = (data: object, from: BufferEncoding, to: BufferEncoding): Record<string, string> =>
    Object.fromEntries(
      Object.entries(data).map(([key, value]) => [key, Buffer.from(value as string, from).toString(to)]),
    );

  async function attempt(signal: AbortSignal): Promise<Certificate> {
    const options = { manager: "sluice", signal };
    // It is made empty by an apply, because RBAC can limit that to one name, and a plain create it cannot.
    const empty = { apiVersion: "v1", kind: "Secret", metadata: { ...at, annotations: { [FORMAT]: "1" } } };
    const { metadata, data } = (await api.get(ref, signal)) ?? (await api.apply(empty, options));
    if (metadata.annotations?.[FORMAT] !== "1")
      throw new Error(
        `${objectId(ref)} is not one that this Sluice made; mount it, and set WEBHOOK_CERT_DIR`,
      );
    const held = recode(data ?? {}, "base64", "utf8");
    const good = await renewed(held, host);
    if (good === held) return good;
    // Of replicas that race, the resourceVersion lets one win. The others read what it wrote.
    const { resourceVersion } = metadata;
    await api.patch(ref, { metadata: { resourceVersion }, data: recode(good, "utf8", "base64") }, options);
    return good;
  }
  return (signal) =>
    attempt(signal).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
      return attempt(signal);
    });
}
