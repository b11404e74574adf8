// `sluice diff`, by the real command.
import { cluster } from "./cluster.js";
import { sluice } from "./process.js";

/** By key. Each has its `changes` as { "update Kind name": { path: [before, after] } }. */
export async function diffOf(file: string, namespace: string): Promise<Record<string, any>> {
  const command = sluice(["diff", file, "-n", namespace, "--json"], { KUBECONFIG: cluster.kubeconfig });
  await command.exited;
  if (!command.stdout) throw new Error(command.stderr);
  const lines = command.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const entryOf = ({ action, ref, fields, propagationPolicy = "" }) => [
    `${action} ${ref.kind} ${ref.name} ${propagationPolicy}`.trim(),
    Object.fromEntries(fields.map(({ path, before, after }) => [path, [before, after]])),
  ];
  return Object.fromEntries(
    lines
      .filter(({ type }) => type === "key")
      .map((line) => [line.key.name, { ...line, changes: Object.fromEntries(line.changes.map(entryOf)) }]),
  );
}
