// Backing objects up and restoring them, as a backup tool does.
import type { Client } from "./client.js";
import { admin } from "./cluster.js";

/** Labels, annotations and finalizers are kept. The uid, the owners and the status are not. */
export function backupOf({ metadata, status, ...object }: any) {
  const { name, namespace, labels, annotations, finalizers } = metadata;
  return { ...object, metadata: { name, namespace, labels, annotations, finalizers } };
}

/** Creates the object, with a new uid, under the field manager "test". */
export function restore(backup: any, client: Client = admin): Promise<any> {
  return client.create(backup);
}
