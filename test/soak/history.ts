// What happened, from three witnesses: the function's own notes, the faults as they were dealt, and etcd.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

/** The history is read from etcd, so it must be whole, and in JSON. */
export const API_SERVER_ARGS = ["--etcd-compaction-interval=0", "--storage-media-type=application/json"];

export const now = () => Number(process.hrtime.bigint()) / 1e6;

export interface Run {
  handler: "reconcile" | "finalize";
  key: string;
  pid: number;
  /** The primary had its finalizer. */
  guarded: boolean;
  begin: number;
  /** Absent while it runs, and if its process was killed. */
  end?: number;
  lostLease?: boolean;
}

export interface Fault {
  kind: string;
  /** The process that it hit, if only one. */
  pid?: number;
  begin: number;
  end: number;
}

/** One write to etcd, or all that etcd held after a restore. */
export type Step = { before?: any; after?: any } | { restored: any[] };

const base64 = (text: string) => Buffer.from(text).toString("base64");
const KEYS = { key: base64("/registry/"), range_end: base64("/registry0") };

/** The soak's own objects among etcd's records. */
function objectOf(record?: { key: string; value?: string }): any {
  const ours = record?.value && /\/(widgets|configmaps|secrets)\/(home|lent|away)\//.test(atob(record.key));
  if (!ours) return undefined;
  const object = JSON.parse(Buffer.from(record.value!, "base64").toString());
  delete object.metadata.managedFields;
  return object;
}

export class History {
  readonly faults: Fault[] = [];
  readonly steps: Step[] = [];
  /** The uids of the children that the upgrade test's churn set out to delete. */
  readonly deletedByChurn = new Set<string>();
  readonly runsFile: string;
  #revision = 1;

  constructor(
    private readonly dir: string,
    private readonly etcdUrl: string,
  ) {
    this.runsFile = join(dir, "runs.jsonl");
    writeFileSync(this.runsFile, "");
  }

  get runs(): Run[] {
    const runs = new Map<string, Run>();
    for (const line of readFileSync(this.runsFile, "utf8").split("\n").slice(0, -1)) {
      const entry = JSON.parse(line);
      runs.set(entry.id, { ...runs.get(entry.id), ...entry });
    }
    return [...runs.values()];
  }

  #etcd(path: string, body: object): Promise<Response> {
    const signal = AbortSignal.timeout(60_000);
    return fetch(`${this.etcdUrl}/v3/${path}`, { method: "POST", body: JSON.stringify(body), signal });
  }

  /** Reads the writes since the last call. Nothing is compacted, so none is missed while the API server is down. */
  async catchUp(): Promise<void> {
    const { header }: any = await (await this.#etcd("kv/range", { key: KEYS.key })).json();
    if (this.#revision >= Number(header.revision)) return;
    const everything = { key: base64("\0"), range_end: base64("\0") };
    const { body } = await this.#etcd("watch", {
      create_request: { ...everything, start_revision: this.#revision + 1, prev_kv: true },
    });
    const input = Readable.fromWeb(body as any);
    for await (const line of createInterface({ input })) {
      for (const { kv, prev_kv } of JSON.parse(line).result.events ?? []) {
        const [before, after] = [objectOf(prev_kv), objectOf(kv)];
        if (before ?? after) this.steps.push({ before, after });
        this.#revision = Number(kv.mod_revision);
      }
      if (this.#revision >= Number(header.revision)) return void input.on("error", () => {}).destroy();
    }
    throw new Error("etcd's history ended early");
  }

  /** Call it once etcd is back with older data, before the API server is. */
  async noteRestore(): Promise<void> {
    const { header, kvs }: any = await (await this.#etcd("kv/range", KEYS)).json();
    this.#revision = Number(header.revision);
    this.steps.push({ restored: kvs.flatMap((record: any) => objectOf(record) ?? []) });
  }

  save(): void {
    const files = { faults: this.faults, etcd: this.steps, "deleted-by-churn": [...this.deletedByChurn] };
    for (const [name, entries] of Object.entries(files))
      writeFileSync(
        join(this.dir, `${name}.jsonl`),
        entries.map((entry) => JSON.stringify(entry)).join("\n"),
      );
  }
}
