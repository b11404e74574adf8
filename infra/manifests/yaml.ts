// Objects as YAML that kubectl, and any other reader, takes as it was meant.
import { Document, visit } from "yaml";
import { yamlSafe } from "../../shared/adapters/kube/apply-body.js";
import { plainValue } from "../../shared/util/yaml-scalars.js";

/** A namespace may be named "no" or "1e3". Readers also differ on odd characters, tabs, and space at either end. */
function needsQuotes(text: string): boolean {
  return plainValue(text) !== text || yamlSafe(text) !== text || /^<<$|^\s|\t|\s\s$/.test(text);
}

export function toYaml(objects: readonly object[]): string {
  const texts = objects.map((object) => {
    const document = new Document(object, { compat: "yaml-1.1", aliasDuplicateObjects: false });
    visit(document, {
      Scalar(_, node) {
        if (typeof node.value === "string" && needsQuotes(node.value)) node.type = "QUOTE_DOUBLE";
      },
    });
    return yamlSafe(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
  });
  return texts.join("---\n");
}
