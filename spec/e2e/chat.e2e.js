import { execFileSync } from "node:child_process";
import { createServer } from "node:http";
import { expect } from "chai";
import { chromium } from "playwright-core";
import { createChatApp } from "../../examples/chat/app.js";
import { createShop } from "../../examples/shop.js";
import { defer, listen } from "../support/resources.js";
import { call, fail, heldInTool, makeAgent, makeTool } from "../support/script.js";

describe("the chat page in Chromium", () => {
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

  async function open(agent) {
    const server = createServer(createChatApp(agent, { onError() {} }));
    const url = await listen(server);
    const page = await browser.newPage({ viewport: { width: 780, height: 760 } });
    defer(() => page.close());
    await page.goto(url);
    const idle = () => page.locator("#send:enabled").waitFor();
    const send = async (text) => {
      await page.fill("#text", text);
      await page.click("#send");
    };
    const ask = (text) => send(text).then(idle);
    return { page, server, send, ask, idle, rows: (name) => page.locator(`#log .${name}`).allTextContents() };
  }

  it("shows a handoff, reasoning, a tool and separate messages, then approves and rejects", async () => {
    const refunds = [];
    const { page, ask, idle, rows } = await open(
      createShop({ onRefund: (orderId) => refunds.push(orderId) }),
    );
    await ask("Where is order 1042?");
    expect(await rows("note")).to.deep.equal(["Handed over to Orders"]);
    expect(await rows("reasoning")).to.deep.equal(["The order system knows where it is."]);
    expect(await rows("assistant")).to.deep.equal([
      "Let me check.",
      "Order 1042 has shipped and arrives on Friday.",
    ]);
    expect((await rows("tool.done"))[0])
      .to.include("look_up_order")
      .and.include("shipped");

    await ask("Refund order 1042");
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
    expect(refunds).to.deep.equal([]);
    await page.getByRole("button", { name: "Approve" }).dblclick();
    await idle();
    expect((await rows("assistant")).at(-1)).to.equal("Order 1042 is refunded.");

    await ask("Refund order 7");
    await page.getByRole("button", { name: "Reject" }).click();
    await idle();
    expect((await rows("assistant")).at(-1)).to.equal("Understood, no refund.");
    expect(refunds).to.deep.equal(["1042"]);

    await ask("Thanks");
    expect((await rows("assistant")).at(-1)).to.include("message 4");
  });

  it("shows markup from the user and the model as text", async () => {
    const { page, ask, rows } = await open(createShop());
    await ask("<img src=x><b>hi</b>");
    expect((await rows("assistant"))[0]).to.include("<img src=x><b>hi</b>");
    expect(await page.locator("#log img, #log b").count()).to.equal(0);
  });

  it("shows text as it comes, and cancels the run on Stop", async () => {
    const { held, paid, agent } = heldInTool();
    const { page, send, idle, rows } = await open(agent);
    await send("go");
    await page.getByText("working").waitFor();
    await held.reached;
    await page.click("#stop");
    await Promise.all([held.aborted, idle()]);
    expect(await rows("note")).to.deep.equal(["Stopped."]);
    expect(paid.runs).to.equal(0);
  });

  it("shows a failure and a cut connection differently", async () => {
    const { page, server, send, ask, idle, rows } = await open(createShop());
    await ask("Please fail");
    await send("Tell me a story");
    await page.getByText("The parcel").waitFor();
    server.closeAllConnections();
    await idle();
    expect(await rows("failure")).to.deep.equal(["The run failed."]);
    expect(await rows("cut")).to.deep.equal(["The connection was lost, so this answer may be incomplete."]);
  });

  it("withdraws the text when an output guardrail trips", async () => {
    const outputGuardrails = [{ name: "no", execute: async () => ({ tripwireTriggered: true }) }];
    const { ask, rows } = await open(makeAgent([["forbidden"]], { outputGuardrails }));
    await ask("go");
    expect(await rows("assistant")).to.deep.equal([]);
    expect(await rows("failure")).to.deep.equal(["A guardrail stopped the run."]);
  });

  it("runs a tool once when the model fails before any text", async () => {
    const charge = makeTool("charge");
    const attempt = [[call("charge", "c1")], [fail(new Error("boom"))]];
    const { ask, rows } = await open(makeAgent([...attempt, ...attempt], { tools: [charge] }));
    await ask("go");
    expect(await rows("failure")).to.deep.equal(["The run failed."]);
    expect(charge.runs).to.equal(1);
  });
});
