import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { defer } from "./resources.js";

/** Starts Chromium for the current `describe`, and returns the function that opens a page in it. */
export function useChromium() {
  let browser;
  before(async () => {
    const executablePath =
      process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({
      executablePath,
      args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
  });
  after(() => browser?.close());
  return async (url) => {
    const page = await browser.newPage({ viewport: { width: 780, height: 760 } });
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    defer(async () => {
      await page.close();
      if (errors.length > 0) throw errors[0];
    });
    await page.goto(url);
    return page;
  };
}

/** Reloads a page with its time zone set to Oslo. Returns a function that says how often the page has asked for it. */
export async function countTimeZoneRuns(page) {
  let runs = 0;
  await page.exposeFunction("countRun", () => runs++);
  await page.addInitScript(() => {
    Intl.DateTimeFormat.prototype.resolvedOptions = () =>
      globalThis.countRun() && { timeZone: "Europe/Oslo" };
  });
  await page.reload();
  return () => runs;
}
