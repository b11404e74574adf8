// What `sluice manifests` writes, made in process, and what a kubelet would make of a Pod in it.
import { type ManifestsFlags, settingsOf } from "../../infra/cli/manifests.js";
import { manifestsOf } from "../../infra/manifests/index.js";
import { planOf } from "../../infra/manifests/plan.js";
import { type AnyFunction, isFunction, isStandalone } from "../../shared/api/function.js";
import { readYaml } from "../../shared/util/yaml.js";

type Flags = Partial<ManifestsFlags> & { files?: string[]; revision?: string };

export function planFor(fns: AnyFunction[], { files = ["fn.ts"], revision = "r1", ...flags }: Flags = {}) {
  const settings = settingsOf(files, { namespace: "home", image: "example.com/fn:1", ...flags });
  return planOf(
    fns.filter(isFunction).map((fn) => ({ fn, revision })),
    settings,
    fns.filter(isStandalone),
  );
}

export const generate = (fns: AnyFunction[], flags: Flags = {}): any[] =>
  manifestsOf(planFor(fns, flags), flags);

export const parseYaml = (text: string): any[] => [...readYaml(text)].map(({ value }) => value);

export const only = (objects: any[], kind: string) => objects.find((object) => object.kind === kind);

/** The arguments and variables of a template's container, in a Pod with this metadata. */
export function launch({ spec }: any, metadata: { namespace: string; annotations?: object }) {
  const env: Record<string, string> = {};
  const expand = (text: string) =>
    text.replace(/\$\$|\$\((\w+)\)/g, (whole, name) => (name ? (env[name] ?? whole) : "$"));
  for (const { name, value, valueFrom } of spec.containers[0].env) {
    const [, field, key] = /^metadata\.(\w+)(?:\['(.+)'\])?$/.exec(valueFrom?.fieldRef.fieldPath) ?? [];
    env[name] = valueFrom ? (key ? metadata[field!][key] : metadata[field!]) : expand(value);
  }
  return { args: spec.containers[0].args.map(expand) as string[], env };
}
