import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { createChatApp } from "../../examples/chat/app.js";
import { createShop } from "../../examples/shop.js";
import { collect, drain, ofType, textOf } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { defer, listen, root } from "../support/resources.js";
import { gate, makeAgent } from "../support/script.js";

/** Returns the function that posts to one chat. It counts the turns, as the page does. */
function poster(url) {
  const chat = `${url}/chats/one`;
  const post = async (route, body, type = "application/json") => {
    const seen = (await (await fetch(chat)).json()).length;
    const json = typeof body === "string" ? body : JSON.stringify(body.text ? { seen, ...body } : body);
    return fetch(`${chat}/${route}`, { method: "POST", headers: { "content-type": type }, body: json });
  };
  return Object.assign(post, { runUrl: (answer) => `${chat}/runs/${answer.headers.get("run-id")}` });
}
const open = async (agent) => poster(await listen(createServer(createChatApp(agent, { onError() {} }))));
const read = async (answer) => collect(readRunOutput(await answer));

describe("the chat example's server", () => {
  it("runs an approved tool once, however often the decision is sent", async () => {
    const refunds = [];
    const post = await open(createShop({ onRefund: (orderId) => refunds.push(orderId) }));
    const paused = await post("messages", { text: "I bought 2 mugs, please refund order 7" });
    const { callId } = (await read(paused)).at(-1).interruptions[0];
    const decision = { runId: paused.headers.get("run-id"), callId, approve: true };
    expect((await post("decisions", { ...decision, runId: "other" })).status).to.equal(409);

    const answers = await Promise.all([post("decisions", decision), post("decisions", decision)]);
    expect(answers.map(({ status }) => status)).to.have.members([200, 409]);
    expect(textOf(await read(answers.find(({ ok }) => ok)))).to.equal("Order 7 is refunded.");
    expect((await post("decisions", decision)).status).to.equal(409);
    expect(refunds).to.deep.equal(["7"]);
  });

  it("takes one turn at a time, each with the history of those before", async () => {
    const held = gate();
    const agent = makeAgent([[held.model, "first answer"], ["second answer"]]);
    const post = await open(agent);
    const first = await post("messages", { text: "one" });
    expect((await post("messages", { text: "too soon" })).status).to.equal(409);
    held.open();
    await read(first);
    await read(post("messages", { text: "two" }));
    const said = agent.model.requests[1].input.map(({ content }) => content[0].text ?? content);
    expect(said).to.deep.equal(["one", "first answer", "two"]);
  });

  it("keeps a turn that a guardrail blocked out of the history", async () => {
    const execute = async ({ agentOutput }) => ({ tripwireTriggered: agentOutput === "blocked" });
    const agent = makeAgent([["blocked"], ["fine"]], { outputGuardrails: [{ name: "no", execute }] });
    const post = await open(agent);
    expect(await (await post("messages", { text: "one" })).text()).to.include("guardrail_tripped");
    await read(post("messages", { text: "two" }));
    expect(agent.model.requests[1].input).to.have.length(1);
  });

  it("refuses a message from a page that knows more or fewer turns, and a run of another chat", async () => {
    const post = await open(makeAgent([["one"]]));
    const answer = await post("messages", { text: "one" });
    await read(answer);
    for (const seen of [0, 2]) expect((await post("messages", { text: "again", seen })).status).to.equal(409);
    const url = post.runUrl(answer);
    const statuses = [url, `${url}?after=x`, url.replace("/one/", "/two/")].map(
      async (each) => (await fetch(each)).status,
    );
    expect(await Promise.all(statuses)).to.deep.equal([200, 400, 404]);
  });

  const abandoned = {
    "an ignored approval": ["refund_order", read],
    "a Stop during a tool": [
      "look_up_order",
      (answer, post) =>
        drain(readRunOutput(answer), ({ data }) => data && fetch(post.runUrl(answer), { method: "DELETE" })),
    ],
  };
  for (const [name, [tool, abandon]] of Object.entries(abandoned)) {
    it(`sends the provider no unanswered call after ${name}`, async () => {
      const asks = {
        type: "function_call",
        id: "fc1",
        call_id: "c1",
        name: tool,
        arguments: '{"orderId":"7"}',
      };
      const provider = await startProvider([
        response({ type: "reasoning", id: "rs1", summary: [] }, asks),
        response("Hello."),
      ]);
      const post = await open(createShop().handoffs[0].clone({ model: provider.responses }));
      await abandon(await post("messages", { text: "one" }), post);
      expect(textOf(await read(post("messages", { text: "two" })))).to.equal("Hello.");
      const { input } = provider.requests[1].body;
      const idsOf = (type) => ofType(input, type).map(({ call_id }) => call_id);
      expect(idsOf("function_call")).to.deep.equal(idsOf("function_call_output"));
      expect(input.filter(({ role }) => role === "user")).to.have.length(2);
    });
  }

  it("answers a bad body with a 400 that names the cause", async () => {
    const post = await open(createShop());
    const bad = [
      [["messages", {}], "text"],
      [["messages", { text: " " }], "text"],
      [["messages", []], "body"],
      [["messages", "{oops"], "JSON"],
      [["messages", "text=hi", "text/plain"], "Content-Type"],
      [["decisions", { runId: "t", callId: "c", approve: "yes" }], "approve"],
    ];
    for (const [request, cause] of bad) {
      const answer = await post(...request);
      expect(answer.status).to.equal(400);
      expect((await answer.json()).error).to.include(cause);
    }
  });

  it("refuses a request for another host name", async () => {
    const url = await listen(createServer(createChatApp(createShop())));
    const [answer] = await once(
      get(url, { headers: { host: "elsewhere.invalid" }, agent: false }),
      "response",
    );
    expect(answer.resume().statusCode).to.equal(403);
  });

  it("starts on loopback, and uses the user's provider under --live", async () => {
    const provider = await startProvider([response("Live answer.")]);
    const env = { ...process.env, PORT: "0", OPENAI_API_KEY: "my-key", OPENAI_BASE_URL: provider.baseURL };
    const server = spawn(process.execPath, ["examples/chat/server.js", "--live"], { cwd: root, env });
    defer(() => server.kill());
    const [url] = String(await once(server.stdout, "data")).match(/http:\/\/127\.0\.0\.1:\d+/);
    expect(textOf(await read(poster(url)("messages", { text: "hi" })))).to.equal("Live answer.");
  });
});
