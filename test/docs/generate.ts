// `npm run docs`: writes the generated pages of the manual.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./pages.js";
import { referencePages } from "./reference.js";

for (const [path, text] of Object.entries(await referencePages())) writeFileSync(join(ROOT, path), text);
