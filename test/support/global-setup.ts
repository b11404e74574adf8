// Starts the one control plane that all cluster tests share.
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { Kibana } from "../../functions/kibana/kind.js";
import { type Access, startControlPlane } from "../../infra/local/control-plane.js";
import { LOCAL_PROGRAMS } from "../../infra/local/dev/cluster.js";
import { findPrograms } from "../../infra/local/install/index.js";
import { crdOf } from "../../shared/api/crd.js";
import { scratchDir } from "../../shared/util/scratch.js";
import { Client } from "./client.js";
import { TEST_CRDS } from "./kinds.js";

declare module "vitest" {
  interface ProvidedContext {
    cluster: Access & { kubeconfig: string; hasGarbageCollector: boolean };
  }
}

export default async function setup(project: TestProject) {
  // Installed here, where no test's time-out runs.
  await findPrograms(["nats-server", "kubectl", ...LOCAL_PROGRAMS]);
  const hasGarbageCollector = await findPrograms(["kube-controller-manager"]).then(
    () => true,
    () => false,
  );
  if (!hasGarbageCollector)
    console.warn(
      "There is no kube-controller-manager, so the tests that need a garbage collector are skipped.",
    );
  const dir = await scratchDir(join(tmpdir(), "sluice-test-"));
  const plane = await startControlPlane({ dir: dir.path });
  const { url, caFile, token, kubeconfig } = plane;
  // The garbage collector would take up to 30 s to learn of a kind that came after it.
  const crds = [...TEST_CRDS, crdOf(Elasticsearch), crdOf(Kibana)];
  await Promise.all(crds.map((crd) => new Client(plane).installCrd(crd)));
  if (hasGarbageCollector) await plane.startGarbageCollector();
  project.provide("cluster", { url, caFile, token, kubeconfig, hasGarbageCollector });
  return async () => {
    await plane.stop();
    await dir.remove();
  };
}
