// What an example in the manual may use without defining it. test/slow/docs-types.test.ts makes each export a global.
import { type Context, defineKind, type ObjectOf, typedKind, z } from "kube-sluice";

export { childName, defineFunction, defineKind, TerminalError, z } from "kube-sluice";
export { default as website, Website } from "../../functions/website/index.js";

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" } as const;
export const Secret = { apiVersion: "v1", kind: "Secret" } as const;
export const Service = { apiVersion: "v1", kind: "Service" } as const;
export const Pod = { apiVersion: "v1", kind: "Pod" } as const;
export const Node = { apiVersion: "v1", kind: "Node" } as const;
export const Job = { apiVersion: "batch/v1", kind: "Job" } as const;
export const Deployment = { apiVersion: "apps/v1", kind: "Deployment" } as const;
export const StatefulSet = { apiVersion: "apps/v1", kind: "StatefulSet" } as const;

const apiVersion = "example.com/v1";
export const Widget = defineKind({
  apiVersion,
  kind: "Widget",
  spec: z.object({ text: z.string() }),
  status: z.object({ length: z.number() }),
});
export const Greeting = defineKind({
  apiVersion,
  kind: "Greeting",
  spec: z.object({ to: z.string() }),
  status: z.object({ message: z.string() }),
});
export const Bucket = defineKind({
  apiVersion,
  kind: "Bucket",
  spec: z.object({ region: z.string() }),
  status: z.object({ url: z.string() }),
});
export const Fleet = defineKind({
  apiVersion,
  kind: "Fleet",
  spec: z.object({ selector: z.string() }),
  status: z.object({ pods: z.int() }),
});
export const Database = defineKind({
  apiVersion,
  kind: "Database",
  spec: z.object({ storage: z.object({ gib: z.int() }) }),
  versions: { v1alpha1: {} },
});
export const Banner = defineKind({ apiVersion, kind: "Banner", spec: z.object({}) });
export const Cache = defineKind({ apiVersion, kind: "Cache", spec: z.object({}) });
export const Gateway = defineKind({ apiVersion, kind: "Gateway", spec: z.object({}) });
export const Elasticsearch = defineKind({ apiVersion, kind: "Elasticsearch", spec: z.object({}) });
export const Certificate = typedKind<{
  spec: { secretName: string; dnsNames?: string[]; issuerRef: { name: string } };
  status?: { notAfter?: string };
}>({ apiVersion: "cert-manager.io/v1", kind: "Certificate", plural: "certificates", scope: "Namespaced" });

export declare const ctx: Context;
export declare const metadata: ObjectOf<typeof Widget>["metadata"];
export declare const name: string;
export declare const host: string;
export declare const password: string;
export declare const certificate: ObjectOf<typeof Secret> | undefined;
export declare const deployment: ObjectOf<typeof Deployment>;
export declare const jobSpec: NonNullable<ObjectOf<typeof Job>["spec"]>;
export declare const wanted: ObjectOf<typeof StatefulSet>;
export declare const stored: ObjectOf<typeof import("../../functions/website/index.js").Website>;
export declare const changed: typeof stored;

export declare function reconcile(): Promise<void>;
export declare function finalize(): Promise<void>;
export declare function sizeOf(set: ObjectOf<typeof StatefulSet>): string;
export declare function ensure(spec: object): Promise<{ quotaLeft: number }>;
export declare class StorageClient {
  constructor(url: string | undefined);
  ensure(name: string, options: { signal: AbortSignal }): Promise<string>;
  remove(name: string, options: { signal: AbortSignal }): Promise<void>;
  close(): Promise<void>;
}
