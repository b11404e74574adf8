// The one secret of an installation: a seed for all NATS keys, and the authority for NATS's certificates.
// Whichever Pod needs it first makes it, so no manifest holds a key.
import { randomBytes } from "node:crypto";
import { hasCode, UsageError } from "../../shared/api/errors.js";
import type { KubeObject } from "../../shared/api/objects.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import { Keys } from "./accounts/keys.js";

const NAME = "sluice-root";
const FORMAT = "kube-sluice.dev/root-format";
const SEED_BYTES = 32;
const AUTHORITY = "CN=Sluice NATS authority";
/** Nothing renews these certificates. They end when the root is replaced. */
const LIFETIME_MS = 30 * 365 * 86_400_000;

export interface Root {
  keys: Keys;
  /** PEM text. */
  ca: { certificate: string; key: string };
}

const refIn = (namespace: string) => ({ apiVersion: "v1", kind: "Secret", namespace, name: NAME });

/** Throws if there is none yet. */
export async function readRoot(api: KubeApi, namespace: string): Promise<Root> {
  const secret = await api.get(refIn(namespace));
  if (!secret) throw new Error(`there is no Secret ${namespace}/${NAME} yet; \`sluice teams\` makes it`);
  return rootIn(secret);
}

export async function readOrMakeRoot(api: KubeApi, namespace: string, now: number): Promise<Root> {
  if (!(await api.get(refIn(namespace)))) {
    const { certifyAuthority, newKey } = await import("../../shared/util/x509.js");
    const key = newKey();
    const secret = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { namespace, name: NAME, annotations: { [FORMAT]: "1" } },
      // Pods that had read different contents could not talk to each other.
      immutable: true,
      data: { seed: randomBytes(SEED_BYTES).toString("base64") },
      stringData: {
        "ca.key": key,
        "ca.crt": await certifyAuthority({ name: AUTHORITY, key }, { now, lifetimeMs: LIFETIME_MS }),
      },
    };
    await api.create(secret, { manager: "sluice" }).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
    });
  }
  return readRoot(api, namespace);
}

function rootIn({ metadata, data }: KubeObject): Root {
  const field = (name: string): Buffer =>
    Buffer.from((data as Record<string, string> | undefined)?.[name] ?? "", "base64");
  if (metadata.annotations?.[FORMAT] !== "1" || field("seed").length !== SEED_BYTES)
    throw new UsageError(`the Secret ${metadata.namespace}/${NAME} is not one that this Sluice made`);
  return {
    keys: new Keys(field("seed")),
    ca: { certificate: field("ca.crt").toString(), key: field("ca.key").toString() },
  };
}

/** How the platform's own processes reach NATS. Over TLS, and with no CA of its own, NATS is the chart's. */
export function natsWith({ ca }: Root, { url, caFile, certFile, keyFile }: NatsSettings): NatsSettings {
  return {
    url,
    caFile,
    certFile,
    keyFile,
    ca: !caFile && url.startsWith("tls:") ? ca.certificate : undefined,
  };
}

/** The TLS files of one NATS node, by name. Nodes show the same certificate to clients and to each other. */
export async function tlsFiles({ ca }: Root, hosts: string[], now: number): Promise<Record<string, string>> {
  const { certifyServer, newKey } = await import("../../shared/util/x509.js");
  const server = { name: "CN=Sluice NATS", key: newKey(), hosts, isClientToo: true };
  const validity = { now, lifetimeMs: LIFETIME_MS };
  return {
    "ca.crt": ca.certificate,
    "tls.key": server.key,
    "tls.crt": await certifyServer({ name: AUTHORITY, key: ca.key }, server, validity),
  };
}
