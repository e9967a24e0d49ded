import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { defer } from "./resources.js";

/**
 * Starts Chromium for the current `describe`, and returns the function that opens a page in it, as a new user.
 * With `hasClock`, a test can skip a timeout with `page.clock.fastForward`.
 */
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
  return async (url, { hasClock = false } = {}) => {
    const context = await browser.newContext({ viewport: { width: 780, height: 760 } });
    const errors = [];
    context.on("weberror", (webError) => errors.push(webError.error()));
    defer(async () => {
      await context.close();
      if (errors.length > 0) throw errors[0];
    });
    if (hasClock) await context.clock.install();
    const page = await context.newPage();
    await page.goto(url);
    return page;
  };
}

/** Opens the address of `page` in another tab of the same user. */
export async function openTabBeside(page) {
  const other = await page.context().newPage();
  await other.goto(page.url());
  return other;
}

/** Reloads a page with its time zone set to Oslo. Returns a function that says how often the page has asked for it. */
export async function countTimeZoneRuns(page) {
  let runs = 0;
  await page.exposeFunction("countRun", () => runs++);
  await page.addInitScript(() => {
    Intl.DateTimeFormat.prototype.resolvedOptions = () => {
      globalThis.countRun();
      return { timeZone: "Europe/Oslo" };
    };
  });
  await page.reload();
  return () => runs;
}

/** Saves a picture of the page, if SCREENSHOTS names a folder. */
export async function saveScreenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}
