import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { createChatApp } from "../../examples/chat/app.js";
import { createShop } from "../../examples/shop.js";
import { countTimeZoneRuns, saveScreenshot, useChromium } from "../support/browser.js";
import { heldUntil, startProxy } from "../support/faulty-proxy.js";
import { until } from "../support/observe.js";
import { startProvider } from "../support/provider.js";
import { defer, freePort, listen, root, tempPath } from "../support/resources.js";
import {
  call,
  deferred,
  emit,
  fail,
  gate,
  heldInTool,
  makeAgent,
  makeTool,
  slowGuardrail,
  tripwire,
} from "../support/script.js";
import {
  AWAY,
  drivePage,
  examplePageSuite,
  failOnce,
  NOT_SENT,
  STOP_HELD,
  startServer,
  TIMEOUT_MS,
} from "./example-pages-suite.js";

const SELECTORS = { idle: "#send:enabled", notice: "#notice" };

describe("the chat page in Chromium", () => {
  const openPage = useChromium();

  async function openAt(url, options) {
    const proxy = await startProxy(url);
    const tab = drivePage(await openPage(proxy.url, options), SELECTORS);
    return {
      ...tab,
      proxy,
      ask: (text) => tab.send(text).then(tab.idle),
      rows: (name) => tab.page.locator(`#log .${name}`).allTextContents(),
      notice: () => tab.page.locator("#notice:not(:empty, .waiting)").textContent(),
    };
  }

  async function open(agent, options) {
    const refunds = [];
    const boot = () =>
      createChatApp(agent ?? createShop({ onRefund: (id) => refunds.push(id) }), { onError() {} });
    let app = boot();
    const server = createServer((req, res) => app(req, res));
    function restart() {
      app = boot();
      server.closeAllConnections();
    }
    return { ...(await openAt(await listen(server), options)), server, refunds, restart };
  }

  async function openLive(answers) {
    const { responses, requests } = await startProvider(answers);
    return { ...(await open(makeAgent([], { model: responses }))), requests };
  }

  async function openOwnServer(more) {
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const env = { ...process.env, PORT: port, CHATS_DB: tempPath("chats.db"), ...more };
    let kill;
    async function boot() {
      kill = await startServer(["examples/chat/server.js", "--live"], { cwd: root, env }, url);
    }
    await boot();
    defer(() => kill());
    return { ...(await openAt(url)), boot, kill: () => kill() };
  }

  examplePageSuite("plain", { open, openLive, openOwnServer });

  it("shows a handoff, reasoning, progress, a citation and separate messages, then approves and rejects", async () => {
    const { page, send, ask, press, idle, rows, refunds } = await open();
    await send("Where is order 1042?");
    await page.getByText("Asking the").waitFor();
    expect(await page.locator("button:enabled").allTextContents()).to.deep.equal(["New chat", "Stop"]);
    await idle();
    expect(await rows("agent")).to.deep.equal(["Handed over to Orders"]);
    expect(await rows("reasoning")).to.deep.equal(["The order system knows where it is."]);
    expect(await rows("text")).to.deep.equal([
      "Let me check.",
      "Order 1042 has shipped and arrives on Friday.",
    ]);
    expect((await rows("tool.ok"))[0])
      .to.include("look_up_order")
      .and.include("shipped");
    await press("What is your returns policy?").then(idle);
    expect(await page.getByRole("link").getAttribute("href")).to.equal("https://example.com/returns");

    await ask("I bought 2 mugs, please refund order 1042");
    for (const button of await page.getByRole("button").all())
      expect((await button.boundingBox()).height).to.be.at.least(44);
    await page.getByRole("button", { name: "Approve" }).dblclick();
    await idle();
    expect((await rows("text")).at(-1)).to.equal("Order 1042 is refunded.");

    await ask("Refund order 7");
    await press("Reject").then(idle);
    expect((await rows("text")).at(-1)).to.equal("Understood, no refund.");
    expect((await rows("tool.not_run"))[0])
      .to.include('"7"')
      .and.include("not run");
    expect(refunds).to.deep.equal(["1042"]);
  });

  it("shows markup as text, links only http and https, and lets each row find its direction", async () => {
    const cite = (url) => emit({ type: "model", event: { type: "source", url } });
    const { page, ask, rows } = await open(
      makeAgent([["<img src=x><b>hi</b>", cite("javascript:alert(1)"), cite("http://127.0.0.1/")]]),
    );
    await ask("שלום Node עולם");
    expect((await rows("text"))[0])
      .to.include("<img src=x><b>hi</b>")
      .and.include("javascript:");
    expect(await page.locator("#log img, #log b").count()).to.equal(0);
    expect(await page.getByRole("link").allTextContents()).to.deep.equal(["http://127.0.0.1/"]);
    expect(await page.locator(".user").evaluate((row) => getComputedStyle(row).direction)).to.equal("rtl");
  });

  it("has the conversation and goes on with the answer after a reload or a cut connection", async () => {
    const gates = [gate(), gate()];
    const { page, server, send, ask, idle, rows } = await open(
      makeAgent([["Hello."], ["One ", gates[0].model, "two ", gates[1].model, "three."]]),
    );
    await ask("Hi");
    await send("Count");
    await page.locator(".text", { hasText: "One" }).waitFor();
    await page.reload();
    gates[0].open();
    await page.getByText("One two").waitFor();
    server.closeAllConnections();
    gates[1].open();
    await idle();
    expect([await rows("user"), await rows("text")]).to.deep.equal([
      ["Hi", "Count"],
      ["Hello.", "One two three."],
    ]);
  });

  it("has a card that works after a reload, and ends one that is ignored", async () => {
    const { page, ask, press, idle, rows, refunds } = await open();
    await ask("Refund order 1");
    await ask("Refund order 2");
    await page.reload();
    await press("Approve").then(idle);
    expect([refunds, (await rows("tool.not_run")).length, (await rows("tool.ok")).length]).to.deep.equal([
      ["2"],
      1,
      1,
    ]);
  });

  it("follows the text, but not once the user has scrolled up by two pixels, and keeps a selection", async () => {
    const gates = [gate(), gate()];
    const { page, send, idle } = await open(
      makeAgent([["line\n".repeat(100), gates[0].model, "more\n".repeat(20), gates[1].model, "end"]]),
    );
    await send("go");
    const top = () => page.locator("#log").evaluate((log) => log.scrollTop);
    await until(async () => (await top()) > 1000);
    const place = (await top()) - 2;
    await page.locator("#log").evaluate((log) => log.scrollBy(0, -2));
    await page
      .locator(".text")
      .evaluate(({ firstChild }) => getSelection().setBaseAndExtent(firstChild, 0, firstChild, 4));
    gates[0].open();
    await page.getByText("more").waitFor();
    gates[1].open();
    await idle();
    expect([await top(), await page.evaluate(() => getSelection().toString())]).to.deep.equal([
      place,
      "line",
    ]);
  });

  it("shows that the refund ran when another tab approved it, and when the reply to Approve is lost", async () => {
    const { page, proxy, openOtherTab, ask, press, idle, rows, refunds } = await open();
    await ask("Refund order 1");
    const other = await openOtherTab();
    await other.press("Approve");
    await other.sees("is refunded");
    await other.idle();
    await ask("Refund order 2");
    proxy.fail(/POST/, "lost reply", 1);
    await press("Approve").then(idle);
    expect([
      refunds,
      (await rows("tool.ok")).length,
      await rows("tool.not_run"),
      await page.textContent("#notice"),
    ]).to.deep.equal([["1", "2"], 2, [], ""]);
  });

  it("says so while the server is away, and goes on with the answer when it is back", async () => {
    const held = gate();
    const { page, proxy, send, idle, rows, says } = await open(makeAgent([["One ", held.model, "two."]]));
    await send("go");
    await page.locator(".text", { hasText: "One" }).waitFor();
    const comeBack = proxy.goAway();
    await says(AWAY);
    held.open();
    comeBack();
    await Promise.all([idle(), says("")]);
    expect(await rows("text")).to.deep.equal(["One two."]);
  });

  for (const fault of [502, "hang"]) {
    it(`says that a Stop has not arrived (${fault}), and holds it until it has`, async () => {
      const { held, paid, agent } = heldInTool();
      const { page, proxy, send, press, idle, rows, says } = await open(agent, { hasClock: true });
      await send("go");
      await page.locator(".tool.running").waitFor();
      const mend = proxy.fail(/DELETE/, fault);
      await press("Stop");
      await until(() => proxy.count(/DELETE/));
      await page.clock.fastForward(TIMEOUT_MS);
      await Promise.all([says(STOP_HELD), idle(), until(() => proxy.count(/DELETE/) > 1)]);
      expect(await rows("stopped")).to.deep.equal([]);
      mend();
      await page.clock.fastForward(2 * TIMEOUT_MS);
      await Promise.all([held.aborted, page.getByText("Stopped.").waitFor(), says("")]);
      expect(paid.runs).to.equal(0);
    });
  }

  it("holds a Stop across a reload", async () => {
    const { held, agent } = heldInTool();
    const { page, proxy, send, press, says } = await open(agent);
    await Promise.all([send("go"), held.reached]);
    const mend = proxy.fail(/DELETE/, 502);
    await press("Stop").then(() => says(STOP_HELD));
    await page.reload().then(() => says(STOP_HELD));
    mend();
    await Promise.all([held.aborted, page.getByText("Stopped.").waitFor(), says("")]);
  });

  it("stops a run whose reply never came", async () => {
    const { held, paid, agent } = heldInTool();
    const { page, proxy, send, press, rows, says } = await open(agent, { hasClock: true });
    proxy.fail(/POST/, "hung reply");
    await Promise.all([send("go"), held.reached]);
    await press("Stop");
    await Promise.all([held.aborted, page.getByText("Stopped.").waitFor()]);
    await page.clock.fastForward(TIMEOUT_MS);
    await says("");
    expect([await rows("user"), await page.inputValue("#text"), paid.runs]).to.deep.equal([["go"], "", 0]);
  });

  it("does not stop the next turn with a Stop that arrives late", async () => {
    const second = gate();
    const { page, proxy, send, press, idle, rows } = await open(
      makeAgent([
        ["One", gate().model],
        [second.model, "Two."],
      ]),
    );
    await send("one");
    await page.getByText("One", { exact: true }).waitFor();
    const late = deferred();
    proxy.fail(/DELETE/, (res, forward) => late.resolve(forward) ?? res.writeHead(504).end(), 1);
    await press("Stop");
    await Promise.all([send("two"), second.reached]);
    await late.promise.then((forward) => forward());
    second.open();
    await idle();
    expect([await rows("text"), await rows("stopped")]).to.deep.equal([["One", "Two."], ["Stopped."]]);
  });

  for (const fault of [502, "hang", "lost reply", "hung reply"]) {
    it(`gets a message through once (${fault}), leaves no notice, and can send the next`, async () => {
      const charge = makeTool("charge");
      const { page, proxy, ask, rows } = await open(
        makeAgent([[call("charge", "c1")], ["Paid."], ["Bye."]], { tools: [charge] }),
        { hasClock: true },
      );
      failOnce({ page, proxy }, /POST/, fault);
      await ask("pay");
      expect([await page.textContent("#notice"), await page.inputValue("#text")]).to.deep.equal(["", ""]);
      await ask("thanks");
      expect([await rows("user"), await rows("text"), charge.runs]).to.deep.equal([
        ["pay", "thanks"],
        ["Paid.", "Bye."],
        1,
      ]);
    });
  }

  it("shows the answer when the request for the turns, or for the stream, hangs", async () => {
    const held = gate();
    const { page, proxy, ask, send, idle, rows } = await open(
      makeAgent([["Hi."], ["One ", held.model, "two."]]),
      { hasClock: true },
    );
    await ask("hi");
    const streams = proxy.count(/GET .*stream/);
    failOnce({ page, proxy }, /GET .*stream/, "hang");
    await send("go");
    await until(() => proxy.count(/GET .*stream/) >= streams + 2);
    await page.locator(".text", { hasText: "One" }).waitFor();
    const loads = proxy.count(/GET \/chats\/[^/]*$/);
    failOnce({ page, proxy }, /GET \/chats\/[^/]*$/, "hang");
    proxy.cut();
    await until(() => proxy.count(/GET \/chats\/[^/]*$/) >= loads + 2);
    held.open();
    await idle();
    expect([await rows("text"), await page.textContent("#notice")]).to.deep.equal([["Hi.", "One two."], ""]);
  });

  it("gives back a message that is stopped before it has arrived, and never sends it", async () => {
    const { page, proxy, send, press, rows, says } = await open(makeAgent([["Hi."]]));
    const mend = proxy.fail(/POST/, 502);
    await send("Hello").then(() => says(AWAY));
    await press("Stop").then(() => says(NOT_SENT));
    mend();
    await until(async () => (await page.inputValue("#text")) === "Hello");
    expect(await rows("user")).to.deep.equal([]);
  });

  it("keeps a message that is refused while another tab's is answered, and shows that answer", async () => {
    const held = gate();
    const { page, openOtherTab, send, idle, rows, notice } = await open(
      makeAgent([["One ", held.model, "two."]]),
    );
    const other = await openOtherTab();
    await other.send("first");
    await held.reached;
    await send("second");
    expect(await notice()).to.equal("Your message was not sent, because another was still being answered.");
    held.open();
    await idle();
    expect([await rows("user"), await rows("text"), await page.inputValue("#text")]).to.deep.equal([
      ["first"],
      ["One two."],
      "second",
    ]);
  });

  it("runs a browser tool once though its result is sent twice, shows a picture, and has both after a reload", async () => {
    const { page, proxy, ask, press, idle, rows } = await open();
    const runs = await countTimeZoneRuns(page);
    await press("Draw my parcel").then(idle);
    proxy.fail(/POST/, "pass", 1);
    proxy.fail(/POST/, "lost reply", 1);
    await press("What is my time zone?").then(idle);
    await ask("Refund order 1042");
    await page.reload();
    await page.getByText("awaiting approval").waitFor();
    await page.setViewportSize({ width: 780, height: 1040 });
    await saveScreenshot(page, "plain");
    expect([runs(), await rows("text")]).to.deep.equal([
      1,
      ["Here is your parcel.", "Your browser says: Europe/Oslo", "A refund needs your approval."],
    ]);
    expect(
      await page.locator("#log img").evaluate((image) => image.decode().then(() => image.naturalWidth)),
    ).to.equal(240);
  });

  it("does not run a browser tool that is called after Stop was pressed", async () => {
    const [held, arrives] = [gate(), deferred()];
    const tools = [browserTool({ name: "get_time_zone", description: "", parameters: z.object({}) })];
    const agent = makeAgent([[held.model, call("get_time_zone", "c1")], ["Next."]], { tools });
    const { page, proxy, send, ask, press, rows, says } = await open(agent);
    const runs = await countTimeZoneRuns(page);
    await Promise.all([send("go"), held.reached]);
    proxy.fail(/DELETE/, heldUntil(arrives.promise));
    await press("Stop");
    held.open();
    await page.locator(".awaiting_result").waitFor();
    arrives.resolve();
    await says("");
    await ask("next");
    expect([runs(), await rows("text"), (await rows("tool.unknown")).length]).to.deep.equal([
      0,
      ["Next."],
      1,
    ]);
  });

  it("sends a message that is entered straight after Stop on a slow link", async () => {
    const { page, send, press, idle, rows } = await open(makeAgent([["One", gate().model], ["Two."]]));
    await send("one");
    await page.getByText("One", { exact: true }).waitFor();
    await page.fill("#text", "two");
    await page.route("**/chats/**", (route) => sleep(600).then(() => route.continue()));
    await press("Stop");
    await page.keyboard.press("Enter");
    await page.getByText("Two.").waitFor();
    await idle();
    expect([await rows("user"), await rows("stopped"), await page.inputValue("#text")]).to.deep.equal([
      ["one", "two"],
      ["Stopped."],
      "",
    ]);
  });

  it("sends a suggestion once on a double click, and leaves a draft that begins with it alone", async () => {
    const { page, idle, rows } = await open(makeAgent([["ok"], ["again"]]));
    await page.fill("#text", "Please fail gently");
    await page.getByRole("button", { name: "Please fail" }).dblclick({ delay: 100 });
    await idle();
    expect([await rows("user"), await page.inputValue("#text")]).to.deep.equal([
      ["Please fail"],
      "Please fail gently",
    ]);
  });

  it("cancels the run on Stop, ends the tool's row, and keeps the focus in the field", async () => {
    const { held, paid, agent } = heldInTool();
    const { page, send, press, idle, rows } = await open(agent);
    const focused = () => page.evaluate(() => document.activeElement.id);
    await send("go");
    await held.reached;
    expect(await focused()).to.equal("text");
    await press("Stop");
    await Promise.all([held.aborted, page.getByText("Stopped.").waitFor(), idle()]);
    expect([await rows("stopped"), (await rows("tool.unknown")).length, paid.runs]).to.deep.equal([
      ["Stopped."],
      1,
      0,
    ]);
    expect(await focused()).to.equal("text");
  });

  it("shows that the refund ran after Approve and then Stop, with 600 ms of latency", async () => {
    const tools = [makeTool("refund", () => "refunded", { needsApproval: true })];
    const { page, ask, press, rows } = await open(
      makeAgent([[call("refund", "c1")], [gate().model]], { tools }),
    );
    await ask("go");
    await page.route("**/chats/**", (route) => sleep(600).then(() => route.continue()));
    await press("Approve");
    expect(await page.evaluate(() => document.activeElement.id)).to.equal("text");
    await until(() => tools[0].runs);
    await press("Stop");
    await page.getByText("Stopped.").waitFor();
    expect([(await rows("tool.ok"))[0].includes("refunded"), await rows("stopped")]).to.deep.equal([
      true,
      ["Stopped."],
    ]);
  });

  it("says so when it is offline, and sends a message and an approval once it is online", async () => {
    const { page, send, press, idle, says, refunds } = await open();
    await idle();
    for (const action of [() => send("Refund order 7"), () => press("Approve")]) {
      await page.context().setOffline(true);
      await action().then(() => says(AWAY));
      await page.context().setOffline(false);
      await idle();
    }
    expect([refunds, await page.textContent("#notice")]).to.deep.equal([["7"], ""]);
  });

  it("says so after a restart that has lost its chats, and takes the next message", async () => {
    const { page, send, ask, press, idle, rows, notice, restart } = await open();
    await ask("Refund order 7");
    restart();
    await press("Approve").then(idle);
    expect([await notice(), await rows("user")]).to.deep.equal(["The server has forgotten this chat.", []]);
    await send("Tell me a story");
    await page.getByText("The parcel").waitFor();
    expect(await page.textContent("#notice")).to.equal("");
    restart();
    await page.getByText("forgotten").waitFor();
    await idle();
  });

  it("gives a notice for a blank message and for one that is too long, and cuts none", async () => {
    const { page, ask, notice } = await open();
    await ask("  ");
    expect(await notice()).to.equal("Write a message first.");
    await ask("x".repeat(110_000));
    expect([await notice(), (await page.inputValue("#text")).length]).to.deep.equal([
      "That message is too long.",
      110_000,
    ]);
  });

  it("says why a message that an input guardrail blocks is not in the chat", async () => {
    const { page, ask, rows, says } = await open(makeAgent([["forbidden"]], { inputGuardrails: tripwire }));
    await ask("go");
    await says("A guardrail stopped the run.");
    expect([await rows("user"), await page.inputValue("#text")]).to.deep.equal([[], "go"]);
  });

  it("gives back a message that an input guardrail blocks while its turn is on the page", async () => {
    const guardrail = slowGuardrail();
    const agent = makeAgent([["forbidden"]], { inputGuardrails: guardrail.list });
    const { proxy, field, send, idle, rows, says } = await open(agent);
    await send("go");
    await until(() => proxy.count(/GET .*stream/));
    guardrail.decide(true);
    await says("A guardrail stopped the run.");
    await idle();
    expect([await rows("user"), await field.inputValue()]).to.deep.equal([[], "go"]);
  });

  it("shows no text that an output guardrail blocks, also after a reload", async () => {
    const { page, ask, rows } = await open(makeAgent([["forbidden"]], { outputGuardrails: tripwire }));
    await ask("go");
    expect([await rows("text"), await rows("failed")]).to.deep.equal([[], ["A guardrail stopped the run."]]);
    await page.reload();
    await page.getByText("A guardrail").waitFor();
    expect(await rows("text")).to.deep.equal([]);
  });

  it("runs a tool once when the model fails before any text", async () => {
    const charge = makeTool("charge");
    const attempt = [[call("charge", "c1")], [fail(new Error("boom"))]];
    const { ask, rows } = await open(makeAgent([...attempt, ...attempt], { tools: [charge] }));
    await ask("go");
    expect([await rows("failed"), charge.runs]).to.deep.equal([["The run failed."], 1]);
  });
});
