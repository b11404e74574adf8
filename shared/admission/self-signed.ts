// Certificates of Sluice's own making. A renewal keeps the authority's key and name, so the old authority vouches
// for the new certificate and the new for the old: replicas and the API server may switch in any order.
import { certifyAuthority, certifyServer, hostsOf, newKey } from "../util/x509.js";

const LIFETIME_MS = 365 * 86_400_000;

/** PEM text, under the keys of the Secret. */
export type Issued = Record<"ca.crt" | "ca.key" | "tls.crt" | "tls.key", string>;

/** A certificate for `host`, and for the hosts of the `previous` one, which other replicas may be serving. */
export async function issue(host: string, previous: Partial<Issued>, now: number): Promise<Issued> {
  const authority = { name: "CN=Sluice admission authority", key: previous["ca.key"] ?? newKey() };
  const hosts = [...new Set([host, ...(previous["tls.crt"] ? hostsOf(previous["tls.crt"]) : [])])];
  const server = { name: "CN=Sluice admission", key: newKey(), hosts };
  const validity = { now, lifetimeMs: LIFETIME_MS };
  return {
    "ca.key": authority.key,
    "ca.crt": await certifyAuthority(authority, validity),
    "tls.key": server.key,
    "tls.crt": await certifyServer(authority, server, validity),
  };
}
