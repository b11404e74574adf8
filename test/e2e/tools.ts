// The programs that a user would run, each held to the context that was named.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { findPrograms } from "../../infra/local/install/index.js";
import { ROOT } from "../support/process.js";

export const PLATFORM = "sluice";
/** Each is the name of a Team, and of its namespace. */
export const [SHOP, BLOG] = ["e2e-shop", "e2e-blog"] as const;
export const TEAMS = [SHOP, BLOG];
/** On the namespaces that this test made. It deletes no others. */
export const OURS = "kube-sluice.dev/e2e";
export const PATIENCE_MS = 300_000;
export const TIMEOUT = `--timeout=${PATIENCE_MS / 1000}s`;

/** Resolves to the standard output. If the program fails, the error has all that it wrote. */
export function run(program: string, args: string[], { input = "", cwd = ROOT } = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { cwd, maxBuffer: 2 ** 28 }, (error, stdout) =>
      error ? reject(new Error(error.message + stdout)) : resolve(stdout),
    );
    child.stdin!.on("error", () => {}).end(input);
  });
}

export const sluice = (...args: string[]) =>
  run(process.execPath, [join(ROOT, "dist/infra/cli/main.js"), ...args]);

export type Tools = Awaited<ReturnType<typeof toolsFor>>;

/** `dir` is for the run's own files, and `values` are further flags for Helm. */
export async function toolsFor(settings: {
  context: string;
  registry: string;
  dir: string;
  values: string[];
}) {
  const { context } = settings;
  const programs = await findPrograms(["kubectl", "helm"]);
  const kubectl = (...args: string[]) => run(programs.kubectl, [`--context=${context}`, ...args]);
  return {
    ...settings,
    programs,
    kubectl,
    helm: (...args: string[]) =>
      run(programs.helm, [`--kube-context=${context}`, `--namespace=${PLATFORM}`, ...args]),
    apply: (input: string | object) =>
      run(programs.kubectl, [`--context=${context}`, "apply", "--filename=-"], {
        input: typeof input === "string" ? input : JSON.stringify(input),
      }),
    /** Undefined if there is no such object. */
    async get(...args: string[]): Promise<any> {
      const text = await kubectl("get", ...args, "--ignore-not-found", "--output=json");
      return text ? JSON.parse(text) : undefined;
    },
    /** The names of the platform's Pods of one part. */
    async podsOf(part: string): Promise<string[]> {
      const selector = `--selector=app.kubernetes.io/name=${part}`;
      return (await kubectl("-n", PLATFORM, "get", "pods", selector, "--output=name")).match(/\S+/g) ?? [];
    },
  };
}

export const namespace = (name: string) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels: { [OURS]: "true", "pod-security.kubernetes.io/enforce": "restricted" } },
});
