// Stores thousands of objects in seconds, by putting copies of one stored object straight into etcd. The API server
// reads them from there as it does its own. A Pod with a status would otherwise take two requests, both validated.
import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { keyOf, type Stage } from "./stage.js";

/** Where the API server keeps each kind. */
const FOLDERS = { Pod: "/registry/pods", Note: "/registry/bench.example.com/notes" };

export interface Identity {
  name: string;
  namespace: string;
  labels: Record<string, string>;
}

const base64 = (text: string) => Buffer.from(text).toString("base64");

/**
 * Replaces `original`, as the API server returned it, with a copy for each identity. It resolves to a function that
 * removes all objects of that kind from the benchmark's namespaces.
 */
export async function multiply(stage: Stage, original: any, identities: Identity[]) {
  const folder = FOLDERS[original.kind as keyof typeof FOLDERS];
  // "." follows "-", so this range is all the keys that start with "bench-".
  const range = { key: base64(`${folder}/bench-`), range_end: base64(`${folder}/bench.`) };
  const remove = async () => void (await stage.etcd("kv/deleterange", range));
  await remove();

  const { resourceVersion, ...metadata } = original.metadata;
  // One put for each, since the objects of one transaction would share a resourceVersion.
  const put = (identity: Identity) => {
    const labels = { ...metadata.labels, ...identity.labels };
    const copy = { ...original, metadata: { ...metadata, ...identity, labels, uid: randomUUID() } };
    return stage.etcd("kv/put", {
      key: base64(`${folder}/${keyOf(copy)}`),
      value: base64(JSON.stringify(copy)),
    });
  };
  const limit = pLimit(16);
  await Promise.all(identities.map((identity) => limit(put, identity)));
  return remove;
}
