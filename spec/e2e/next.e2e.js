import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "chai";
import { countTimeZoneRuns, saveScreenshot, useChromium } from "../support/browser.js";
import { faults, startProxy } from "../support/faulty-proxy.js";
import { until } from "../support/observe.js";
import { execute } from "../support/process.js";
import { response, startProvider } from "../support/provider.js";
import { defer, freePort, root } from "../support/resources.js";
import { deferred } from "../support/script.js";
import {
  AWAY,
  drivePage,
  examplePageSuite,
  failOnce,
  GONE_ON,
  hasSqlite,
  heldAnswer,
  liveEnv,
  STOP_HELD,
  startServer,
} from "./example-pages-suite.js";

const SELECTORS = { idle: "form[aria-busy=false]", notice: "main > [role=alert]" };
const ENV = { ...process.env, NEXT_TELEMETRY_DISABLED: "1" };

/** Copies the examples into `folder`, builds the Next.js one, and returns where that is. */
async function build(folder) {
  const cwd = join(folder, "next");
  const filter = (path) => !/node_modules|\.next$/.test(path.slice(root.length));
  cpSync(join(root, "examples"), folder, { recursive: true, filter });
  for (const args of [
    ["pkg", "set", `dependencies.run-output-stream=file:${root}`],
    ["install", "--no-audit", "--no-fund"],
    ["run", "build"],
  ]) {
    const { code, stdout, stderr } = await execute("npm", args, { cwd, env: ENV });
    expect(code, stdout + stderr).to.equal(0);
  }
  return cwd;
}

describe("the Next.js example, built for production", () => {
  const openPage = useChromium();
  let folder;
  let cwd;
  // Each test has a chat of its own, so those that kill no server share these two.
  let scripted;
  let live;
  /** The live server's provider sends each request on to that of the current test. */
  let providerUrl;
  const redirector = createServer((req, res) => {
    req.resume().on("end", () => res.writeHead(307, { Location: providerUrl + req.url }).end());
  });

  before(async function () {
    this.timeout(900_000);
    folder = mkdtempSync(join(tmpdir(), "run-output-next-"));
    cwd = process.env.NEXT_BUILT ?? (await build(folder));
    await once(redirector.listen(0, "127.0.0.1"), "listening");
    scripted = await startNext();
    live = await startNext(liveEnv(`http://127.0.0.1:${redirector.address().port}`));
  });
  after(async () => {
    await scripted?.kill();
    await live?.kill();
    redirector.close();
    rmSync(folder, { recursive: true, force: true });
  });

  async function startNext(more) {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const args = ["node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", port];
    const env = { ...ENV, CHATS_DB: join(folder, `chats-${port}.db`), ...more };
    let kill;
    async function boot() {
      kill = await startServer(args, { cwd, env }, `${url}/api/chat/none`);
    }
    await boot();
    return { url, boot, kill: () => kill() };
  }

  async function openAt({ url }, options) {
    const proxy = await startProxy(url);
    const tab = drivePage(await openPage(proxy.url, options), SELECTORS);
    await tab.idle();
    return { ...tab, proxy, ask: tab.send, lines: () => tab.page.locator("[role=log] p").allTextContents() };
  }

  const open = () => openAt(scripted);

  /** Opens the page on a provider that gives these answers. */
  async function openLive(answers, options) {
    const { baseURL, requests } = await startProvider(answers);
    providerUrl = baseURL;
    return { ...(await openAt(live, options)), requests };
  }

  async function openOwnServer(env) {
    const server = await startNext(env);
    defer(server.kill);
    return { ...(await openAt(server)), ...server };
  }

  examplePageSuite("next", { open, openLive, openOwnServer });

  it("keeps what another tab has added when Try again is pressed, and shows it", async () => {
    const first = await open();
    await first.send("Please fail");
    await first.button("Try again").waitFor();
    const second = await first.openOtherTab();
    await first.send("Refund order 7");
    await first.press("Approve");
    await first.sees("is refunded.");
    await first.idle();

    await second.press("Try again");
    await second.says(GONE_ON);
    await second.sees("is refunded.");
    await saveScreenshot(second.page, "next-try-again");
    await first.page.reload();
    await first.sees("is refunded.");
    expect([await second.log(), await second.field.inputValue()]).to.deep.equal([await first.log(), ""]);
  });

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
    expect((await lines()).slice(0, -1)).to.deep.equal([
      ...["Where is order 7?", 'look_up_order({"orderId":"7"}): done', "Order 7 has shipped."],
      ...["Refund order 7", 'refund_order({"orderId":"7"}): done', "Order 7 is refunded.", "A story, please"],
    ]);
  });

  it("sends its headers before the first token, and Stop closes the request to the provider", async () => {
    const [held, answered] = [heldAnswer("So far."), deferred()];
    const { page, ask, press, sees, lines } = await openLive([[() => answered.promise, ...held.steps]]);
    await Promise.all([page.waitForResponse("**/api/chat").then(answered.resolve), ask("Hello")]);
    await sees("So far.");
    await Promise.all([press("Stop"), held.closed, sees("Stopped.")]);
    expect(await page.evaluate(() => document.activeElement.id)).to.equal("question");
    await page.reload().then(() => sees("Stopped."));
    expect([await lines(), await page.getByText(/scripted|Try again/).count()]).to.deep.equal([
      ["Hello", "So far.", "Stopped."],
      0,
    ]);
  });

  it("has no form before its scripts, labels its field, sends no blank question, and wraps long words", async () => {
    const { page, field, button, ask, sees } = await open();
    expect(await (await fetch(page.url())).text()).not.to.include("<form");
    await field.fill("  ");
    expect([await page.locator("label").isVisible(), await button("Ask").isDisabled()]).to.deep.equal([
      true,
      true,
    ]);
    await ask("x".repeat(500)).then(() => sees("message 1"));
    expect(await page.getByRole("log").evaluate((log) => log.scrollWidth <= log.clientWidth)).to.equal(true);
  });

  it("follows a long answer unless the user has scrolled up, and keeps the form on the screen", async () => {
    const [first, second] = ["one\n".repeat(80), "two\n".repeat(80)].map(heldAnswer);
    const { page, field, ask, sees, idle } = await openLive([first.steps, second.steps, response("Three.")]);
    const log = page.getByRole("log");
    const gap = () => log.evaluate((box) => box.scrollHeight - box.clientHeight - box.scrollTop);
    await ask("1").then(() => sees("one"));
    expect([await gap(), (await log.evaluate((box) => box.scrollTop)) > 1000]).to.deep.equal([0, true]);
    expect((await field.boundingBox()).y).to.be.below(page.viewportSize().height - 44);
    first.open();
    const scrolled = deferred();
    second.steps.unshift(() => scrolled.promise);
    await ask("2");
    await log.evaluate((box) => box.scrollTo(0, 100)).then(scrolled.resolve);
    await sees("two").then(second.open).then(idle);
    expect(await log.evaluate((box) => box.scrollTop)).to.equal(100);
    await ask("3").then(() => sees("Three."));
    expect(await gap()).to.equal(0);
  });

  it("says that an ignored approval was not run once the server has said so, and after a reload", async () => {
    const { page, proxy, ask, sees, idle, lines } = await open();
    await ask("Refund order 7").then(() => sees("needs approval"));
    const mend = proxy.fail(/POST/, 502);
    await ask("Hello");
    const call = 'refund_order({"orderId":"7"}): not run';
    expect(await lines()).to.deep.equal(["Refund order 7", call.replace("not run", "checking…"), "Hello"]);
    mend();
    await sees(call);
    await sees("message 2").then(idle);
    await page.reload().then(() => sees("message 2"));
    expect((await lines())[1]).to.equal(call);
  });

  it("calls a tool running only while it is", async () => {
    const { page, proxy, sees, idle, lines } = await open();
    const tool = (name, state) => ({
      type: `tool-${name}`,
      toolCallId: name,
      input: {},
      state,
      providerExecuted: true,
    });
    const answer = (id, status, ...parts) => ({ id, role: "assistant", metadata: { status }, parts });
    const reloadWith = (...messages) => {
      const json = { "Content-Type": "application/json" };
      proxy.fail(
        /GET \/api\/chat\/[^/]+$/,
        (res) => res.writeHead(200, json).end(JSON.stringify(messages)),
        1,
      );
      return page.reload();
    };
    await idle();
    proxy.fail(/stream/, "hang");
    await reloadWith(
      answer("t1", "failed", tool("ended", "input-available")),
      answer("t2", "running", tool("strange", "from-the-future"), tool("going", "input-available")),
    ).then(() => sees("going"));
    expect(await lines()).to.deep.equal([
      "ended({}): result unknown",
      "strange({}): result unknown",
      "going({}): running",
    ]);
    await reloadWith(answer("t1", "failed", tool("ended", "input-available"))).then(idle);
    expect(await lines()).to.deep.equal(["ended({}): result unknown"]);
  });

  it("says so when Stop is pressed while the server is away, and stops the run once it is back", async () => {
    const held = heldAnswer("So far.");
    const { proxy, ask, press, sees, says, lines } = await openLive([held.steps, response("Next.")]);
    await ask("Hello").then(() => sees("So far."));
    const comeBack = proxy.goAway();
    await says(AWAY);
    await press("Stop").then(() => says(STOP_HELD));
    comeBack();
    await Promise.all([held.closed, sees("Stopped."), says("")]);
    await ask("Again").then(() => sees("Next."));
    expect(await lines()).to.deep.equal(["Hello", "So far.", "Stopped.", "Again", "Next."]);
  });

  it("goes on with an answer after a cut, and gets a message through once after each fault", async () => {
    const held = heldAnswer("So far.");
    const kinds = [502, "hang", "lost reply"];
    const answers = [held.steps, ...kinds.map((fault) => response(`After ${fault}.`))];
    const { page, proxy, requests, ask, sees, says, idle, lines } = await openLive(answers, {
      hasClock: true,
    });
    await ask("Hello").then(() => sees("So far."));
    proxy.cut();
    await until(() => proxy.count(/GET .*stream/))
      .then(held.open)
      .then(idle);
    for (const fault of kinds) {
      failOnce({ page, proxy }, /POST/, fault);
      await ask("Go").then(() => sees(`After ${fault}.`));
    }
    await says("");
    expect([await lines(), requests.length]).to.deep.equal([
      ["Hello", "So far.", ...kinds.flatMap((fault) => ["Go", `After ${fault}.`])],
      4,
    ]);
  });

  it("gives back a message that is stopped before it has arrived", async () => {
    const { proxy, field, ask, press, says, idle, lines } = await open();
    proxy.fail(/POST/, 502);
    await ask("Hello").then(() => says(AWAY));
    await press("Stop").then(idle);
    expect([await field.inputValue(), await lines()]).to.deep.equal(["Hello", []]);
  });

  it("gives each refusal its true cause, keeps the user's text, and offers no Try again", async () => {
    const { proxy, openOtherTab, button, field, ask, press, sees, says, idle, lines } = await open();
    await ask("Refund order 7").then(() => sees("needs approval"));
    const other = await openOtherTab();
    await other.press("Reject").then(() => other.sees("no refund."));
    await other.idle();
    await press("Approve").then(() => says("No call is waiting for that decision."));
    await sees("no refund.").then(idle);

    // The other tab's message reaches the server just before this tab's does.
    async function overtake(res, forward) {
      await other.send("Hello");
      await other.sees("message 2");
      await faults.pass(res, forward);
    }
    proxy.fail(/POST/, overtake, 1);
    await ask("Mine").then(() => says(GONE_ON));
    await sees("message 2").then(idle);
    expect([await field.inputValue(), await button("Try again").count()]).to.deep.equal(["Mine", 0]);

    await ask("x".repeat(100_001))
      .then(() => says("That message is too long."))
      .then(idle);
    expect([(await field.inputValue()).length, await button("Try again").count()]).to.deep.equal([
      100_001, 0,
    ]);
    expect(await lines()).to.have.length(5);
  });

  it("keeps a message that is refused while another tab's is answered, and shows that answer", async () => {
    const held = heldAnswer("So far.");
    const { openOtherTab, field, ask, sees, says, idle, lines } = await openLive([held.steps]);
    const other = await openOtherTab();
    await other.send("First").then(() => other.sees("So far."));
    await ask("Mine");
    await says("Your message was not sent, because another was still being answered.");
    await sees("So far.").then(held.open).then(idle);
    expect([await field.inputValue(), await lines()]).to.deep.equal(["Mine", ["First", "So far."]]);
  });

  it("offers Try again for a failure that can pass, runs it once though its reply is lost, and not for one that cannot", async () => {
    const failWith = (status) => (res) => res.writeHead(status, { "x-should-retry": "false" }).write("{}");
    const { page, proxy, requests, button, ask, press, sees, idle, lines } = await openLive([
      failWith(503),
      response("Better."),
      failWith(400),
    ]);
    await ask("Hello");
    proxy.fail(
      /POST/,
      (res, forward) =>
        forward()
          .then(text)
          .then(() => faults[502](res)),
      1,
    );
    await press("Try again").then(() => sees("Better."));
    expect([await lines(), requests.length]).to.deep.equal([["Hello", "Better."], 2]);
    expect(await page.evaluate(() => document.activeElement.id)).to.equal("question");
    await ask("Bad")
      .then(() => page.getByRole("status").waitFor())
      .then(idle);
    expect(await button("Try again").count()).to.equal(0);
  });

  it("runs a browser tool once, shows a picture, has both after a reload, and begins a new chat", async () => {
    const { page, proxy, ask, press, sees, idle, lines } = await open();
    const runs = await countTimeZoneRuns(page);
    const width = () =>
      page.locator("[role=log] img").evaluate((image) => image.decode().then(() => image.naturalWidth));
    await ask("Draw my parcel");
    expect(await width()).to.equal(240);
    await idle();
    proxy.fail(/POST/, "pass", 1);
    proxy.fail(/POST/, "lost reply", 1);
    await ask("What is my time zone?").then(() => sees("says: Europe/Oslo"));
    await ask("Refund order 1042").then(idle);
    await page.reload().then(() => sees("needs approval"));
    await saveScreenshot(page, "next");
    expect([runs(), await width()]).to.deep.equal([1, 240]);
    await press("Approve");
    expect(await page.evaluate(() => document.activeElement.id)).to.equal("question");
    await sees("is refunded.");

    await press("New chat");
    await page.getByText("is refunded.").waitFor({ state: "detached" });
    await idle();
    expect([await lines(), await page.evaluate(() => document.activeElement.id)]).to.deep.equal([
      [],
      "question",
    ]);
    await ask("Hello").then(() => sees("message 1"));
  });

  it("answers a browser tool that still waits after a reload", async () => {
    const { page, proxy, ask, sees, says } = await open();
    proxy.fail(/POST/, "pass", 1);
    const mend = proxy.fail(/POST/, 502);
    await ask("What is my time zone?").then(() => says(AWAY));
    await page.reload().then(mend);
    await sees("Your browser says:");
  });

  it("takes the next message after a Stop that was pressed while the server was dead", async () => {
    const { baseURL } = await startProvider([heldAnswer("So far.").steps, response("Next.")]);
    const { kill, boot, ask, press, sees, says, idle } = await openOwnServer(liveEnv(baseURL));
    await ask("Hello").then(() => sees("So far."));
    await kill();
    await press("Stop").then(() => says(STOP_HELD));
    await boot().then(idle);
    await ask("Again").then(() => sees("Next."));
    await says("");
  }).timeout(120_000);

  it("replaces no answer after a restart, and still has the conversation on node:sqlite", async () => {
    const { page, kill, boot, ask, sees, idle, lines } = await openOwnServer();
    await ask("Where is order 7?")
      .then(() => sees("has shipped."))
      .then(idle);
    const before = await lines();
    await kill().then(boot);
    await ask("Hello")
      .then(() => sees("from you."))
      .then(idle);
    // Without SQLite the server has forgotten the first turn, and the page shows only what the server has.
    const earlier = hasSqlite ? before : [];
    await until(async () => (await lines()).length === earlier.length + 2);
    expect((await lines()).slice(0, -2)).to.deep.equal(earlier);
    await page.reload().then(() => sees("from you."));
    expect((await lines()).slice(0, -2)).to.deep.equal(earlier);
    await sees(hasSqlite ? "message 2" : "message 1");
  });
});
