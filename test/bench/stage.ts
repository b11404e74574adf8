// The one API server that all trials share, and the workload on it.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { crdsOf } from "../../dist/shared/api/crd.js";
import { loadFunctions } from "../../dist/shared/loader/load.js";
import { type ControlPlane, startControlPlane } from "../../infra/local/control-plane.js";
import { Client } from "../support/client.js";
import { FUNCTION } from "./contenders/index.js";
import { sum } from "./usage.js";
import { median } from "./statistics.js";

export const Note = { apiVersion: "bench.example.com/v1", kind: "Note" };
export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
export const Pod = { apiVersion: "v1", kind: "Pod" };
export const NAMESPACES = Array.from({ length: 20 }, (_, index) => `bench-${index}`);

export const keyOf = ({ metadata }: any) => `${metadata.namespace}/${metadata.name}`;

export class Stage {
  readonly client: Client;

  private constructor(readonly plane: ControlPlane) {
    this.client = new Client(plane);
  }

  static async start(dir: string): Promise<Stage> {
    // A timed compaction would land in one contender's trial. `clear` compacts between trials instead.
    return new Stage(await startControlPlane({ dir, apiServerArgs: ["--etcd-compaction-interval=0"] }));
  }

  get pids(): number[] {
    return [this.plane.apiServer.pid, this.plane.etcd.pid];
  }

  async install(): Promise<void> {
    const { functions } = await loadFunctions([FUNCTION]);
    for (const crd of crdsOf(functions.map(({ fn }) => fn))) await this.client.installCrd(crd);
    for (const name of NAMESPACES)
      await this.client.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  }

  /** Creates Notes, spread evenly over the namespaces. Blank ones have no text. */
  populate(count: number, { namespaces = NAMESPACES, blank = false } = {}): Promise<any[]> {
    const notes = Array.from({ length: count }, (_, index) => ({
      ...Note,
      metadata: { name: `note-${index}`, namespace: namespaces[index % namespaces.length] },
      spec: { text: blank ? "" : `text ${index}` },
    }));
    const limit = pLimit(64);
    return Promise.all(notes.map((note) => limit(() => this.client.create(note))));
  }

  /** Throws unless there are `count` Notes, each with its ConfigMap and its status, written in that order. */
  async verify(count: number, namespaces = NAMESPACES): Promise<void> {
    const [notes, children] = await Promise.all([
      this.#all(Note, namespaces),
      this.#all(ConfigMap, namespaces),
    ]);
    assert.deepEqual({ notes: notes.length, children: children.length }, { notes: count, children: count });
    const byKey = new Map(children.map((child) => [keyOf(child), child]));
    for (const note of notes) {
      const { name, uid, generation, resourceVersion } = note.metadata;
      const child = byKey.get(keyOf(note));
      assert.deepEqual(note.status, { text: note.spec.text, observedGeneration: generation });
      assert.deepEqual(child?.data, { text: note.spec.text });
      assert.deepEqual(child.metadata.ownerReferences, [
        { ...Note, name, uid, controller: true, blockOwnerDeletion: true },
      ]);
      // Both kinds are in one etcd, so their versions compare.
      const inOrder = Number(child.metadata.resourceVersion) < Number(resourceVersion);
      assert(inOrder, `the status of ${keyOf(note)} was written before its ConfigMap`);
    }
  }

  /** Deletes the Notes and ConfigMaps in these namespaces. */
  async empty(namespaces: string[]): Promise<void> {
    for (const kind of [Note, ConfigMap]) {
      await Promise.all(namespaces.map((namespace) => this.client.delete({ ...kind, namespace })));
      assert.equal((await this.#all(kind, namespaces)).length, 0);
    }
  }

  /** Leaves nothing of a trial behind, not even in etcd's history. */
  async clear(): Promise<void> {
    await this.empty(NAMESPACES);
    const { header } = await this.etcd("maintenance/status", {});
    await this.etcd("kv/compaction", { revision: header.revision, physical: true });
  }

  /** The API server's own counts for Notes, ConfigMaps and Pods: requests so far, and the watches that are open. */
  async requests(): Promise<Record<"writes" | "reads" | "lists" | "watches", number>> {
    const total = await this.#counter("notes|configmaps|pods");
    return {
      writes: total("apiserver_request_total", "APPLY|PATCH|POST|PUT|DELETE"),
      reads: total("apiserver_request_total", "GET|LIST"),
      lists: total("apiserver_request_total", "LIST"),
      watches: total("apiserver_longrunning_requests", "WATCH"),
    };
  }

  /** Every 4 s a forwarder renews its watches, with one more for a moment. So this is the median over that time. */
  async steadyWatches(): Promise<number> {
    const counts = [];
    for (; counts.length < 9; await sleep(450)) counts.push((await this.requests()).watches);
    return median(counts);
  }

  /** The API server's own count of access reviews so far. */
  async reviews(): Promise<number> {
    return (await this.#counter("subjectaccessreviews"))("apiserver_request_total", "POST");
  }

  async #counter(resources: string) {
    const metrics: string = await this.client.request("GET", "/metrics");
    return (metric: string, verbs: string): number => {
      const line = String.raw`^${metric}\{.*resource="(?:${resources})".*verb="(?:${verbs})".*\} (\S+)$`;
      return sum([...metrics.matchAll(new RegExp(line, "gm"))].map(([, count]) => Number(count)));
    };
  }

  async #all(kind: typeof Note, namespaces: string[]): Promise<any[]> {
    return (await this.client.list(kind)).filter(({ metadata }) => namespaces.includes(metadata.namespace));
  }

  /** A call of etcd's JSON gateway. */
  async etcd(path: string, body: object): Promise<any> {
    const url = `${this.plane.etcd.url}/v3/${path}`;
    const response = await fetch(url, { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused ${path}: ${await response.text()}`);
    return response.json();
  }
}
