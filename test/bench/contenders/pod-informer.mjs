// The job of `shared-pods` on client-node's informers: each of a team's Notes shows the status message of the Pod that
// has its name. With "selected-pods", the API server sends only the team's Pods. With "all-pods", the handler filters.
import process from "node:process";
import { cache, keyOf, libraryApply } from "./library.mjs";
import { enqueue, serve } from "./queue.mjs";
import { applyStatus, NOTES } from "./writes.mjs";

const { TEAM } = process.env;
const selector = `team=${TEAM}`;
const apply = libraryApply();

async function reconcile(key) {
  const note = notes.get(key);
  if (!note) return;
  const { metadata, status } = note;
  const text = pods.get(key)?.status.message ?? "";
  if (status?.text !== text || status.observedGeneration !== metadata.generation)
    notes.wrote(await applyStatus({ metadata, spec: { text } }, apply));
}

function onNote({ metadata, status }) {
  if (status?.observedGeneration !== metadata.generation) enqueue(keyOf(metadata));
}

function onPod({ metadata }) {
  if (metadata.labels?.team === TEAM) enqueue(keyOf(metadata));
}

const notes = cache(NOTES, onNote, selector);
const pods = cache("/api/v1/pods", onPod, process.argv[3] === "selected-pods" ? selector : undefined);

await Promise.all([notes.start(), pods.start()]);
serve(reconcile);
