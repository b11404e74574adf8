// Copies objects out of one etcd and into another. Memos name objects by uid and resourceVersion, and creating an
// object through the API server would change both. A resourceVersion is the etcd revision of the last write.

/** One stored object. */
export interface EtcdRecord {
  key: string;
  revision: number;
  value: any;
}

/** With this, the API server stores built-in kinds as JSON, as it does custom ones. */
export const STORE_AS_JSON = "--storage-media-type=application/json";
/** Samples are written after this revision. A control plane that has just started is at about 250. */
export const FIRST_REVISION = 1000;

const FILLER_BATCH = 50;

const base64 = (text: string) => Buffer.from(text).toString("base64");
const fromBase64 = (text: string) => Buffer.from(text, "base64").toString();

async function call(url: string, path: string, body: object): Promise<any> {
  const response = await fetch(`${url}/v3/${path}`, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd refused ${path}: ${await response.text()}`);
  return response.json();
}

/** Resolves to the revision of the write. */
async function put(url: string, key: string, value: string): Promise<number> {
  return Number((await call(url, "kv/put", { key: base64(key), value: base64(value) })).header.revision);
}

/** Writes filler until etcd has reached `target`. */
export async function advanceTo(url: string, target: number): Promise<void> {
  let revision = Number((await call(url, "kv/range", { key: base64("/filler") })).header.revision);
  while (revision < target) {
    // Half the distance at most, so that a write of the API server's in between cannot carry etcd past the target.
    const length = Math.min(FILLER_BATCH, Math.ceil((target - revision) / 2));
    revision = Math.max(...(await Promise.all(Array.from({ length }, () => put(url, "/filler", "")))));
  }
}

/** The objects whose keys match, oldest write first. */
export async function dump(url: string, keys: RegExp): Promise<EtcdRecord[]> {
  const { kvs } = await call(url, "kv/range", { key: base64("/registry/"), range_end: base64("/registry0") });
  return (kvs as { key: string; mod_revision: string; value: string }[])
    .filter(({ key }) => keys.test(fromBase64(key)))
    .map(({ key, mod_revision, value }) => ({
      key: fromBase64(key),
      revision: Number(mod_revision),
      value: JSON.parse(fromBase64(value)),
    }))
    .sort((a, b) => a.revision - b.revision);
}

/** Writes each record at its own revision. Nothing else may write to etcd meanwhile. */
export async function load(url: string, records: EtcdRecord[]): Promise<void> {
  for (const { key, revision, value } of records) {
    await advanceTo(url, revision - 1);
    // The API server ends its JSON with a newline, and compares bytes to tell that a write changes nothing.
    const written = await put(url, key, `${JSON.stringify(value)}\n`);
    if (written !== revision) throw new Error(`${key} was loaded at revision ${written}, not ${revision}`);
  }
}
