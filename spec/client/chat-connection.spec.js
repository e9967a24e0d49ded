import { createServer } from "node:http";
import { expect } from "chai";
import express from "express";
import { sendNdjson, sendRefusal } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { createChatConnection, describeWait, RunOutputError, readRunOutput } from "run-output-stream/client";
import { heldUntil, startProxy } from "../support/faulty-proxy.js";
import { collect, textOf, until } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { call, deferred, gate, heldInTool, makeAgent, makeTool } from "../support/script.js";

async function open(agent, options) {
  const chats = createChats({ agent, storage: new Map(), onError() {} });
  const app = express()
    .get("/", async (_req, res) => res.json(await chats.turns("one")))
    .post("/", express.json(), async (req, res) => sendNdjson(await chats.send("one", req.body), res))
    .delete("/:turnId", async (req, res) => res.json(await chats.cancel("one", req.params)))
    .use(sendRefusal);
  const proxy = await startProxy(await listen(createServer(app)));
  const states = [];
  const onChange = (state) =>
    states.push(
      Object.keys(state)
        .filter((name) => state[name])
        .join(),
    );
  const connection = createChatConnection({ onChange, stalledAfterMs: 60_000, ...options });
  const post = (body, init) =>
    connection.fetch(proxy.url, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      ...init,
    });
  return {
    ...{ chats, proxy, states, connection, post },
    say: (id, init) => post({ message: { id, content: "hi" } }, init),
    stop: (turnId) => connection.stop(`${proxy.url}/${turnId}`),
    statuses: async () => (await chats.turns("one")).map(({ view }) => view.status),
  };
}

const read = async (response) => textOf(await collect(readRunOutput(await response)));
const errorOf = (promise) =>
  promise.then(
    () => expect.fail("It did not reject."),
    (error) => error,
  );
const status = (code, headers) => (res) => res.writeHead(code, headers).end();
const halfOf = (type, text) => (res) => res.writeHead(200, { "Content-Type": type }).write(text);

describe("a chat connection's fetch", () => {
  for (const fault of [502, "hang", "lost reply", "hung reply", (res) => res.destroy()]) {
    it(`runs a message once after: ${fault.call ? "a reset" : fault}`, async () => {
      const charge = makeTool("charge");
      const agent = makeAgent([[call("charge", "c1")], ["Paid."]], { tools: [charge] });
      const { proxy, say, states } = await open(agent, { timeoutMs: 200 });
      proxy.fail(/POST/, fault, 1);
      proxy.fail(/POST/, 502, 1);
      expect(await read(say("m1"))).to.equal("Paid.");
      expect([charge.runs, states]).to.deep.equal([1, ["isRetrying", ""]]);
    });
  }

  it("gives each try after a hang more time, so that a slow request gets through", async () => {
    const { proxy, say } = await open(makeAgent([["Hi."]]), { timeoutMs: 100 });
    proxy.fail(/POST/, (res, forward) =>
      heldUntil(new Promise((done) => setTimeout(done, 150)))(res, forward),
    );
    expect(await read(say("m1"))).to.equal("Hi.");
  });

  it("rejects with a refusal's code and sentence, and does not send it again", async () => {
    const { proxy, say, states } = await open(makeAgent([[gate().model]]));
    await say("m1");
    expect(await errorOf(say("m2")))
      .to.be.instanceOf(RunOutputError)
      .and.include({
        code: "turn_running",
        status: 409,
        message: "The last message is still being answered.",
      });
    proxy.fail(/POST/, status(429, { "Refusal-Code": "quota" }));
    expect(await errorOf(say("m3"))).to.include({ code: "quota", status: 429 });
    expect([proxy.count(/POST/), states]).to.deep.equal([3, []]);
  });

  it("sends a POST twice more after a status that may pass, and then rejects", async () => {
    const { proxy, say } = await open(makeAgent([]));
    for (const code of [408, 429, 500]) proxy.fail(/POST/, status(code), 1);
    expect(await errorOf(say("m1"))).to.include({ code: "http_status", status: 500 });
    expect(proxy.count(/POST/)).to.equal(3);
  });

  it("sends a GET until those statuses have passed, but not after a 404", async () => {
    const { proxy, connection } = await open(makeAgent([]));
    for (const code of [408, 429, 500]) proxy.fail(/GET/, status(code, { "Refusal-Code": "any" }), 1);
    expect(await (await connection.fetch(proxy.url)).json()).to.deep.equal([]);
    proxy.fail(/GET/, status(404), 1);
    expect(await errorOf(connection.fetch(proxy.url))).to.include({ status: 404 });
  });

  it("waits as long as Retry-After asks", async () => {
    const { proxy, connection } = await open(makeAgent([]));
    proxy.fail(/GET/, status(429, { "Retry-After": "20" }), 1);
    const signal = AbortSignal.timeout(300);
    expect((await errorOf(connection.fetch(proxy.url, { signal }))).name).to.equal("TimeoutError");
  });

  for (const heartbeat of ['{"type":"heartbeat"}\n', ": heartbeat\n\n"]) {
    it(`is stalled while an answer has only ${JSON.stringify(heartbeat)}`, async () => {
      const { proxy, say, states } = await open(makeAgent([]), { stalledAfterMs: 20 });
      const opened = deferred();
      proxy.fail(/POST/, (res) => {
        res.write(heartbeat);
        opened.resolve(res);
      });
      const reader = (await say("m1")).body.getReader();
      const res = await opened.promise;
      await reader.read();
      await until(() => states.length > 0);
      res.write(heartbeat);
      await reader.read();
      expect(states).to.deep.equal(["isStalled"]);
      res.write("news");
      await reader.read();
      expect(states).to.deep.equal(["isStalled", ""]);

      const broken = errorOf(reader.read());
      await until(() => states.length > 2);
      res.destroy();
      await broken;
      expect(states).to.deep.equal(["isStalled", "", "isStalled", ""]);
    });
  }

  it("has a sentence for each thing that it waits for", () => {
    const states = [
      {},
      { isStalled: true },
      { isStalled: true, isRetrying: true },
      { isStalled: true, isStopping: true },
      { isRetrying: true, isStopping: true },
    ];
    expect(states.map(describeWait)).to.deep.equal([
      "",
      "Waiting for the answer to go on…",
      "The server is not answering. Still trying…",
      "Stopping…",
      "The server has not confirmed the Stop. Still trying…",
    ]);
  });

  it("asks again for JSON that stops halfway, and takes a Request and an empty reply", async () => {
    const { proxy, connection } = await open(makeAgent([]), { timeoutMs: 200 });
    proxy.fail(/GET/, halfOf("application/json", "["), 1);
    expect(await (await connection.fetch(new Request(proxy.url))).json()).to.deep.equal([]);
    proxy.fail(/GET/, status(204));
    expect((await connection.fetch(proxy.url)).status).to.equal(204);
  });

  it("cuts a stream that has gone silent", async () => {
    const { proxy, say } = await open(makeAgent([]), { silenceMs: 50 });
    proxy.fail(/POST/, halfOf("application/x-ndjson", "\n"));
    expect(await errorOf(read(say("m1")))).to.include({ code: "truncated" });
  });

  it("closes the connection when the body is cancelled", async () => {
    const [{ proxy, say }, closed] = [await open(makeAgent([])), deferred()];
    proxy.fail(/POST/, (res) => halfOf("application/x-ndjson", "\n")(res.on("close", closed.resolve)));
    await Promise.all([(await say("m1")).body.cancel(), closed.promise]);
  });

  it("ends with the reason of the caller's abort", async () => {
    const { proxy, say, states } = await open(makeAgent([]));
    const [controller, reason] = [new AbortController(), new Error("unmounted")];
    proxy.fail(/POST/, 502, 1);
    proxy.fail(/POST/, () => controller.abort(reason));
    expect(await errorOf(say("m1", { signal: controller.signal }))).to.equal(reason);
    expect(states).to.deep.equal(["isRetrying", ""]);
  });

  it("rejects a bad URL or option at once", async () => {
    expect(await errorOf(createChatConnection().fetch("http://"))).to.be.instanceOf(TypeError);
    expect(await errorOf(createChatConnection().stop("http://"))).to.be.instanceOf(TypeError);
    expect(() => createChatConnection({ timeoutMs: 0 })).to.throw(RangeError, "timeoutMs");
    expect(() => createChatConnection({ silenceMs: Infinity })).to.throw(RangeError, "silenceMs");
  });
});

describe("a chat connection's Stop", () => {
  const faults = {
    502: 502,
    500: status(500),
    429: status(429),
    "a hang": "hang",
    "a lost reply": "lost reply",
  };
  for (const [name, fault] of Object.entries(faults)) {
    it(`holds through ${name}`, async () => {
      const { held, paid, agent } = heldInTool();
      const { proxy, say, stop, states, statuses } = await open(agent, { timeoutMs: 300 });
      const { headers } = await say("m1");
      await held.reached;
      states.length = 0;
      proxy.fail(/DELETE/, fault, name === "a hang" ? 1 : 2);
      await stop(headers.get("Run-Id"));
      expect([await statuses(), paid.runs]).to.deep.equal([["stopped"], 0]);
      expect(states).to.deep.equal(["isStopping", "isRetrying,isStopping", "isStopping", ""]);
    });
  }

  it("rejects when the server refuses it, and lets the next message go", async () => {
    const { proxy, say, stop } = await open(makeAgent([["Hi."]]));
    proxy.fail(/DELETE/, status(401));
    const [refused, answer] = [errorOf(stop("m0")), read(say("m1"))];
    expect([(await refused).status, await answer]).to.deep.equal([401, "Hi."]);
  });

  it("stops a message that it has overtaken", async () => {
    const { proxy, say, stop, statuses } = await open(makeAgent([[gate().model]]), { timeoutMs: 20_000 });
    const overtaken = deferred();
    proxy.fail(/POST/, heldUntil(overtaken.promise));
    proxy.fail(
      /DELETE/,
      async (res, forward) => (await forward()).pipe(res).on("finish", overtaken.resolve),
      1,
    );
    say("m1");
    await until(() => proxy.count(/POST/));
    await stop("m1");
    expect(await statuses()).to.deep.equal(["stopped"]);
  });

  it("stops a run whose reply hangs, without waiting for that reply", async () => {
    const { held, agent } = heldInTool();
    const { proxy, say, stop } = await open(agent, { timeoutMs: 60_000 });
    proxy.fail(/POST/, "hung reply");
    const sent = errorOf(say("m1"));
    await held.reached;
    const stopped = stop("m1");
    await held.aborted;
    proxy.cut();
    await Promise.all([sent, stopped]);
  });

  it("does not send again a request that has not arrived", async () => {
    const { proxy, say, stop, statuses } = await open(makeAgent([["Hi."]]));
    const comeBack = proxy.goAway();
    const sent = errorOf(say("m1"));
    await until(() => proxy.count(/POST/) >= 2);
    const stopped = stop("m1");
    comeBack();
    await stopped;
    expect([(await sent).name, await statuses()]).to.deep.equal(["AbortError", []]);
  });

  it("does not report the refusal of a request that it has overtaken", async () => {
    const overtaken = deferred();
    const { proxy, post, stop } = await open(makeAgent([]), { onStop: overtaken.resolve });
    proxy.fail(/POST/, heldUntil(overtaken.promise));
    const sent = errorOf(post({ decisions: [{ approvalId: "a", approved: true }] }));
    await until(() => proxy.count(/POST/));
    await stop("m1");
    expect((await sent).name).to.equal("AbortError");
  });

  it("makes the next message wait, and never stops that one", async () => {
    const second = gate();
    const agent = makeAgent([[gate().model], [second.model, "Two."]]);
    const { proxy, say, stop, statuses } = await open(agent);
    await say("m1");
    await until(() => agent.model.requests.length);
    let deliverLate;
    proxy.fail(
      /DELETE/,
      (res, forward) => {
        deliverLate = forward;
        status(504)(res);
      },
      1,
    );
    expect(stop("m1")).to.equal(stop("m1"));
    const answer = read(say("m2"));
    await second.reached;
    await deliverLate();
    second.open();
    expect([await answer, await statuses()]).to.deep.equal(["Two.", ["stopped", "completed"]]);
  });

  it("is taken up by the next page that has the same storage, and then forgotten", async () => {
    const storageOf = (items) => ({
      getItem: (key) => items.get(key) ?? null,
      setItem: items.set.bind(items),
    });
    const [{ held, agent }, first] = [heldInTool(), new Map()];
    const { proxy, say, stop } = await open(agent, { storage: storageOf(first), timeoutMs: 60_000 });
    await say("m1");
    await held.reached;
    proxy.fail(/DELETE/, "hang", 1);
    const stopped = stop("m1");
    await until(() => proxy.count(/DELETE/));
    const second = new Map(first);
    createChatConnection({ storage: storageOf(second) });
    await held.aborted;
    await until(() => [...second.values()].join() === "[]");
    proxy.cut();
    await stopped;
  });
});
