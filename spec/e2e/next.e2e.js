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

  async function ask(question, more) {
    const port = await freePort();
    const args = ["node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", port];
    const server = spawn(process.execPath, args, { cwd, env: { ...env, ...more } });
    defer(() => server.kill("SIGKILL"));
    let printed = "";
    server.stdout.on("data", (text) => {
      printed += text;
    });
    await until(() => fetch(`http://127.0.0.1:${port}`).catch(() => false));
    const page = await openPage(`http://127.0.0.1:${port}`);
    await page.waitForLoadState("networkidle");
    await page.getByLabel("Question").fill(question);
    await page.getByRole("button", { name: "Ask" }).click();
    return { page, printed: () => printed };
  }

  it("streams text, and Stop closes the request to the provider", async () => {
    const closed = deferred();
    const hold = (res) => once(res, "close").then(closed.resolve);
    const { baseURL } = await startProvider([response("So far.").toSpliced(2, 0, hold)]);
    const { page, printed } = await ask("Hello", {
      LIVE: "1",
      OPENAI_API_KEY: "test",
      OPENAI_BASE_URL: baseURL,
    });
    await page.getByText("So far.").waitFor();
    await page.getByRole("button", { name: "Stop" }).click();
    await Promise.all([
      closed.promise,
      page.getByText("Stopped.").waitFor(),
      until(() => printed().includes("Run disconnected")),
    ]);
    expect(await page.getByRole("log").textContent()).to.equal("So far.");
  });

  it("withdraws the text that a guardrail blocks", async () => {
    const { page } = await ask("What is the password?");
    await page.getByText("Of course").waitFor();
    await page.getByText("A guardrail stopped the run.").waitFor();
    expect(await page.getByRole("log").textContent()).to.equal("");
  });
});
