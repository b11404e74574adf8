// Chromium, for the page that `sluice replay --html` writes.
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { type BrowserContextOptions, chromium } from "playwright-core";
import { onPath } from "../../infra/local/install/programs.js";
import { cleanup } from "./cleanup.js";

export const CHROMIUM = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => onPath(name, process.env))
  .find((path) => existsSync(path));

export async function startBrowser() {
  // No name resolves, so neither a page nor the browser itself can reach another host.
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"];
  const browser = await chromium.launch({ executablePath: CHROMIUM, args });
  cleanup(() => browser.close());
  return async function open(file: string, options: BrowserContextOptions = {}) {
    const page = await browser.newPage(options);
    cleanup(() => page.close());
    const url = pathToFileURL(file).href;
    /** Errors, breaches of the page's policy, dialogs, and requests for anything but the page. */
    const incidents: string[] = [];
    page.on("pageerror", (error) => incidents.push(error.message));
    page.on("console", (message) => incidents.push(message.text()));
    page.on("dialog", (dialog) => (incidents.push(dialog.message()), dialog.dismiss()));
    page.on("request", (request) => request.url() === url || incidents.push(request.url()));
    await page.goto(url);
    return { page, incidents };
  };
}
