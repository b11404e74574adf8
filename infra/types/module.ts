// The TypeScript module that `sluice types` writes: for each served version, its fields and its kind.
import { compile, type Options } from "json-schema-to-typescript";
import { escapeControls } from "../../shared/util/terminal.js";
import type { Crd, ServedVersion } from "./crds.js";
import { namesOf } from "./names.js";
import { commentText } from "./schema.js";

const HEADER = `// Written by \`sluice types\`. To change it, run that command again.
import { typedKind } from "kube-sluice";
`;

const OPTIONS: Partial<Options> = {
  bannerComment: "",
  style: { printWidth: 110, bracketSpacing: true, trailingComma: "all" },
  // The schemas hold no `$ref`. If one ever did, it must not be fetched.
  $refOptions: { resolve: { external: false, file: false, http: false } },
};

export async function moduleOf(crds: Crd[]): Promise<string> {
  const names = namesOf(crds);
  const parts = [HEADER];
  for (const version of crds.flatMap(({ versions }) => versions)) {
    const name = names.get(version)!;
    parts.push(kindOf(name, version), await fieldsOf(name, version));
  }
  // In a comment, a string and a name alike, an escape is harmless, and it cannot steer a terminal.
  return escapeControls(parts.join("\n"));
}

function kindOf(name: string, { definition, deprecation }: ServedVersion): string {
  return [
    ...(deprecation ? [`/** @deprecated ${commentText(deprecation)?.replaceAll("\n", " ")} */`] : []),
    `export const ${name} = typedKind<${name}Fields>({`,
    ...Object.entries(definition).map(([key, value]) => `  ${key}: ${JSON.stringify(value)},`),
    "});\n",
  ].join("\n");
}

async function fieldsOf(name: string, { fields }: ServedVersion): Promise<string> {
  // The compiler would change the case of some letters in the real name.
  const code = await compile(fields, "Fields", OPTIONS);
  return code.replace(/^export (interface|type) Fields\b/m, `export $1 ${name}Fields`);
}
