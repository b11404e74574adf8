// The peer that counts: a controller on client-node's informers, tuned as far as a careful author would go.
// It watches its ConfigMaps and repairs them, reads only from its caches, and never writes twice for one change.
import process from "node:process";
import { cache, keyOf, libraryApply } from "./library.mjs";
import { enqueue, serve } from "./queue.mjs";
import { applyChild, applyStatus } from "./writes.mjs";

const apply = process.argv[3] === "raw" ? undefined : libraryApply();
const scope = process.env.WATCH_NAMESPACE ? `/namespaces/${process.env.WATCH_NAMESPACE}` : "";

const controllerOf = (object) => object.metadata.ownerReferences?.find((owner) => owner.controller);

async function reconcile(key) {
  const note = notes.get(key);
  if (!note) return;
  const { metadata, spec, status } = note;
  const child = children.get(key);
  if (child?.data?.text !== spec.text || controllerOf(child)?.uid !== metadata.uid)
    children.wrote(await applyChild(note, apply));
  if (status?.text !== spec.text || status.observedGeneration !== metadata.generation)
    notes.wrote(await applyStatus(note, apply));
}

const notes = cache(`/apis/bench.example.com/v1${scope}/notes`, ({ metadata, status }) => {
  if (status?.observedGeneration !== metadata.generation) enqueue(keyOf(metadata));
});
// A child has its Note's name, so one that lost its owner reference is repaired too.
const children = cache(`/api/v1${scope}/configmaps`, ({ metadata }) => enqueue(keyOf(metadata)));

await Promise.all([notes.start(), children.start()]);
serve(reconcile);
// A Note whose status is up to date may have lost its child before the start.
for (const { metadata } of notes.list()) enqueue(keyOf(metadata));
