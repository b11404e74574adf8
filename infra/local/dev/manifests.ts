// The YAML files of `sluice dev --apply` and `sluice types`, and applying objects to the cluster.
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { systemClock } from "../../../shared/adapters/clock.js";
import { KindMissingError, reasonOf, UsageError } from "../../../shared/api/errors.js";
import {
  kindId,
  type KindRef,
  type KubeObject,
  type Manifest,
  sameKind,
} from "../../../shared/api/objects.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { type Document, JsonSplitter } from "../../../shared/replay/capture/documents.js";
import { itemsOf } from "../../../shared/replay/capture/kubectl.js";
import { oneLine } from "../../../shared/util/terminal.js";
import { readYaml } from "../../../shared/util/yaml.js";

const SERVED_WITHIN_MS = 15_000;

const text = z.string("expected text").min(1, "expected text");
const Shape = z.looseObject(
  {
    apiVersion: text,
    kind: text,
    metadata: z.looseObject({ name: text, namespace: z.string().nullish() }, "expected a mapping"),
  },
  "expected a Kubernetes object",
);

/** The objects at `path`, which is what `kubectl apply -f` takes: a file, a folder of files, or "-" for stdin. */
export async function readManifests(path: string): Promise<Manifest[]> {
  const objects = await readDocuments(path, check);
  if (objects.length === 0) throw new UsageError(oneLine(`cannot read ${path}: it holds no objects`));
  return objects;
}

/** What `parse` makes of each document at `path`, and of each item of a List. Undefined is left out. */
export async function readDocuments<T>(
  path: string,
  parse: (value: unknown, line: number) => T | undefined,
): Promise<T[]> {
  let file = path;
  try {
    const objects: T[] = [];
    for (file of await filesAt(path)) {
      const bytes = await (file === "-" ? buffer(process.stdin) : readFile(file));
      for (const { line, value } of documentsIn(new TextDecoder("utf-8", { fatal: true }).decode(bytes)))
        for (const item of listed(value)) {
          const parsed = parse(item, line);
          if (parsed !== undefined) objects.push(parsed);
        }
    }
    return objects;
  } catch (cause) {
    const reason = reasonOf(cause, { ENOENT: "no such file" });
    throw new UsageError(oneLine(`cannot read ${file}: ${reason}`), { cause });
  }
}

/** Of a folder, kubectl reads these files in the order of their names, and no folder inside it. */
async function filesAt(path: string): Promise<string[]> {
  if (path === "-" || !(await stat(path)).isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true });
  const files = entries.filter((entry) => !entry.isDirectory() && /\.(json|ya?ml)$/.test(entry.name));
  if (files.length === 0) throw new Error("the folder has no .yaml, .yml or .json file");
  return files.map(({ name }) => join(path, name)).sort();
}

/** As for kubectl, a file is JSON values that follow one another, or else YAML. */
function documentsIn(source: string): Document[] {
  try {
    const json = new JsonSplitter();
    const lines = source.split("\n").map((text, index) => ({ number: index + 1, text, ended: true }));
    const documents = lines.flatMap((line) => json.add(line));
    if (!json.unfinished) return documents;
  } catch {
    // The YAML reader names whatever is wrong with it.
  }
  return [...readYaml(source)];
}

const listed = (value: unknown): unknown[] => itemsOf(value)?.flatMap(listed) ?? [value];

function check(value: unknown, line: number): Manifest {
  const issue = Shape.safeParse(value).error?.issues[0];
  if (!issue) return value as Manifest;
  throw new Error(
    [`the document at line ${line}`, issue.path.join("."), issue.message].filter(Boolean).join(": "),
  );
}

/** The objects that must wait for the hooks of these kinds: those of the kinds, and those in a Namespace that waits. */
export function awaitingHooks(objects: Manifest[], kinds: KindRef[]): Manifest[] {
  const isHooked = (object: Manifest): boolean => kinds.some((kind) => sameKind(kind, object));
  const namespaces = objects.filter((one) => kindId(one) === "Namespace" && isHooked(one));
  return objects.filter(
    (one) => isHooked(one) || namespaces.some(({ metadata }) => metadata.name === one.metadata.namespace),
  );
}

/** Applies in order; without a namespace, to "default". It goes past a CRD only once its kind is served. */
export async function applyAll(
  api: KubeApi,
  objects: Manifest[],
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const applied: KubeObject[] = [];
  for (const object of objects) {
    const { namespaced } = await api.resource(object, signal);
    const namespace = namespaced ? object.metadata.namespace || "default" : undefined;
    const manifest = { ...object, metadata: { ...object.metadata, namespace } };
    const stored = await api.apply(manifest, { manager: "sluice-dev", signal });
    if (stored.kind === "CustomResourceDefinition") await served(api, kindsOf(stored), signal);
    applied.push(stored);
  }
  return applied;
}

function kindsOf(crd: KubeObject): KindRef[] {
  const { group, names, versions } = crd.spec as {
    group: string;
    names: { kind: string };
    versions: { name: string; served: boolean }[];
  };
  return versions
    .filter((version) => version.served)
    .map(({ name }) => ({ apiVersion: `${group}/${name}`, kind: names.kind }));
}

async function served(api: KubeApi, kinds: KindRef[], signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + SERVED_WITHIN_MS;
  for (;;) {
    try {
      for (const kind of kinds) await api.resource(kind, signal);
      return;
    } catch (error) {
      if (!(error instanceof KindMissingError) || performance.now() > deadline) throw error;
    }
    await systemClock.sleep(100, signal);
    signal.throwIfAborted();
  }
}
