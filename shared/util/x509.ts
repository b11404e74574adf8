// Signing X.509 certificates, with P-256 keys. All keys and certificates are PEM text.
import "reflect-metadata"; // The X.509 library needs it first.
import { createPrivateKey, createPublicKey, generateKeyPairSync, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const CLOCK_SKEW_MS = 3_600_000;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

export interface Party {
  /** Such as "CN=Sluice". */
  name: string;
  key: string;
}

export interface Validity {
  now: number;
  lifetimeMs: number;
}

export function newKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: ALGORITHM.namedCurve });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

export function certifyAuthority(authority: Party, validity: Validity): Promise<string> {
  return sign(authority, authority, validity, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);
}

/** With `isClientToo`, the server may also show its certificate to its peers. */
export function certifyServer(
  authority: Party,
  server: Party & { hosts: string[]; isClientToo?: boolean },
  validity: Validity,
): Promise<string> {
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  return sign(authority, server, validity, [
    new x509.SubjectAlternativeNameExtension(
      server.hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value })),
    ),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension(server.isClientToo ? [serverAuth, clientAuth] : [serverAuth]),
  ]);
}

export function hostsOf(certificate: string): string[] {
  const extension = new x509.X509Certificate(certificate).getExtension(x509.SubjectAlternativeNameExtension);
  return extension?.names.items.map(({ value }) => value) ?? [];
}

async function sign(
  authority: Party,
  subject: Party,
  { now, lifetimeMs }: Validity,
  extensions: x509.Extension[],
): Promise<string> {
  const [signer, { publicKey }] = [await imported(authority.key), await imported(subject.key)];
  const certificate = await x509.X509CertificateGenerator.create({
    subject: subject.name,
    issuer: authority.name,
    publicKey,
    signingKey: signer.privateKey,
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(now - CLOCK_SKEW_MS),
    notAfter: new Date(now + lifetimeMs),
    extensions: [
      ...extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(signer.publicKey),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

async function imported(key: string): Promise<webcrypto.CryptoKeyPair> {
  const { subtle } = webcrypto;
  const pkcs8 = createPrivateKey(key).export({ type: "pkcs8", format: "der" });
  const spki = createPublicKey(key).export({ type: "spki", format: "der" });
  return {
    privateKey: await subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
    publicKey: await subtle.importKey("spki", spki, ALGORITHM, true, ["verify"]),
  };
}
