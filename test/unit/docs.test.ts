import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, it } from "vitest";
import { anchorsOf, linksOf, PAGES, read, ROOT } from "../docs/pages.js";
import { referencePages } from "../docs/reference.js";

function leadsSomewhere(page: string, link: string): boolean {
  const [file, anchor] = link.split("#");
  const path = file ? posix.join(posix.dirname(page), file) : page;
  return existsSync(join(ROOT, path)) && (anchor === undefined || anchorsOf(read(path)).includes(anchor));
}

it("has no link to a file or a heading that is not there", () => {
  const broken = PAGES.flatMap((page) =>
    linksOf(read(page))
      .filter((link) => !leadsSomewhere(page, link))
      .map((link) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

it("lists every page in the index", () => {
  const listed = ["README.md", ...linksOf(read("docs/README.md"))].map((link) => posix.join("docs", link));
  expect(PAGES.filter((page) => page.startsWith("docs/") && !listed.includes(page))).toEqual([]);
});

it("has a reference that agrees with the code", async () => {
  for (const [path, text] of Object.entries(await referencePages()))
    expect(read(path), `${path} is stale: run \`npm run docs\``).toBe(text);
});
