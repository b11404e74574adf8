// Where the samples are, and the settings that the release wrote them with.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/process.js";
import type { EtcdRecord } from "./etcd.js";

export const SAMPLES = join(ROOT, "test/released/samples");
export const SITE = join(ROOT, "test/released/functions/site.mjs");
export const OTHERS = join(ROOT, "test/released/functions/others.mjs");

/** The scope of the JetStream store. Its subscriptions, and so its memos, belong to this scope alone. */
export const STORE_SCOPE = "home,away";
/** The release served this namespace too, but that store was not kept. */
export const STORELESS = "storeless";

/** No Gate is ever written, so the API server never calls this Service. */
export const WEBHOOK_ENV = {
  WEBHOOK_SERVICE: "gate-webhook",
  WEBHOOK_NAMESPACE: "home",
  WEBHOOK_ADDRESS: "127.0.0.1:0",
};

export const samplePath = (name: string) => join(SAMPLES, name);
export const sampleText = (name: string) => readFileSync(samplePath(name), "utf8");
export const sampleJson = (name: string) => JSON.parse(sampleText(name));

/** A sample object, as the release left it in etcd. */
export function sampleObject(kind: string, name: string): any {
  const records: EtcdRecord[] = sampleJson("etcd.json");
  const found = records.find(({ value }) => value.kind === kind && value.metadata.name === name);
  if (!found) throw new Error(`the samples have no ${kind} ${name}`);
  return { ...found.value, metadata: { ...found.value.metadata, resourceVersion: `${found.revision}` } };
}
