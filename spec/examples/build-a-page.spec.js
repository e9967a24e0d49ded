import { createServer } from "node:http";
import { expect } from "chai";
import { createShop } from "../../examples/shop.js";
import { startProxy } from "../support/faulty-proxy.js";
import { runSample } from "../support/manual.js";
import { until } from "../support/observe.js";
import { defer, listen } from "../support/resources.js";
import { gate, heldInTool, makeAgent } from "../support/script.js";

/** Opens the manual's page on the manual's routes. */
async function open(agent) {
  const { app } = await runSample('app.post("/chats/:id", express.json({ limit', agent, {
    userOf: () => "ada",
  });
  const sessionStorage = { getItem: () => null, setItem() {} };
  const { openChatPage } = await runSample("function openChatPage", agent, { sessionStorage });
  const proxy = await startProxy(await listen(createServer(app)));
  const page = { proxy, givenBack: [] };
  const lastView = () => page.turns?.at(-1)?.view;
  const draw = (state) => Object.assign(page, state);
  const actions = openChatPage(`${proxy.url}/chats/one`, draw, (text) => page.givenBack.push(text));
  defer(actions.close);
  return Object.assign(page, actions, {
    lastPart: () => lastView()?.parts.at(-1),
    ends: (status) => until(() => lastView()?.status === status && !page.waitingFor),
  });
}

describe("the page in the manual", () => {
  it("answers a browser tool and an approval, each through a lost reply", async () => {
    const refunds = [];
    const page = await open(createShop({ onRefund: (id) => refunds.push(id) }));
    page.proxy.fail(/POST/, "pass", 1);
    page.proxy.fail(/POST/, "lost reply", 1);
    await page.send("What is my time zone?");
    await page.ends("completed");
    expect(page.lastPart().text).to.include(Intl.DateTimeFormat().resolvedOptions().timeZone);
    await page.send("Refund order 7").then(() => page.ends("approval_required"));
    page.proxy.fail(/POST/, "lost reply", 1);
    await page.decide(page.lastPart().approvalId, true).then(() => page.ends("completed"));
    expect([refunds, page.turns.length, page.problem, page.givenBack]).to.deep.equal([["7"], 2, "", []]);
  });

  it("shows a refusal's sentence, and goes on with an answer after a cut", async () => {
    const held = gate();
    const page = await open(makeAgent([["One ", held.model, "two."]]));
    await page.send("first");
    await page.send("second");
    expect([page.givenBack, page.problem]).to.deep.equal([
      ["second"],
      "The last message is still being answered.",
    ]);
    await until(() => page.lastPart()?.text === "One ");
    const comeBack = page.proxy.goAway();
    await until(() => page.waitingFor.includes("not answering"));
    held.open();
    comeBack();
    await page.ends("completed");
    expect(page.lastPart().text).to.equal("One two.");
  });

  it("says so when it gives back a message that never arrived", async () => {
    const page = await open(makeAgent([]));
    page.proxy.fail(/POST/, 502);
    const sent = page.send("Hello");
    await until(() => page.waitingFor.includes("not answering"));
    page.stop();
    await sent;
    await until(() => page.givenBack.length > 0);
    expect([page.givenBack, page.problem]).to.deep.equal([["Hello"], "Your message was not sent."]);
  });

  it("stops a message whose replies are all lost, through a 502", async () => {
    const { held, paid, agent } = heldInTool();
    const page = await open(agent);
    page.proxy.fail(/POST/, "lost reply");
    page.proxy.fail(/DELETE/, 502, 2);
    page.send("go");
    await held.reached;
    expect(page.sending.message.content).to.equal("go");
    page.stop();
    await page.ends("stopped");
    await until(() => page.sending === undefined);
    expect(paid.runs).to.equal(0);
  });
});
