import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { useChromium } from "../support/browser.js";
import { until } from "../support/observe.js";
import { execute } from "../support/process.js";
import { response, startProvider } from "../support/provider.js";
import { defer, freePort, root } from "../support/resources.js";
import { deferred } from "../support/script.js";

describe("the Next.js example, built for production", () => {
  const openPage = useChromium();
  const env = { ...process.env, NEXT_TELEMETRY_DISABLED: "1" };
  let [folder, cwd] = [];

  before(async function () {
    this.timeout(900_000);
    folder = mkdtempSync(join(tmpdir(), "run-output-next-"));
    cwd = join(folder, "next");
    cpSync(join(root, "examples"), folder, {
      recursive: true,
      filter: (path) => !/node_modules|\.next$/.test(path.slice(root.length)),
    });
    for (const args of [
      ["pkg", "set", `dependencies.run-output-stream=file:${root}`],
      ["install"],
      ["run", "build"],
    ]) {
      const { code, stdout, stderr } = await execute("npm", args, { cwd, env });
      expect(code, stdout + stderr).to.equal(0);
    }
  });
  after(() => rmSync(folder, { recursive: true, force: true }));

  async function open(more) {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const args = ["node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", port];
    const server = spawn(process.execPath, args, {
      cwd,
      env: { ...env, ...more },
      stdio: ["ignore", "ignore", "inherit"],
    });
    defer(() => server.kill("SIGKILL"));
    await until(() => fetch(url).catch(() => false));
    const page = await openPage(url);
    const press = (name) => page.getByRole("button", { name }).click();
    return {
      ...{ url, server, page, press },
      ask: (question) =>
        page
          .getByLabel("Question")
          .fill(question)
          .then(() => press("Ask")),
      sees: (text) => page.getByText(text).waitFor(),
      lines: () => page.locator("[role=log] p").allTextContents(),
    };
  }

  it("holds a conversation with a tool and an approval, across reloads", async () => {
    const { page, ask, press, sees, lines } = await open();
    await sees("The model is scripted.");
    await ask("Where is order 7?").then(() => sees("has shipped."));
    await ask("Refund order 7").then(() => sees("needs approval"));
    await page.reload();
    await press("Approve").then(() => sees("is refunded."));
    await ask("A story, please").then(() => sees("The parcel"));
    await page.reload();
    await sees("The parcel went from one depot to the next. ".repeat(20).trim());
    if (process.env.SCREENSHOT) await page.screenshot({ path: `${process.env.SCREENSHOT}.next.png` });
    expect((await lines()).slice(0, -1)).to.deep.equal([
      ...["Where is order 7?", 'look_up_order({"orderId":"7"}): done', "Order 7 has shipped."],
      ...["Refund order 7", 'refund_order({"orderId":"7"}): done', "Order 7 is refunded.", "A story, please"],
    ]);
  });

  it("sends its headers before the first token, and Stop closes the request to the provider", async () => {
    const [closed, answered] = [deferred(), deferred()];
    const hold = (res) => once(res, "close").then(closed.resolve);
    const { baseURL } = await startProvider([
      [() => answered.promise, ...response("So far.").toSpliced(2, 0, hold)],
    ]);
    const { page, ask, press, sees, lines } = await open({
      LIVE: "1",
      OPENAI_API_KEY: "test",
      OPENAI_BASE_URL: baseURL,
    });
    await Promise.all([page.waitForResponse("**/api/chat").then(answered.resolve), ask("Hello")]);
    await sees("So far.");
    await Promise.all([press("Stop"), closed.promise, sees("Stopped.")]);
    await page.reload().then(() => sees("Stopped."));
    expect([await lines(), await page.getByText("scripted").count()]).to.deep.equal([
      ["Hello", "So far.", "Stopped."],
      0,
    ]);
  });

  it("has no form before its scripts, sends no blank question, wraps long words, and says when the server is dead", async () => {
    const { url, server, page, ask, sees } = await open();
    expect(await (await fetch(url)).text()).not.to.include("<form");
    await page.getByLabel("Question").fill("  ");
    expect(await page.getByRole("button", { name: "Ask" }).isDisabled()).to.equal(true);
    await ask("x".repeat(500)).then(() => sees("message 1"));
    expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).to.equal(true);
    server.kill("SIGKILL");
    await ask("Hello").then(() => sees("The server cannot be reached."));
  });
});
