// Saves what a failure needs to be understood: the Pods' logs, and the state of the cluster.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { PLATFORM, TEAMS, type Tools } from "./tools.js";

export async function saveEvidence({ kubectl, dir }: Tools): Promise<void> {
  const save = (file: string, ...args: string[]) =>
    kubectl(...args).then(
      (text) => writeFileSync(join(dir, file), text),
      () => {}, // Most containers have no earlier run, and some have not started.
    );
  await save("teams.yaml", "get", "teams.kube-sluice.dev", "--output=yaml");
  for (const namespace of [PLATFORM, ...TEAMS]) {
    await save(`${namespace}.pods.txt`, "-n", namespace, "describe", "pods");
    await save(`${namespace}.events.txt`, "-n", namespace, "events");
    const { items } = JSON.parse(await kubectl("-n", namespace, "get", "pods", "--output=json"));
    for (const { metadata, spec } of items) {
      for (const { name } of [...(spec.initContainers ?? []), ...spec.containers]) {
        const logs = ["-n", namespace, "logs", metadata.name, `--container=${name}`, "--timestamps"];
        await save(`${namespace}.${metadata.name}.${name}.log`, ...logs);
        await save(`${namespace}.${metadata.name}.${name}.previous.log`, ...logs, "--previous");
      }
    }
  }
}
