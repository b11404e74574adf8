// `sluice types`: from flags to CRDs, and from CRDs to a module of typed kinds.
import { realpath } from "node:fs/promises";
import { UsageError } from "../../shared/api/errors.js";
import { namesKind } from "../../shared/api/kind-names.js";
import { plain } from "../../shared/util/terminal.js";
import { readDocuments } from "../local/dev/manifests.js";
import { CRD, type Crd, crdIn, distinctCrds } from "../types/crds.js";
import { moduleOf } from "../types/module.js";
import { write } from "./manifests.js";
import { Output } from "./replay/output.js";
import type { KubeFlags } from "./settings.js";

export interface TypesFlags extends KubeFlags {
  cluster?: boolean;
  kind?: string[];
  group?: string[];
  out?: string;
}

export async function types(paths: string[], flags: TypesFlags): Promise<void> {
  const { cluster = false, out } = flags;
  if (cluster === paths.length > 0)
    throw new UsageError(
      `name the files that hold CRDs, or give --cluster${cluster ? ", but not both" : ""}`,
    );
  const real = (path: string): Promise<string> => realpath(path).catch(() => path);
  if (out !== undefined && (await Promise.all(paths.map(real))).includes(await real(out)))
    throw new UsageError(`bad --out: ${JSON.stringify(out)} is an input, and would be overwritten`);

  const found = cluster ? await inCluster(flags) : await inFiles(paths);
  const served = found.filter(({ versions }) => versions.length > 0);
  if (served.length === 0)
    throw new UsageError(
      `found no CRD that serves a version in ${cluster ? "the cluster" : paths.join(", ")}`,
    );
  const code = await moduleOf(distinctCrds(chosen(served, flags)));
  if (out !== undefined) return write(out, code);
  const output = new Output(false);
  await output.print([code.trimEnd()]);
  await output.end();
}

async function inFiles(paths: string[]): Promise<Crd[]> {
  const crds: Crd[] = [];
  for (const path of paths) crds.push(...(await readDocuments(path, crdIn)));
  return crds;
}

async function inCluster(flags: KubeFlags): Promise<Crd[]> {
  const { connectKube } = await import("../../shared/adapters/kube/client.js");
  const kube = await connectKube(flags);
  try {
    return (await kube.list(CRD, { namespace: "" })).flatMap((object) => crdIn(object) ?? []);
  } finally {
    await kube.close();
  }
}

/** Those that `--kind` or `--group` names; all, if neither is given. */
function chosen(crds: Crd[], { kind = [], group = [] }: TypesFlags): Crd[] {
  if (kind.length + group.length === 0) return crds;
  const matching = (flag: string, lists: string[], test: (typed: string, crd: Crd) => boolean): Crd[] =>
    lists
      .flatMap((list) => list.split(","))
      .flatMap((typed) => {
        const matches = crds.filter((crd) => test(typed.trim(), crd));
        if (matches.length > 0) return matches;
        throw new UsageError(plain(`bad ${flag}: no CRD matches ${JSON.stringify(typed)}`));
      });
  return [
    ...matching("--kind", kind, (typed, crd) => namesKind(typed, { ...crd, ...crd.versions[0]!.definition })),
    ...matching("--group", group, (typed, crd) => typed === crd.group),
  ];
}
