// What people do to the cluster. A few hot Widgets change all the time, so that runs contend for leases. Any other is
// touched once between two checks at most, so that no later change repairs a lost one.
import { refOf } from "../../shared/api/objects.js";
import type { Clock } from "../../shared/ports/clock.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import { childRef, ConfigMap, homeOf, ORPHANING, PARTS, POISON, TAKEN, Widget } from "./objects.js";
import { legacyWrites, UNOWNED } from "./other-writes.js";
import type { Random } from "./random.js";
import type { WriteChecker } from "./writes.js";

const HOT = { hot0: 60, hot1: 700, lenthot: 200 };
const INPUTS = ["input0", "input1", "input2"];
const as = { manager: "user" };

export interface Surroundings {
  api: KubeApi;
  clock: Clock;
  random: Random;
  /** Is told of the deletes that are not Sluice's. */
  writes: Pick<WriteChecker, "deletedByOthers">;
}

export class Users {
  changes = 0;
  readonly cold: string[];
  #serial = 0;

  constructor(
    private readonly around: Surroundings,
    private readonly pace: { widgets: number; everyMs: number },
  ) {
    this.cold = Array.from({ length: pace.widgets }, (_, index) => `${index % 4 ? "cold" : "lent"}${index}`);
  }

  /** The namespaces must exist. */
  async populate(): Promise<void> {
    const ownerReferences = [
      { apiVersion: "v1", kind: "Namespace", name: "away", uid: "rival", controller: true },
    ];
    await this.around.api.create(
      { ...ConfigMap, metadata: { ...TAKEN, ownerReferences }, data: { text: "theirs" } },
      as,
    );
    await this.#put(UNOWNED);
    for (const name of INPUTS) await this.#put({ name, namespace: "home", labels: { input: "yes" } });
    await this.setSpec(POISON, { parts: [], items: [], failures: 1e9 });
    await Promise.all([...Object.keys(HOT), ...this.cold.slice(2)].map((name) => this.setSpec(name)));
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random } = this.around;
    const untouched = random.shuffle([...this.cold, ...INPUTS]);
    const pending: Promise<unknown>[] = [];
    while (!signal.aborted) {
      const name = (random.chance(0.5) && untouched.pop()) || random.pick(Object.keys(HOT));
      // A change that the API server refuses, or never answers, is one that the cluster may or may not hold.
      pending.push(
        this.#touch(name).then(
          () => this.changes++,
          () => {},
        ),
      );
      await clock.sleep(random.between(0, 2 * this.pace.everyMs), signal);
    }
    await Promise.all(pending);
  }

  /** Creates the Widget, or gives it a new spec. Resolves to the spec's serial. */
  async setSpec(name: string, fixed = {}): Promise<number> {
    const { api, random } = this.around;
    const spec = {
      serial: ++this.#serial,
      hold: random.chance(0.15),
      receipt: random.chance(0.2),
      pods: random.chance(0.1),
      parts: PARTS.filter(() => random.chance(0.5)),
      busyMs: HOT[name] ?? 20,
      input: homeOf(name) === "home" && random.chance(0.5) ? random.pick(INPUTS) : "",
      items: random.chance(0.3) ? [{ name: "first" }] : [],
      ticks: random.pick([0, 0, 0, 1, 2]),
      failures: random.pick([0, 0, 0, 0, 1, 2]),
      take: random.chance(0.1),
      ...fixed,
    };
    const metadata = { name, namespace: homeOf(name) };
    if (await api.get({ ...Widget, ...metadata })) await api.patch({ ...Widget, ...metadata }, { spec }, as);
    else await api.create({ ...Widget, metadata, spec }, as);
    return spec.serial;
  }

  /** Loses a Widget and most of its children, and creates them again in any order, as a backup tool does. */
  async restoreFromBackup(name: string): Promise<void> {
    const { api, clock, random, writes } = this.around;
    const widget = await api.get({ ...Widget, name, namespace: homeOf(name) });
    if (!widget || widget.metadata.deletionTimestamp) return;
    const children = (await Promise.all(PARTS.map((part) => api.get(childRef(name, part))))).flatMap(
      (one) => one ?? [],
    );
    writes.deletedByOthers.add(widget.metadata.uid);
    if (await api.delete(refOf(widget), { uid: widget.metadata.uid }))
      await api
        .patch(refOf(widget), { metadata: { uid: widget.metadata.uid, finalizers: null } }, as)
        .catch(() => {});
    for (const child of children) if (random.chance(0.9)) await this.#delete(child).catch(() => {});

    for (const { metadata, status, ...object } of random.shuffle([widget, ...children])) {
      await clock.sleep(random.pick([0, 10, 30, 1000]));
      const { name, namespace, finalizers, labels } = metadata;
      const annotations = { ...metadata.annotations, by: "restore" };
      // What is there already is skipped.
      await api
        .create(
          { ...object, metadata: { name, namespace, finalizers, labels, annotations } },
          { manager: "restore" },
        )
        .catch(() => {});
    }
  }

  async #touch(name: string): Promise<unknown> {
    const { api, clock, random } = this.around;
    const namespace = homeOf(name);
    if (INPUTS.includes(name))
      return random.chance(0.2)
        ? this.#delete(await api.get({ ...ConfigMap, name, namespace }))
        : this.#put({ name, namespace, labels: { input: "yes" } });
    const ref = { ...Widget, name, namespace };
    const [widget, child] = await Promise.all([api.get(ref), api.get(childRef(name, random.pick(PARTS)))]);
    const note = { name: `${name}-note${random.between(0, 1)}`, namespace };
    // These second steps are timed to land during the run that the first step causes.
    const duringRun = async (first: Promise<unknown>) => (
      await first,
      clock.sleep(random.between(0, (HOT[name] ?? 20) + 40))
    );
    const actions = {
      spec: () => this.setSpec(name),
      append: async () => {
        await duringRun(this.setSpec(name, { items: [{ name: "first" }] }));
        return api.patch(ref, [{ op: "add", path: "/spec/items/-", value: { name: "more" } }], as);
      },
      delete: () => api.delete(ref, {}),
      selfDelete: () => this.setSpec(name, { selfDelete: true }),
      orphan: async () => {
        await duringRun(this.setSpec(name));
        await api.patch(ref, [{ op: "add", path: "/metadata/finalizers/-", value: ORPHANING }], as);
        return api.delete(ref, {});
      },
      note: () => this.#put({ ...note, labels: { for: name } }),
      tag: () => this.#put({ ...note, labels: { tag: name } }),
      deleteNote: async () => this.#delete(await api.get({ ...ConfigMap, ...note })),
      unlabelNote: () => this.#put(note),
      editChild: () =>
        child?.kind === "ConfigMap" && api.patch(refOf(child), { data: { text: "edited" } }, as),
      legacy: () => legacyWrites(api, widget, child).then(() => this.setSpec(name)),
      deleteChild: () => this.#delete(child),
      copyChild: () => {
        if (!child) return;
        const annotations = { ...child.metadata.annotations, by: "copy" };
        return this.#put({ name: `${name}-copy`, namespace: "away", annotations });
      },
    };
    return widget && random.chance(0.8) ? random.pick(Object.values(actions))() : actions.spec();
  }

  #put(metadata) {
    return this.around.api.apply({ ...ConfigMap, metadata, data: { text: `${++this.#serial}` } }, as);
  }

  #delete(object) {
    return deleteAsOther(this.around, object);
  }
}

/** Deletes just this state of an object, and notes that the delete is not Sluice's. */
export async function deleteAsOther({ api, writes }: Surroundings, object): Promise<void> {
  if (!object) return;
  const { uid, resourceVersion } = object.metadata;
  writes.deletedByOthers.add(uid);
  await api.delete(refOf(object), { uid, resourceVersion }).catch((error) => {
    if (error.code === 409) writes.deletedByOthers.delete(uid);
    throw error;
  });
}
