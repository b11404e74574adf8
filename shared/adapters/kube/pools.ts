// The sockets to one API server, which are replaced together when they can no longer be trusted.
import { createRequire } from "node:module";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type PeerCertificate } from "node:tls";
import type * as undici from "undici";
import type { Credential } from "./credentials.js";
import type { Target } from "./kubeconfig.js";

// undici's index also loads fetch, WebSocket and mocks, and installs a global dispatcher under users' code.
const require = createRequire(import.meta.url);
const Pool = require("undici/lib/dispatcher/pool.js") as typeof undici.Pool;

const IDLE_MS = 30_000;

/** No pool has a limit, which requests that hang could use up. slots.ts limits the requests instead. */
type Sockets = Record<"requests" | "watches", undici.Dispatcher>;

export class Pools {
  #current: { sockets: Sockets; tls: Credential["tls"] } | undefined;
  readonly #open = new Set<undici.Dispatcher>();

  constructor(private readonly cluster: Target["cluster"]) {}

  /** A client certificate belongs to a connection, so a new one needs new sockets. */
  for(tls: Credential["tls"]): Sockets {
    const current = this.#current;
    if (current && current.tls.cert === tls.cert && current.tls.ca === tls.ca) return current.sockets;
    if (current) this.retire(current.sockets);
    const sockets = { requests: this.#create(tls), watches: this.#create(tls) };
    this.#current = { sockets, tls };
    return sockets;
  }

  /** What cut off one socket has probably cut off the idle ones too. Requests under way may finish. */
  retire(sockets: Sockets): void {
    if (this.#current?.sockets !== sockets) return;
    this.#current = undefined;
    for (const pool of Object.values(sockets)) pool.close(() => this.#open.delete(pool));
  }

  async close(): Promise<void> {
    this.#current = undefined;
    await Promise.all([...this.#open].map((pool) => pool.destroy()));
  }

  #create(tls: Credential["tls"]): undici.Dispatcher {
    const name = this.cluster["tls-server-name"] || undefined;
    const connect = {
      // As in Go, the cluster's CA may be an intermediate.
      secureContext: createSecureContext({ ...tls, allowPartialTrustChain: true }),
      // An address is not sent as a server name, but is still what the certificate is checked against.
      ...(name && isIP(name)
        ? { checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(name, peer) }
        : { servername: name }),
      rejectUnauthorized: !this.cluster["insecure-skip-tls-verify"],
    };
    const options = { keepAliveTimeout: IDLE_MS };
    const proxy = this.cluster["proxy-url"];
    const pool = proxy
      ? new (require("undici") as typeof undici).ProxyAgent({ ...options, uri: proxy, requestTls: connect })
      : new Pool(new URL(this.cluster.server).origin, { ...options, connect });
    this.#open.add(pool);
    return pool;
  }
}
