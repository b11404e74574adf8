// The program of the external function. It saves each request in the file that its argument names.
import { writeFileSync } from "node:fs";
import process from "node:process";
import { json } from "node:stream/consumers";

const request = await json(process.stdin);
writeFileSync(process.argv[2], JSON.stringify(request));

const { metadata, spec } = request.object;
const children = spec.lines.map((line) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: `${metadata.name}-${line}` },
  data: { line },
}));
process.stdout.write(JSON.stringify({ children, status: { lines: children.length } }));
