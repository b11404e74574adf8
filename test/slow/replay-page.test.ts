// The page of `sluice replay --html`, in a real browser.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page as Tab } from "playwright-core";
import { beforeAll, describe, expect, it } from "vitest";
import { CHROMIUM, startBrowser } from "../support/browser.js";
import { ROOT, sluice, tempDir } from "../support/index.js";

const WEBSITE = join(ROOT, "functions/website/index.ts");
const CAPTURE = join(ROOT, "functions/website/capture.jsonl");

/** Copies a Note's text to a ConfigMap and the log. It fails if the text starts with "bad". */
const NOTES = `
import { defineFunction, TerminalError } from "kube-sluice";
export default defineFunction({
  name: "notes",
  for: { apiVersion: "example.com/v1", kind: "Note" },
  async reconcile({ metadata: { name }, spec: { text } }, ctx) {
    ctx.log.info(text);
    await ctx.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text } }, { owner: "none" });
    if (text.startsWith("bad")) throw new TerminalError(text);
  },
});`;

async function pageOf(dir: string, ...args: string[]) {
  const command = sluice(["replay", ...args, "--html", "page.html"], {}, { cwd: dir });
  expect((await command.exited).code, command.stderr).toBe(args.includes("--against") ? 1 : 0);
  return join(dir, "page.html");
}

function pageOfNotes(texts: string[]) {
  const items = texts.map((text, index) => ({
    apiVersion: "example.com/v1",
    kind: "Note",
    metadata: { namespace: "shop", name: `n${index}` },
    spec: { text },
  }));
  const notes = JSON.stringify({ apiVersion: "v1", kind: "List", items });
  return pageOf(tempDir({ "notes.json": notes, "notes.ts": NOTES }), "notes.json", "notes.ts");
}

const selected = (tab: Tab) => tab.locator(".row[aria-selected=true]").innerText();
const details = (tab: Tab) => tab.locator("#details").innerText();
const subjects = (tab: Tab) => tab.locator(".row .subject").allInnerTexts();

if (!CHROMIUM) console.warn("There is no chromium on PATH, so the tests of the replay's page are skipped.");

describe.skipIf(!CHROMIUM)("the page of a replay", () => {
  let open: Awaited<ReturnType<typeof startBrowser>>;
  beforeAll(async () => void (open = await startBrowser()));

  it("shows events, and each run's cause, writes and diffs, in light and dark", async () => {
    const file = await pageOf(tempDir(), CAPTURE, WEBSITE);
    const { page, incidents } = await open(file);
    await page.locator(".row.run", { hasText: "Deployment.apps default/hello changed" }).last().click();
    expect(await details(page)).toMatch(
      /Cause\s+Deployment.apps default\/hello changed[^]*apply Deployment.apps default\/hello\s+~ spec.replicas: 5 -> 2/,
    );
    expect(await page.getByRole("button", { name: "First problem" }).isDisabled()).toBe(true);

    // A key's runs keep the events that caused them, and no others.
    const events = () => page.locator(".row.event").allInnerTexts();
    expect((await events()).join()).toContain("echo of a write");
    await page.getByRole("button", { name: "Only this key" }).click();
    expect((await events()).join()).toMatch(/Service default\/hello\s+deleted/);
    expect((await events()).join()).not.toContain("echo of a write");

    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await background()).not.toBe(light);
    expect(incidents).toEqual([]);
  });

  it("jumps, filters and moves by keyboard, and draws only the rows in view of 10,000", async () => {
    const texts = Array.from({ length: 10_000 }, (_, index) => (index % 4000 === 3999 ? "bad luck" : "fine"));
    const { page, incidents } = await open(await pageOfNotes(texts));
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
      return selected(page);
    };
    expect(await page.locator("#summary").innerText()).toContain("10000 runs, 2 failed runs");
    expect(await press("f")).toMatch(/shop\/n3999\b[^]*terminal/);
    expect(await details(page)).toContain("bad luck");
    expect(await press("n")).toContain("shop/n7999");
    expect(await press("n")).toContain("shop/n3999");
    expect(await press("ArrowDown", "ArrowDown", "ArrowUp")).toContain("shop/n4000");
    expect(await press("End")).toContain("shop/n9999");
    expect((await subjects(page)).length).toBeLessThan(100);

    await page.evaluate("document.getElementById('timeline').scrollTop /= 2");
    await page.getByText("notes shop/n5000").waitFor();

    await page.keyboard.press("/");
    await page.keyboard.type("n777");
    expect(await subjects(page)).toHaveLength(11);
    expect(await press("Enter", "Home", "o")).toContain("shop/n777");
    expect(await subjects(page)).toEqual(["notes shop/n777"]);

    // Tab goes from the key to the outcome, where typing chooses.
    await press("Escape", "/", "Tab", "t");
    expect(await subjects(page)).toEqual(["notes shop/n3999", "notes shop/n7999"]);
    await page.getByLabel("Key").fill("nobody");
    expect(await details(page)).toBe("Nothing to show.");
    expect(incidents).toEqual([]);
  });

  it("shows both versions of a run under --against", async () => {
    const dir = tempDir({ "new.ts": readFileSync(WEBSITE, "utf8").replace("port: 80", "port: 8080") });
    const { page } = await open(await pageOf(dir, CAPTURE, "new.ts", "--against", WEBSITE));
    await page.getByRole("button", { name: "First problem" }).click();
    expect(await selected(page)).toContain("differs");
    expect(await details(page)).toMatch(
      /Differs: apply Service default\/hello\s+~ spec.ports\[0\].port: 80 -> 8080/,
    );
    const [before, after] = await page.locator(".side").allInnerTexts();
    expect(before).toMatch(/^Before: .*index.ts[^]*"port":80\b/);
    expect(after).toMatch(/^After: new.ts[^]*"port":8080\b/);
  });

  it("shows markup as text, and its policy would stop any that got in", async () => {
    const markup = `bad </script><!--<script>alert(1)</script><img src=x onerror=alert(2)>`;
    const file = await pageOfNotes([markup]);
    const { page, incidents } = await open(file);
    await page.keyboard.press("f");
    // In the error, the diff and the log.
    expect((await details(page)).split(markup).length).toBeGreaterThan(3);
    expect(await page.locator("img").count()).toBe(0);
    expect(incidents).toEqual([]);

    const extra = `<script>document.body.id = "ran"</script>`;
    writeFileSync(file, readFileSync(file, "utf8").replace("<body>", `<body>${extra}`));
    const altered = await open(file);
    expect(await altered.page.locator("#ran").count()).toBe(0);
    expect(altered.incidents.join()).toContain("Content Security Policy");
  });
});
