// Keeps the credentials of one kubeconfig user fresh. client-node's authenticators are imported one by one, and
// only when used, because its index takes most of a second to load.
import { spawn, type SpawnOptions } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import type { Credential as ExecCredential } from "@kubernetes/client-node/dist/exec_auth.js";
import { messageOf, UsageError } from "../../api/errors.js";
import { oneLine } from "../../util/terminal.js";
import type { Target } from "./kubeconfig.js";

const REREAD_AFTER_MS = 60_000;
const PLUGIN_DEADLINE_MS = 60_000;

export interface Credential {
  headers: Record<string, string | string[]>;
  tls: { ca?: string; cert?: string; key?: string };
  /** When to obtain it again, on the clock of `Date.now`. */
  expires: number;
}

export class Credentials {
  #current: Credential | undefined;
  #pending: Promise<Credential> | undefined;

  /** Throws UsageError if the files that `target` names are unusable. Runs no plugin yet. */
  constructor(
    private readonly target: Target,
    private readonly closed: AbortSignal,
  ) {
    try {
      const { ca, cert, key } = fromFiles(target).tls;
      if (ca) explained("the certificate authority is not PEM", () => new X509Certificate(ca));
      if (!cert !== !key) throw new Error("a client certificate and its key must be given together");
      if (cert) explained("bad client certificate or key", () => createSecureContext({ cert, key }));
    } catch (error) {
      throw new UsageError(`${target.source}: ${oneLine(messageOf(error))}`, { cause: error });
    }
  }

  /** The credential in hand, unless it is due to be obtained again. */
  get fresh(): Credential | undefined {
    return this.#current && Date.now() < this.#current.expires ? this.#current : undefined;
  }

  /** Concurrent callers share one attempt, so a plugin runs once. */
  obtain(): Promise<Credential> {
    return (this.#pending ??= this.#load().finally(() => (this.#pending = undefined)));
  }

  /** The API server answered 401 to `credential`. A late answer to an older one changes nothing. */
  refused(credential: Credential): void {
    if (this.#current === credential) this.#current = undefined;
  }

  async #load(): Promise<Credential> {
    const { user, cluster, source } = this.target;
    try {
      const credential = fromFiles(this.target);
      if (!maySendCredentials(cluster.server)) delete credential.headers.authorization;
      else if (user["auth-provider"]) await addOidc(credential, user["auth-provider"]);
      else if (user.exec && !credential.headers.authorization && !credential.tls.cert)
        await this.#addPlugin(credential, user.exec);
      return (this.#current = credential);
    } catch (error) {
      throw new Error(`no credentials from ${source}: ${oneLine(messageOf(error))}`, { cause: error });
    }
  }

  async #addPlugin(credential: Credential, exec: NonNullable<Target["user"]["exec"]>): Promise<void> {
    const { ExecAuth } = await import("@kubernetes/client-node/dist/exec_auth.js");
    const { server, "tls-server-name": serverName } = this.target.cluster;
    const ca = credential.tls.ca && Buffer.from(credential.tls.ca).toString("base64");
    const cluster = { server, "tls-server-name": serverName, "certificate-authority-data": ca };
    const spec = { interactive: false, cluster: exec.provideClusterInfo ? cluster : undefined };
    const info = JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec });
    const env = [...(exec.env ?? []), { name: "KUBERNETES_EXEC_INFO", value: info }];

    // ExecAuth has no deadline and does not tell the expiry, so two of its private members are used.
    const auth = new ExecAuth() as unknown as {
      execFn: unknown;
      getCredential(user: object): Promise<Partial<ExecCredential> | null>;
    };
    let killed = false;
    auth.execFn = (command: string, args: string[] | null, options: SpawnOptions) => {
      const limits = { timeout: PLUGIN_DEADLINE_MS, killSignal: "SIGKILL", signal: this.closed } as const;
      const child = spawn(command, args ?? [], { ...options, ...limits, stdio: ["ignore", "pipe", "pipe"] });
      // A plugin may ask for a login there, as with a device code.
      child.stderr.on("data", (chunk: Buffer) => process.stderr.write(chunk));
      return child.on("exit", () => {
        killed = child.killed;
        // A process that the plugin started may still hold the pipes.
        if (killed) for (const pipe of [child.stdout, child.stderr]) pipe.destroy();
      });
    };
    const output = await auth.getCredential({ name: "", exec: { ...exec, env } }).catch((error: Error) => {
      // A SyntaxError quotes the output, which may be a token.
      let problem = error instanceof SyntaxError ? "its output is not JSON" : error.message;
      if (killed) problem = `no answer in ${PLUGIN_DEADLINE_MS / 1000} s`;
      if ("code" in error && error.code === "ENOENT") problem = `not found. ${exec.installHint ?? ""}`;
      throw new Error(`plugin ${exec.command} failed: ${problem || "it gave no reason"}`);
    });

    const status = output?.status;
    if (!status?.token && !(status?.clientCertificateData && status.clientKeyData))
      throw new Error(`plugin ${exec.command} gave neither a token nor a certificate and key`);
    if (status.token) credential.headers.authorization = `Bearer ${status.token}`;
    credential.tls.cert = status.clientCertificateData;
    credential.tls.key = status.clientKeyData;
    // Without an expiry it is good until the API server refuses it.
    credential.expires = Date.parse(status.expirationTimestamp) || Infinity;
  }
}

async function addOidc(credential: Credential, authProvider: object): Promise<void> {
  const { OpenIDConnectAuth } = await import("@kubernetes/client-node/dist/oidc_auth.js");
  const headers: Record<string, string> = {};
  await new OpenIDConnectAuth().applyAuthentication({ name: "", authProvider }, { headers });
  if (!headers.Authorization) throw new Error("the OIDC id-token has expired and cannot be refreshed");
  credential.headers.authorization = headers.Authorization;
}

function fromFiles({ cluster, user }: Target): Credential {
  const headers: Credential["headers"] = {};
  const token = (user.tokenFile ? readFileSync(user.tokenFile, "utf8") : user.token)?.trim();
  if (user.tokenFile && !token) throw new Error(`token file ${user.tokenFile} is empty`);
  if (token && /[^ -~]/.test(token)) throw new Error("the token is not one line of ASCII");
  if (token) headers.authorization = `Bearer ${token}`;
  else if (user.username)
    headers.authorization = `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;

  if (user.as) headers["impersonate-user"] = user.as;
  if (user["as-uid"]) headers["impersonate-uid"] = user["as-uid"];
  if (user["as-groups"]) headers["impersonate-group"] = user["as-groups"];
  for (const [key, values] of Object.entries(user["as-user-extra"] ?? {}))
    headers[`impersonate-extra-${encodeURIComponent(key)}`] = values;

  const tls = {
    ca: pem(cluster["certificate-authority-data"], cluster["certificate-authority"]),
    cert: pem(user["client-certificate-data"], user["client-certificate"]),
    key: pem(user["client-key-data"], user["client-key"]),
  };
  return { headers, tls, expires: Date.now() + REREAD_AFTER_MS };
}

function pem(base64: string | null | undefined, path: string | null | undefined): string | undefined {
  if (base64) return Buffer.from(base64, "base64").toString();
  return path ? readFileSync(path, "utf8") : undefined;
}

/** A token never crosses a network in the clear. */
function maySendCredentials(server: string): boolean {
  const { protocol, hostname } = new URL(server);
  return protocol === "https:" || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

function explained(problem: string, check: () => unknown): void {
  try {
    check();
  } catch (error) {
    throw new Error(`${problem} (${messageOf(error)})`, { cause: error });
  }
}
