// Gathers a Bundle's certificates. Nothing else is taken from a source, so a private key beside them stays where it is.
import { X509Certificate } from "node:crypto";
import { type Context, TerminalError } from "kube-sluice";
import type { Source } from "./kind.js";

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" } as const;
export const Secret = { apiVersion: "v1", kind: "Secret" } as const;

/** The label of a Bundle's copies. */
export const COPY_OF = "trust.example.com/bundle";

/** Sources come from one namespace, so that whoever may write a Bundle cannot read any Secret through it. */
const namespace = process.env.TRUST_NAMESPACE ?? "trust";
const PEM = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** Each certificate once, in a fixed order. Throws if a source is missing or damaged. */
export async function gather(ctx: Context, sources: Source[]): Promise<string[]> {
  const found = await Promise.all(sources.map((source) => certificatesOf(ctx, source)));
  if (found.flat().length === 0) throw new TerminalError("no source has a certificate");
  return [...new Set(found.flat())].sort();
}

async function certificatesOf(ctx: Context, { kind, name, selector, key }: Source): Promise<string[]> {
  const of = kind === "Secret" ? Secret : ConfigMap;
  const objects = name
    ? [await ctx.get(of, { name, namespace })]
    : await ctx.list(of, { namespace, selector, cached: true });
  return objects.flatMap((object) => {
    // A copy that counted as a source would keep a removed certificate for ever.
    if (object?.metadata.labels?.[COPY_OF] !== undefined) return [];
    const what = `${key} of ${kind} ${namespace}/${object?.metadata.name ?? name}`;
    const value = object?.data?.[key];
    if (value === undefined && name) throw new TerminalError(`${what} does not exist`);
    if (value === undefined) return [];
    return parse(kind === "Secret" ? Buffer.from(value, "base64").toString() : value, what);
  });
}

function parse(text: string, what: string): string[] {
  const blocks = text.match(PEM) ?? [];
  if (blocks.length === 0) throw new TerminalError(`${what} has no PEM certificate`);
  try {
    return blocks.map((block) => new X509Certificate(block).toString());
  } catch {
    throw new TerminalError(`${what} has a damaged certificate`);
  }
}
