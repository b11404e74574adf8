// Brings the samples back to life: the release's objects in a control plane, and its store in a NATS server.
import { execFileSync } from "node:child_process";
import { tempDir } from "../support/cleanup.js";
import { privateControlPlane, startNats } from "../support/servers.js";
import { natsClient } from "../support/system.js";
import { eventually } from "../support/wait.js";
import { type EtcdRecord, load, STORE_AS_JSON } from "./etcd.js";
import { sampleJson, samplePath } from "./samples.js";

/** A control plane that holds the sample objects, each with its own uid and resourceVersion. */
export async function restoreCluster() {
  const records: EtcdRecord[] = sampleJson("etcd.json");
  const plane = await privateControlPlane({ apiServerArgs: [STORE_AS_JSON] });
  // The API server renews a lease now and then, which could take a revision that a sample needs.
  process.kill(plane.apiServer.pid, "SIGSTOP");
  await load(plane.etcd.url, records).finally(() => process.kill(plane.apiServer.pid, "SIGCONT"));
  for (const { value } of records.filter(({ value }) => value.kind === "CustomResourceDefinition")) {
    const { group, versions, names } = value.spec;
    await eventually(() =>
      plane.admin.list({ apiVersion: `${group}/${versions[0].name}`, kind: names.kind }),
    );
  }
  return plane;
}

/** A NATS server on a copy of the sample store. */
export function restoreStore() {
  const storeDir = tempDir();
  execFileSync("tar", ["-xzf", samplePath("jetstream.tar.gz"), "-C", storeDir]);
  return startNats({ storeDir });
}

/**
 * Dates the store's last resync to now. The sample only gets older, and an overdue resync runs every key, which would
 * hide a timer, a reader or a backlog that was lost.
 */
export async function postponeResync(url: string): Promise<void> {
  const { connection, subjects, last } = await natsClient(url);
  for (const subject of await subjects("LEASES", "leases.sweep.>")) {
    const record = await last("LEASES", subject);
    record.value.resyncedAt = Date.now();
    await connection.jetstream().publish(subject, JSON.stringify(record));
  }
}
