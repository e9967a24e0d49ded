// What both example pages must do in two tabs, across a reload, and with a server that fails.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text as readText } from "node:stream/consumers";
import { expect } from "chai";
import { countTimeZoneRuns, openTabBeside, saveScreenshot } from "../support/browser.js";
import { faults } from "../support/faulty-proxy.js";
import { until } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { deferred } from "../support/script.js";

export const AWAY = "The server is not answering. Still trying…";
export const STOP_HELD = "The server has not confirmed the Stop. Still trying…";
export const GONE_ON = "The chat has gone on in another tab, so nothing was sent. Here is the latest.";
export const NOT_SENT = "Your message was not sent.";

/** How long the pages wait for an answer before they send a request again. */
export const TIMEOUT_MS = 5000;

/** `backup` came in the same release as what `sqliteStorage` needs. */
export const hasSqlite = Boolean(process.getBuiltinModule("node:sqlite")?.backup);

/** Returns what a user can do and see in either page. `selectors` has where the two differ. */
export function drivePage(page, selectors) {
  const button = (name) => page.getByRole("button", { name, exact: true });
  const field = page.locator("form input");
  const idle = () => page.locator(selectors.idle).waitFor();
  return {
    page,
    button,
    field,
    idle,
    press: (name) => button(name).click(),
    async send(text) {
      await field.fill(text);
      await page.locator("[type=submit]").click();
    },
    sees: (text) => page.getByText(text).first().waitFor(),
    says: (text) => until(async () => (await page.textContent(selectors.notice)) === text),
    log: () => page.getByRole("log").textContent(),
    async openOtherTab() {
      await idle();
      const other = drivePage(await openTabBeside(page), selectors);
      await other.idle();
      return other;
    },
  };
}

/** Starts an example's server in a process of its own, and resolves once `url` answers. */
export async function startServer(args, options, url) {
  const server = spawn(process.execPath, args, { ...options, stdio: "ignore" });
  const exited = once(server, "exit");
  await until(async () => (await fetch(url).catch(() => undefined))?.ok);
  return async function kill() {
    server.kill("SIGKILL");
    await exited;
  };
}

/** Returns the environment that makes an example use the provider at `baseURL`. */
export function liveEnv(baseURL) {
  return { LIVE: "1", OPENAI_API_KEY: "test", OPENAI_BASE_URL: baseURL };
}

/** A provider's answer that waits after its text, until `open` is called or the request is closed. */
export function heldAnswer(text) {
  const opened = deferred();
  const closed = deferred();
  const hold = (res) => Promise.race([opened.promise, once(res, "close").then(closed.resolve)]);
  return { steps: response(text).toSpliced(2, 0, hold), open: opened.resolve, closed: closed.promise };
}

/** Gives the next request that matches a fault, and skips the page's timeout if that fault is a hang. */
export function failOnce({ page, proxy }, pattern, name) {
  async function fault(res, forward) {
    await faults[name](res, forward);
    if (name === "hang" || name === "hung reply") await page.clock.fastForward(TIMEOUT_MS);
  }
  proxy.fail(pattern, fault, 1);
}

/**
 * Each function resolves with a driven page and its `proxy`. `open` has the example's scripted model, `openLive` has
 * a provider with the given answers, and `openOwnServer` takes an environment and adds `kill` and `boot`.
 */
export function examplePageSuite(name, { open, openLive, openOwnServer }) {
  const CHAT_REQUESTS = /\/chats\/|\/api\/chat/;

  async function askForRefund(tab) {
    await tab.send("Refund order 7");
    await tab.button("Approve").waitFor();
    await tab.idle();
  }

  it("catches up with a refund that another tab approved, and never says that it was not run", async () => {
    const first = await open();
    await askForRefund(first);
    const second = await first.openOtherTab();
    await first.press("Approve");
    await first.sees("is refunded.");
    await first.idle();

    const arrives = deferred();
    // The answer never ends for this tab, so it cannot be waiting for that to catch up.
    async function answerWithHeartbeats(res, forward) {
      await arrives.promise;
      const reply = await forward();
      res.writeHead(reply.statusCode, reply.headers).flushHeaders();
      const timer = setInterval(() => res.write(": heartbeat\n\n"), 500);
      res.on("close", () => clearInterval(timer));
    }
    first.proxy.fail(/POST/, answerWithHeartbeats, 1);
    await second.send("Hello");
    await until(() => first.proxy.count(/POST/) === 3);
    expect(await second.log()).not.to.include("not run");
    arrives.resolve();
    await second.sees("is refunded.");
    await saveScreenshot(second.page, `${name}-caught-up`);
    expect(await second.log()).not.to.match(/not run|Approve/);
  });

  it("shows what another tab has added before it takes a message, and keeps that message", async () => {
    const first = await open();
    await first.send("Hello");
    await first.sees("message 1");
    const second = await first.openOtherTab();
    await first.send("Hello again");
    await first.sees("message 2");
    await first.idle();

    await second.send("Mine");
    await second.says(GONE_ON);
    await second.sees("message 2");
    await second.idle();
    await saveScreenshot(second.page, `${name}-gone-on`);
    expect(await second.field.inputValue()).to.equal("Mine");
    await second.field.press("Enter");
    await second.sees("message 3");
  });

  it("does not load an earlier turn's picture again for a new message", async () => {
    const tab = await open();
    await tab.send("Draw a picture");
    await tab.sees("Here is your parcel.");
    await tab.idle();
    await tab.send("Hello");
    await tab.sees("message 2");
    await tab.idle();

    const replies = [];
    tab.proxy.fail(/GET \/(chats|api\/chat)\/[^/]+$/, async (res, forward) => {
      delete res.req.headers["accept-encoding"];
      const body = await readText(await forward());
      replies.push(body);
      res.end(body);
    });
    await tab.send("Hello again");
    await until(() => replies.at(-1)?.includes("message 3") && !replies.at(-1).includes('"running"'));
    await tab.idle();
    expect(replies.join()).not.to.include("data:image");
    expect(await tab.page.locator("[role=log] img").count()).to.equal(1);
  });

  it("catches up when the user comes back to its tab", async () => {
    const first = await open();
    const second = await first.openOtherTab();
    await first.send("Hello");
    await first.sees("message 1");
    // In a headless browser every tab is always visible.
    await second.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await second.sees("message 1");
  });

  for (const when of ["before", "after"]) {
    it(`ends a turn whose browser tool is due with a Stop that arrives ${when} a reload`, async () => {
      const tab = await open();
      const runs = await countTimeZoneRuns(tab.page);
      tab.proxy.fail(/POST/, "pass", 1);
      const mendResults = tab.proxy.fail(/POST/, 502);
      const mendStop = tab.proxy.fail(/DELETE/, when === "before" ? "pass" : 502);
      await tab.send("What is my time zone?");
      await tab.says(AWAY);
      await tab.press("Stop");
      await (when === "before" ? tab.sees("Stopped.") : tab.says(STOP_HELD));
      mendResults();

      await tab.page.reload();
      await tab.sees("get_time_zone");
      mendStop();
      await tab.sees("Stopped.");
      await tab.idle();
      await tab.says("");
      await saveScreenshot(tab.page, `${name}-stopped`);
      expect(runs()).to.equal(1);
      expect(await tab.log()).not.to.include("Your browser says");
    });
  }

  it("makes no refund when a Stop overtakes an Approve that a proxy holds", async () => {
    const tab = await open();
    await askForRefund(tab);
    const released = deferred();
    const lateReply = deferred();
    async function hold(res, forward) {
      await released.promise;
      const reply = await forward();
      lateReply.resolve(reply.statusCode);
      await faults.pass(res, () => reply);
    }
    tab.proxy.fail(/POST/, hold, 1);
    await tab.press("Approve");
    await until(() => tab.proxy.count(/POST/) === 2);
    await tab.press("Stop");
    await tab.sees("Stopped.");

    released.resolve();
    expect(await lateReply.promise).to.equal(409);
    await tab.idle();
    await tab.says("");
    await saveScreenshot(tab.page, `${name}-no-refund`);
    expect(await tab.log())
      .to.include("not run")
      .and.not.match(/is refunded|Approve/);
  });

  it("puts a message back into the field when a reload has kept it from the server", async () => {
    const tab = await open();
    await tab.idle();
    const comeBack = tab.proxy.fail(CHAT_REQUESTS, 502);
    await tab.send("Hello");
    await tab.says(AWAY);
    await tab.page.reload();
    await tab.says(AWAY);
    comeBack();
    await tab.says(NOT_SENT);
    await saveScreenshot(tab.page, `${name}-not-sent`);
    expect([await tab.field.inputValue(), await tab.log()]).to.deep.equal(["Hello", ""]);
  });

  it("leaves the field empty after a reload when only the message's reply was lost", async () => {
    const tab = await open();
    tab.proxy.fail(/POST/, "lost reply");
    await tab.send("Hello");
    await tab.says(AWAY);
    await tab.page.reload();
    await tab.sees("message 1");
    await tab.idle();
    expect(await tab.field.inputValue()).to.equal("");
  });

  it("says what it is waiting for after a server on node:sqlite was killed in mid-answer", async function () {
    if (!hasSqlite) this.skip();
    const { baseURL } = await startProvider([heldAnswer("So far.").steps, response("Next.")]);
    const tab = await openOwnServer(liveEnv(baseURL));
    await tab.send("Hello");
    await tab.sees("So far.");
    await tab.kill();
    await tab.says(AWAY);
    await tab.boot();
    await tab.says("Waiting for the answer to go on…");
    await saveScreenshot(tab.page, `${name}-waiting`);
    await tab.idle();
    await tab.says("");
    await saveScreenshot(tab.page, `${name}-lost`);
    expect(await tab.log()).to.include("The run was lost");
    await tab.send("Again");
    await tab.sees("Next.");
  });

  for (const status of [500, 429]) {
    const refuse = (res) => res.writeHead(status).end();

    it(`follows an answer after one ${status} for the chat, and one for its stream`, async () => {
      const held = heldAnswer("So far.");
      const tab = await openLive([held.steps]);
      await tab.send("Hello");
      await tab.sees("So far.");
      tab.proxy.fail(/GET .*\/stream/, refuse, 1);
      tab.proxy.fail(/GET \/(chats|api\/chat)\/[^/]+$/, refuse, 1);
      const streams = tab.proxy.count(/GET .*\/stream/);
      await tab.page.reload();
      await until(() => tab.proxy.count(/GET .*\/stream/) >= streams + 2);
      held.open();
      await tab.idle();
      await tab.says("");
      expect(await tab.log()).to.equal("HelloSo far.");
    });

    it(`sends a browser tool's result again after one ${status}`, async () => {
      const tab = await open();
      tab.proxy.fail(/POST/, "pass", 1);
      tab.proxy.fail(/POST/, refuse, 1);
      await tab.send("What is my time zone?");
      await tab.sees("Your browser says");
      await tab.idle();
      await tab.says("");
    });
  }

  it("gives each chat its address, leaves the other tab alone, and returns with Back", async () => {
    const first = await open();
    const second = await first.openOtherTab();
    const address = first.page.url();
    await first.send("Tell me a story");
    await first.sees("The parcel");
    await first.press("New chat");
    await first.page.waitForURL((url) => url.href !== address);
    await first.page.getByText("The parcel").waitFor({ state: "detached" });
    await first.idle();
    expect(await first.log()).to.equal("");

    await second.page.reload();
    await second.sees("The parcel");
    expect(second.page.url()).to.equal(address);
    await first.send("Hello");
    await first.sees("message 1");
    await first.page.goBack();
    await first.sees("The parcel");
    expect(await first.log()).not.to.match(/Stopped|Hello/);
    await first.page.goForward();
    await first.sees("message 1");
  });

  it("opens the latest chat at an address that names none, or no valid one", async () => {
    const tab = await open();
    await tab.send("Hello");
    await tab.sees("message 1");
    const address = tab.page.url();
    await tab.page.goto(tab.proxy.url);
    await tab.sees("message 1");
    expect(tab.page.url()).to.equal(address);
    await tab.page.goto(`${tab.proxy.url}/?chat=../other`);
    await tab.idle();
    expect(tab.page.url()).to.match(/\?chat=[\w-]+$/);
  });

  it("marks a message that the model no longer has, at once and after a reload", async () => {
    function answer(res) {
      if (JSON.stringify(tab.requests.at(-1).body).includes("unreadable")) {
        res
          .writeHead(400, { "Content-Type": "application/json" })
          .write('{"error":{"message":"Bad input."}}');
        return;
      }
      res.writeHead(200, { "Content-Type": "text/event-stream" });
      for (const event of response("Fine.")) res.write(`data: ${JSON.stringify(event)}\n\n`);
    }
    const tab = await openLive(Array(20).fill(answer));
    const mark = "The model no longer has this message, or a result in its answer.";
    for (const text of ["Good morning", "Something unreadable", "Hello"]) {
      await tab.send(text);
      await tab.page.getByRole("log").getByText(text).waitFor();
      await tab.idle();
    }
    for (const look of [() => {}, () => tab.page.reload()]) {
      await look();
      await tab.sees(mark);
      expect(await tab.log()).to.include(`Something unreadable${mark}`);
      expect(await tab.page.getByText(mark).count()).to.equal(1);
    }
    await saveScreenshot(tab.page, `${name}-left-out`);
  });
}
