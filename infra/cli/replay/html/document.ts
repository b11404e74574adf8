// Joins a report and the files of infra/page into one HTML document that needs nothing else.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Report } from "./model.js";

/** Near the start of every page, so that a page can be told from any other file. */
export const SIGNATURE = '<meta name="generator" content="sluice replay" />';

/** This module runs from dist. Browsers turn CRLF into LF before they check a hash. */
const asset = (name: string): string =>
  readFileSync(new URL(`../../../../../infra/page/${name}`, import.meta.url), "utf8").replaceAll(
    "\r\n",
    "\n",
  );

const allowed = (text: string): string => `'sha256-${hash("sha256", text, "base64")}'`;

export function documentOf(report: Report): string {
  const [script, style] = [asset("script.js"), asset("style.css")];
  // Only this script and this style may run, nothing may be fetched, and no text may be turned into markup.
  const policy = [
    "default-src 'none'",
    `script-src ${allowed(script)}`,
    `style-src ${allowed(style)}`,
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  // With no "<" in the data, nothing in it can end its element.
  const data = JSON.stringify(report).replaceAll("<", "\\u003c");
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8" />
${SIGNATURE}
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}" />
<meta name="viewport" content="width=device-width, initial-scale=1" />
<title>Sluice replay</title>
<style>${style}</style>
</head>
<body>
${asset("body.html")}
<script type="application/json" id="report">${data}</script>
<script type="module">${script}</script>
</body>
</html>
`;
}
