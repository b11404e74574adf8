// Reads the manual, so that tests can check and run what it prints.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Paths from the root of the checkout. */
export const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

export const read = (path: string): string => readFileSync(join(ROOT, path), "utf8");

export interface Block {
  language: string;
  /** The word after the language, which names the file that the block goes into. */
  file: string | undefined;
  code: string;
  /** The line of the opening fence. */
  line: number;
}

const FENCED = /^ *```(\w*)(?: (\S+))?\n([^]*?)^ *```$/gm;

export function blocksOf(text: string): Block[] {
  return [...text.matchAll(FENCED)].map(({ 1: language, 2: file, 3: code, index }) => ({
    language: language!,
    file,
    code: code!,
    line: text.slice(0, index).split("\n").length,
  }));
}

/** The anchors that GitHub gives the headings. A repeated heading gets only its first. */
export function anchorsOf(text: string): string[] {
  return [...text.replace(FENCED, "").matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

/** The targets of the links and images that stay inside the checkout. */
export function linksOf(text: string): string[] {
  return [...text.replace(FENCED, "").matchAll(/\]\(([^)\s]+)\)|^\[[^\]]+\]: (\S+)$/gm)]
    .map(([, inline, defined]) => (inline ?? defined)!)
    .filter((target) => !/^[a-z]+:/.test(target));
}

/** Applies a `diff` block, which replaces its `-` lines with its `+` lines. */
export function patched(source: string, diff: string): string {
  const [before, after] = ["-", "+"].map((sign) =>
    diff
      .split("\n")
      .filter((line) => line.startsWith(sign))
      .map((line) => line.slice(1))
      .join("\n"),
  );
  if (!source.includes(before!)) throw new Error(`the file does not have these lines:\n${before}`);
  return source.replace(before!, () => after!);
}
