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
import { defer, listen, root, tempPath } from "../support/resources.js";

const post = (url, body, type = "application/json") =>
  fetch(`${url}/chats/one`, {
    method: "POST",
    headers: { "content-type": type },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
const open = (agent) => listen(createServer(createChatApp(agent)));
const read = async (answer) => collect(readRunOutput(await answer));

async function startExample(args, more) {
  const env = { ...process.env, PORT: "0", CHATS_DB: ":memory:", ...more };
  const server = spawn(process.execPath, ["examples/chat/server.js", ...args], { cwd: root, env });
  defer(() => server.kill());
  const printed = String(await once(server.stdout, "data"));
  return { server, printed, url: printed.match(/http:\/\/127\.0\.0\.1:\d+/)[0] };
}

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

  it("answers a bad request with a sentence and a code", async () => {
    const url = await open(createShop());
    const bad = [
      [post(url, text(" ")), "invalid_request", "blank"],
      [post(url, "{oops"), "invalid_request", "JSON"],
      [post(url, "text=hi", "text/plain"), "invalid_request", "JSON"],
      [post(url, text("x".repeat(200_000), "m")), "too_large", "too large"],
      [fetch(`${url}/chats/one/stream?after=x`), "invalid_request", "after"],
    ];
    const errors = await Promise.all(bad.map(([answer]) => read(answer).catch((error) => error)));
    for (const [index, [, code, cause]] of bad.entries())
      expect(errors[index]).to.include({ code }).and.have.property("message").that.includes(cause);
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
    const { url } = await startExample(["--live"], {
      OPENAI_API_KEY: "my-key",
      OPENAI_BASE_URL: provider.baseURL,
    });
    expect(textOf(await read(post(url, text("hi"))))).to.equal("Live answer.");
  });

  // `backup` came in the same release as what `sqliteStorage` needs.
  const hasSqlite = Boolean(process.getBuiltinModule("node:sqlite")?.backup);
  it(`${hasSqlite ? "keeps" : "says that it does not keep"} a chat across a restart`, async () => {
    const env = { CHATS_DB: tempPath("chats.db") };
    const first = await startExample([], env);
    expect(first.printed).to.include(`kept in ${hasSqlite ? env.CHATS_DB : "memory"}`);
    const decision = decide(await read(post(first.url, text("Refund order 7"))), true);
    await Promise.all([once(first.server, "exit"), first.server.kill("SIGKILL")]);
    const { url } = await startExample([], env);
    const answer = await read(post(url, decision)).then(textOf, ({ code }) => code);
    expect(answer).to.equal(hasSqlite ? "Order 7 is refunded." : "not_awaited");
  });
});
