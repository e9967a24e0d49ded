import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { createChatApp } from "../../examples/chat/app.js";
import { createShop } from "../../examples/shop.js";
import { decide, text } from "../support/chats.js";
import { collect, textOf } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { defer, listen, root } from "../support/resources.js";

const post = (url, body, type = "application/json") =>
  fetch(`${url}/chats/one`, {
    method: "POST",
    headers: { "content-type": type },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
const open = (agent) => listen(createServer(createChatApp(agent)));
const read = async (answer) => collect(readRunOutput(await answer));

describe("the chat example's server", () => {
  it("runs an approved refund once, however often the decision is sent, and has it in the turn", async () => {
    const refunds = [];
    const url = await open(createShop({ onRefund: (orderId) => refunds.push(orderId) }));
    const decision = decide(await read(post(url, text("I bought 2 mugs, please refund order 7"))), true);
    for (const records of await Promise.all([read(post(url, decision)), read(post(url, decision))]))
      expect(textOf(records)).to.equal("Order 7 is refunded.");
    expect(textOf(await read(fetch(`${url}/chats/one/stream`)))).to.equal(
      "A refund needs your approval.Order 7 is refunded.",
    );
    expect(refunds).to.deep.equal(["7"]);
  });

  it("answers a bad request with words for the user, and the cause beside them", async () => {
    const url = await open(createShop());
    const bad = [
      [post(url, text(" ")), 400, "blank"],
      [post(url, "{oops"), 400, "JSON"],
      [post(url, "text=hi", "text/plain"), 400, "JSON"],
      [post(url, text("x".repeat(200_000), "m")), 413, "too large"],
      [fetch(`${url}/chats/one/stream?after=x`), 400, "after"],
    ];
    for (const [answer, status, cause] of bad) {
      const { error, detail } = await (await answer).json();
      expect([
        (await answer).status,
        /^That message .*\.$/.test(error),
        detail.includes(cause),
      ]).to.deep.equal([status, true, true]);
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
    expect(textOf(await read(post(url, text("hi"))))).to.equal("Live answer.");
  });
});
