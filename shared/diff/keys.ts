// Which keys a diff runs. It has no memos, so it lists the owned kinds to tell each key of the children that it may prune.
import { KindMissingError, messageOf, NotAuthorizedError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KindRef, type KubeObject, sameKind } from "../api/objects.js";
import type { KubeApi, KubeWatch } from "../ports/kube.js";
import { describeKey, type Key, type Trigger } from "../protocol/keys.js";
import { Router } from "../runtime/router.js";

export interface Job {
  fn: SluiceFunction;
  key: Key;
  triggers: Trigger[];
}

export interface Selection {
  /** Of the primaries. Undefined for all. */
  namespaces?: string[] | undefined;
  only?: ((fn: SluiceFunction, key: Key) => boolean) | undefined;
  warn: (message: string) => void;
}

type Lister = Pick<KubeApi, "resource"> & Pick<KubeWatch, "pages">;

/** In a fixed order. A key whose primary has gone is among them if it has left children. */
export async function jobsOf(client: Lister, fn: SluiceFunction, selection: Selection): Promise<Job[]> {
  const { namespaces, only, warn } = selection;
  const { namespaced } = await client.resource(fn.for);
  // Every primary runs anyway, so no `map` has anything to add.
  const router = new Router({ ...fn, watches: [] }, () => {});
  const jobs = new Map<string, Job>();
  const route = (object: KubeObject): void => {
    for (const { key, trigger } of router.route({ object, deleted: false, former: [] }, namespaced)) {
      if ((namespaced && namespaces?.includes(key.namespace) === false) || only?.(fn, key) === false)
        continue;
      const job = jobs.get(describeKey(key)) ?? { fn, key, triggers: [] };
      jobs.set(describeKey(key), job);
      job.triggers.push(trigger);
    }
  };
  const list = async (kind: KindRef, places = [""]): Promise<void> => {
    for (const namespace of places)
      for await (const { items } of client.pages(kind, { namespace, metadataOnly: true }))
        items.forEach(route);
  };

  await list(fn.for, namespaced ? namespaces : undefined);
  for (const kind of fn.owns.filter((owned) => namespaces || !sameKind(owned, fn.for))) {
    try {
      // A soft-owned child may be in any namespace.
      await list(kind);
    } catch (error) {
      if (error instanceof KindMissingError) continue;
      if (!(error instanceof NotAuthorizedError) || !namespaces || !(await client.resource(kind)).namespaced)
        throw error;
      await list(kind, namespaces);
      warn(`${fn.name}: deletions of children in other namespaces are not shown: ${messageOf(error)}`);
    }
  }
  // A child that only names its controller is the garbage collector's business.
  const isDue = ({ triggers }: Job): boolean =>
    triggers.some((one) => one.why === "change" && (one.role === "primary" || one.role === "soft"));
  return [...jobs.keys()]
    .sort()
    .map((id) => jobs.get(id)!)
    .filter(isDue);
}
