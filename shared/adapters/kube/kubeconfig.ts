// Decides which API server to talk to, and as whom. client-node's own loader is not used: it imports the whole
// generated API, drops `tokenFile`, and falls back to localhost:8080.
import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { messageOf, UsageError } from "../../api/errors.js";

export interface KubeSettings {
  /** A file, or a list of files as in KUBECONFIG. Unset: the Pod's service account, else ~/.kube/config. */
  kubeconfig?: string;
  /** Defaults to the kubeconfig's current context. */
  context?: string;
}

/** One context of a kubeconfig, with its paths made absolute. */
export interface Target {
  /** Where this came from, for messages. */
  source: string;
  cluster: z.infer<ReturnType<typeof schemas>["cluster"]>;
  user: z.infer<ReturnType<typeof schemas>["user"]>;
}

const text = z.string().nullish();
const texts = z.array(z.string()).nullish();
const entries = z.array(z.looseObject({ name: z.string() })).nullish();
const File = z.object({ "current-context": text, contexts: entries, clusters: entries, users: entries });

function schemas(folder: string) {
  const path = text.transform((value) => value && resolve(folder, value)).optional();
  return {
    context: z.object({ cluster: z.string(), user: text }),
    cluster: z.object({
      server: z.url({ protocol: /^https?$/, error: "expected an https:// or http:// URL" }),
      "certificate-authority": path,
      "certificate-authority-data": text,
      "insecure-skip-tls-verify": z.boolean().nullish(),
      "tls-server-name": text,
      "proxy-url": z.union([z.literal(""), z.url({ protocol: /^(https?|socks5)$/ })]).nullish(),
    }),
    user: z.object({
      token: text,
      tokenFile: path,
      "client-certificate": path,
      "client-certificate-data": text,
      "client-key": path,
      "client-key-data": text,
      username: text,
      password: text,
      as: text,
      "as-uid": text,
      "as-groups": texts,
      "as-user-extra": z.record(z.string(), z.array(z.string())).nullish(),
      "auth-provider": z
        .object({
          name: z.literal("oidc", "only oidc is supported; use an exec plugin"),
          config: z.record(z.string(), z.string()),
        })
        .nullish(),
      exec: z
        .object({
          apiVersion: z.string(),
          // A bare command is looked up in PATH.
          command: z.string().transform((value) => (/[/\\]/.test(value) ? resolve(folder, value) : value)),
          args: texts,
          env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
          installHint: text,
          provideClusterInfo: z.boolean().nullish(),
        })
        .nullish(),
    }),
  };
}

export async function loadTarget(
  { kubeconfig, context }: KubeSettings,
  accountFolder = "/var/run/secrets/kubernetes.io/serviceaccount",
): Promise<Target> {
  if (kubeconfig) return fromFiles(kubeconfig, context);
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const tokenFile = join(accountFolder, "token");
  if (!context && host && existsSync(tokenFile)) {
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const cluster = { server, "certificate-authority": join(accountFolder, "ca.crt") };
    return { source: "the Pod's service account", cluster, user: { tokenFile } };
  }
  const usual = join(homedir(), ".kube", "config");
  if (existsSync(usual)) return fromFiles(usual, context);
  const wanted = context
    ? `no kubeconfig for context ${JSON.stringify(context)}`
    : "no cluster to connect to";
  throw new UsageError(`${wanted}: set KUBECONFIG, or create ${usual}`);
}

/** Merges as kubectl does: missing files of a list are skipped, and the first to define a name wins. */
async function fromFiles(list: string, chosen: string | undefined): Promise<Target> {
  const source = `kubeconfig ${list}`;
  const paths = list.split(delimiter).filter((path) => existsSync(path));
  if (paths.length === 0) throw new UsageError(`${source} does not exist`);
  const files = await Promise.all(paths.map(async (path) => ({ path, content: await read(path) })));

  type Schemas = ReturnType<typeof schemas>;
  function find<S extends keyof Schemas>(section: S, name: string): z.infer<Schemas[S]> {
    const all = files.flatMap(({ path, content }) =>
      (content[`${section}s`] ?? []).map((entry) => ({ path, entry })),
    );
    const what = `${section} ${JSON.stringify(name)}`;
    const found = all.find(({ entry }) => entry.name === name);
    if (!found) {
      const known = all.map(({ entry }) => JSON.stringify(entry.name)).join(", ");
      throw new UsageError(`${source} has no ${what}${known && `; it has ${known}`}`);
    }
    const schema = schemas(dirname(found.path))[section];
    return check(schema, found.entry[section] ?? {}, `kubeconfig ${found.path}: ${what}`) as z.infer<
      Schemas[S]
    >;
  }

  const name = chosen || files.map(({ content }) => content["current-context"]).find(Boolean);
  if (!name) throw new UsageError(`${source} has no current-context, and no context was named`);
  const { cluster, user } = find("context", name);
  return { source, cluster: find("cluster", cluster), user: user ? find("user", user) : {} };
}

async function read(path: string): Promise<z.infer<typeof File>> {
  const { readYaml } = await import("../../util/yaml.js");
  let content: unknown;
  try {
    // kubectl reads one document, and ignores any that follow.
    const [first] = readYaml(readFileSync(path, "utf8"));
    content = first?.value;
  } catch (error) {
    throw new UsageError(`kubeconfig ${path}: ${messageOf(error)}`);
  }
  return check(File, content ?? {}, `kubeconfig ${path}`);
}

function check<S extends z.ZodType>(schema: S, value: unknown, where: string): z.infer<S> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0];
  throw new UsageError([where, issue?.path.join("."), issue?.message].filter(Boolean).join(": "));
}
