// Guarantee 1, as a pure check: how the cluster differs from what its Widgets ask for.
import { isDeepStrictEqual } from "node:util";
import { childRef, FINALIZER, INDEX, isSoft, keyOf, POISON, stampOf, summaryOf } from "./objects.js";
import { receiptFor } from "./other-writes.js";

export interface Violation {
  /** Its number in docs/architecture.md. */
  guarantee: number;
  key: string;
  text: string;
}

/** `objects` are the workload's Widgets, ConfigMaps and Secrets. `revision` is that of the code that now runs. */
export function divergences(objects: any[], revision: string): Violation[] {
  const found: Violation[] = [];
  const byName = new Map(objects.map((object) => [object.metadata.name, object]));
  const unwanted = new Set(objects.filter((object) => stampOf(object)?.by === "function"));
  const widgets = objects.filter(({ kind, metadata }) => kind === "Widget" && metadata.name !== POISON);

  for (const { metadata, spec, status } of widgets) {
    const { name: key, uid } = metadata;
    const expect = (what: string, actual: unknown, wanted: unknown) => {
      if (!isDeepStrictEqual(actual, wanted))
        found.push({
          guarantee: 1,
          key,
          text: `${what} is ${JSON.stringify(actual)}, and should be ${JSON.stringify(wanted)}`,
        });
    };
    expect("its being deleted", Boolean(metadata.deletionTimestamp ?? spec.selfDelete), false);
    expect("its finalizer", metadata.finalizers?.includes(FINALIZER), true);
    const { conditions, legacy, ...fields } = status ?? {};
    // A change of the status alone wakes no key.
    expect("the old operator's status", legacy ?? spec.serial, spec.serial);
    const receipts = objects.filter((object) => receiptFor(object) === key).map(({ data }) => data.text);
    if (spec.receipt) expect("its list of receipts", receipts, [`${uid} ${spec.serial}`]);
    expect("its status", fields, {
      serial: spec.serial,
      revision,
      input: byName.get(spec.input)?.data.text ?? "",
      notes: summaryOf(objects.filter((object) => object.metadata.labels?.for === key)),
      tags: summaryOf(objects.filter((object) => object.metadata.labels?.tag === key)),
      items: spec.items.length,
      ticks: spec.ticks,
      observedGeneration: metadata.generation,
    });
    for (const wanted of ["Ready", "Reconciled"])
      expect(`its condition ${wanted}`, conditions?.find(({ type }) => type === wanted)?.status, "True");
    expect("its entry in the index", byName.get(INDEX.name)?.data?.[key], `${spec.serial}`);
    for (const part of spec.parts) {
      const child = byName.get(childRef(key, part).name);
      unwanted.delete(child);
      if (child)
        expect(
          `the old operator's note on ${part}`,
          child.metadata.annotations?.legacy === child.metadata.uid,
          false,
        );
      const { by, owner, serial } = (child && stampOf(child)) ?? {};
      expect(`its child ${part}`, [by, owner, serial], ["function", uid, `${spec.serial}`]);
      expect(`the text of its child ${part}`, child?.data.text, part === "secret" ? undefined : "intact");
      expect(
        `the owner of its child ${part}`,
        child?.metadata.ownerReferences?.[0].uid,
        isSoft(part) ? undefined : uid,
      );
    }
  }

  for (const receipt of objects) {
    const key = receiptFor(receipt);
    if (key && !byName.has(key))
      found.push({ guarantee: 1, key, text: `${receipt.metadata.name} should have gone with its owner` });
  }
  for (const child of unwanted) {
    const key = keyOf(child.metadata.name);
    if (!mayStay(child, byName.get(key), byName))
      found.push({ guarantee: 1, key, text: `${child.metadata.name} should have been deleted` });
  }
  return found;
}

/** The cases in which docs/backup.md says that Sluice keeps a child, being in doubt. */
function mayStay(child, widget, byName: Map<string, any>): boolean {
  const { part, owner } = stampOf(child)!;
  const { uid, annotations, ownerReferences } = child.metadata;
  if (annotations["kube-sluice.dev/owner-binding"] !== `${uid}/${owner}`) return true;
  // A run can end between handing a child to its restored primary and applying it.
  if (!isSoft(part)) return ownerReferences?.[0].uid !== owner;
  const isWaitingNamesake =
    widget && widget.metadata.uid !== owner && widget.spec.input && !byName.has(widget.spec.input);
  return Boolean(isWaitingNamesake);
}
