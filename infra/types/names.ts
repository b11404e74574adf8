// The names that the generated module exports.
import type { Crd, ServedVersion } from "./crds.js";

/** "cert-manager.io" gives "CertManagerIo". */
const pascalCase = (text: string): string =>
  text.replace(/(?:^|[-.]+)(.?)/g, (_, first: string) => first.toUpperCase());

/**
 * A kind's first version is named as the kind, and the others add their version. A kind that several groups have
 * adds its group. Each name starts with a capital, so none is a reserved word.
 */
export function namesOf(crds: Crd[]): Map<ServedVersion, string> {
  const names = new Map<ServedVersion, string>();
  const taken = new Set<string>();
  // First versions choose first, so that the kind FooV1 keeps its name beside v1 of Foo.
  const all = crds.flatMap((crd) => crd.versions.map((version, index) => ({ crd, version, index })));
  for (const { crd, version, index } of all.sort((a, b) => a.index - b.index)) {
    const kind = pascalCase(crd.kind);
    // Code that is compiled to CommonJS needs the global `Object` to define its exports.
    const isShared = kind === "Object" || crds.some((other) => other !== crd && other.kind === crd.kind);
    const wanted = kind + pascalCase(isShared ? crd.group : "") + pascalCase(index > 0 ? version.name : "");
    let name = wanted;
    for (let count = 2; taken.has(name); count++) name = `${wanted}_${count}`;
    taken.add(name);
    names.set(version, name);
  }
  return names;
}
