import { createServer } from "node:http";
import { expect } from "chai";
import { toUiMessages } from "run-output-stream/ai-sdk";
import { openChat } from "run-output-stream/client";
import { createChatApp } from "../../examples/chat/app.js";
import { faults, heldUntil, startProxy } from "../support/faulty-proxy.js";
import { until } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { defer, listen } from "../support/resources.js";
import { deferred, gate, makeAgent, nextTurn, slowGuardrail } from "../support/script.js";

const LOAD = /GET \/chats\/one(\?|$)/;

/** Starts a chat's routes. `openPage` resolves after its first load, and all pages have one storage, as across a reload. */
async function start(agent = makeAgent([["Hi."]])) {
  const server = await listen(createServer(createChatApp(agent, { onError() {} })));
  const proxy = await startProxy(server);
  const url = `${proxy.url}/chats/one`;
  const items = new Map();
  const storage = {
    getItem: (key) => items.get(key) ?? null,
    setItem: (key, value) => items.set(key, value),
  };

  async function openPage(options) {
    const page = { loads: [], signals: [], unsent: [], errors: [] };
    const chat = openChat(url, {
      storage,
      onLoad(saved, signal) {
        page.loads.push(saved);
        page.signals.push(signal);
      },
      onUnsent: ({ text }) => page.unsent.push(text),
      onError: (error) => page.errors.push(error),
      ...options,
    });
    defer(chat.close);
    function say(id) {
      chat.keep({ id, text: `text of ${id}` });
      const body = JSON.stringify({ message: { id, content: "hi" } });
      return chat.fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    }
    const status = () => page.loads.at(-1).at(-1)?.view.status;
    await until(() => page.loads.length + page.errors.length > 0);
    return Object.assign(page, { chat, say, status });
  }
  return { server, proxy, url, items, openPage };
}

describe("openChat", () => {
  it("never gives a page an old reply after a newer one", async () => {
    const { proxy, openPage } = await start();
    const page = await openPage();
    const read = deferred();
    const released = deferred();
    async function late(res, forward) {
      const reply = await forward();
      read.resolve();
      await released.promise;
      await faults.pass(res, () => reply);
    }
    proxy.fail(LOAD, late, 1);
    const old = page.chat.load();
    await read.promise;
    await (await page.say("m1")).text();
    await page.chat.load();
    released.resolve();
    await old;
    expect(page.loads.map(({ length }) => length)).to.deep.equal([0, 1]);
    expect([page.signals.map(({ aborted }) => aborted), page.errors]).to.deep.equal([[true, false], []]);
  });

  it("spaces out loads that follow one another, until the user's next request", async () => {
    const { openPage, url } = await start();
    const page = await openPage();
    await page.chat.load();
    await page.chat.load();
    const original = globalThis.fetch;
    defer(() => Object.assign(globalThis, { fetch: original }));
    let requests = 0;
    globalThis.fetch = (...args) => {
      requests++;
      return original(...args);
    };
    async function isSentAtOnce() {
      const before = requests;
      const loaded = page.chat.load();
      const isSent = requests > before;
      await loaded;
      return isSent;
    }
    expect(await isSentAtOnce()).to.equal(false);
    await page.chat.fetch(new Request(url, { method: "POST" })).catch(() => {});
    expect(await isSentAtOnce()).to.equal(true);
  });

  it("gives back a message that a reload has kept from the server, once", async () => {
    const { openPage } = await start();
    (await openPage()).chat.keep({ id: "m1", text: "Hello" });
    expect((await openPage()).unsent).to.deep.equal(["Hello"]);
    expect((await openPage()).unsent).to.deep.equal([]);
  });

  it("does not give back a message that is on its way, and forgets it once it is answered", async () => {
    const { proxy, items, openPage } = await start();
    const page = await openPage();
    const arrives = deferred();
    proxy.fail(/POST/, heldUntil(arrives.promise));
    const reply = page.say("m1");
    await page.chat.load();
    arrives.resolve();
    await (await reply).text();
    await page.chat.load();
    expect([page.unsent, [...items.values()]]).to.deep.equal([[], ["[]"]]);
  });

  for (const [name, convert] of [
    ["turns", (turns) => turns],
    ["useChat's messages", toUiMessages],
  ]) {
    it(`gives back a message that a guardrail blocks after the page has seen it in ${name}`, async () => {
      const guardrail = slowGuardrail();
      const { server, proxy, openPage } = await start(
        makeAgent([["no"]], { inputGuardrails: guardrail.list }),
      );
      proxy.fail(LOAD, async (res) => {
        const turns = await (await fetch(`${server}/chats/one`)).json();
        res.end(JSON.stringify(convert(turns)));
      });
      const page = await openPage();
      const reply = await page.say("m1");
      await page.chat.load();
      expect(page.unsent).to.deep.equal([]);
      guardrail.decide(true);
      await reply.text();
      await page.chat.load();
      expect(page.unsent).to.deep.equal(["text of m1"]);
    });
  }

  for (const [name, convert] of [
    ["turns", (turns) => turns],
    ["useChat's messages", toUiMessages],
  ]) {
    describe(`with ${name}`, () => {
      /** `replies` has the ids of the messages in each reply to a load. */
      async function startCounted(agent = makeAgent(Array(9).fill(["Hi."]))) {
        const { server, proxy, openPage } = await start(agent);
        const turnsAt = async (path) => (await fetch(server + path)).json();
        const replies = [];
        proxy.fail(LOAD, async (res) => {
          const turns = await turnsAt(res.req.url);
          replies.push(turns.map(({ message }) => message.id).join(" "));
          res.end(JSON.stringify(convert(turns)));
        });
        async function sayElsewhere(id, { content = id, ...others } = {}) {
          const body = JSON.stringify({ message: { id, content }, ...others });
          const headers = { "Content-Type": "application/json" };
          await (await fetch(`${server}/chats/one`, { method: "POST", headers, body })).text();
        }
        await sayElsewhere("a");
        await sayElsewhere("b");
        const page = await openPage();
        /** Loads the chat, checks that the page then has all of it, and resolves with the replies that this took. */
        async function load() {
          replies.length = 0;
          await page.chat.load();
          const whole = JSON.stringify(convert(await turnsAt("/chats/one")));
          expect(page.loads.at(-1)).to.deep.equal(JSON.parse(whole));
          return replies;
        }
        return { page, load, sayElsewhere };
      }

      it("loads only its last turn, and that of a message which it has sent since", async () => {
        const { page, load } = await startCounted();
        await (await page.say("c")).text();
        expect(await load()).to.deep.equal(["b c"]);
        expect(await load()).to.deep.equal(["c"]);
      });

      it("loads the whole chat after another tab has added to it", async () => {
        const { load, sayElsewhere } = await startCounted();
        await sayElsewhere("c");
        await sayElsewhere("d");
        expect(await load()).to.deep.equal(["d", "a b c d"]);
      });

      it("does not take a message for the one that it knows after another tab has moved it", async () => {
        const { load, sayElsewhere } = await startCounted();
        await sayElsewhere("b", { content: "other", replace: true, after: ["unknown"] });
        expect(await load()).to.deep.equal(["b", "b"]);
      });

      it("loads the whole chat when the model has lost an earlier turn, and then no more", async () => {
        function answer(res) {
          if (JSON.stringify(requests.at(-1).body).includes("unreadable")) return res.writeHead(400);
          res.writeHead(200, { "Content-Type": "text/event-stream" });
          for (const event of response("Fine.")) res.write(`data: ${JSON.stringify(event)}\n\n`);
        }
        const { responses, requests } = await startProvider(Array(20).fill(answer));
        const { page, load, sayElsewhere } = await startCounted(makeAgent([], { model: responses }));
        await sayElsewhere("unreadable");
        await load();
        await (await page.say("c")).text();
        expect(await load()).to.deep.equal(["unreadable c", "a b unreadable c"]);
        expect(await load()).to.deep.equal(["c"]);
      });
    });
  }

  it("sends a message although the storage is full", async () => {
    const { openPage } = await start();
    function setItem() {
      throw new DOMException("The storage is full.", "QuotaExceededError");
    }
    const page = await openPage({ storage: { getItem: () => null, setItem } });
    expect(await (await page.say("m1")).text()).to.include("Hi.");
  });

  it("loads the chat after a Stop, also when the page was reloaded before it arrived", async () => {
    const { proxy, openPage } = await start(makeAgent([[gate().model]]));
    const first = await openPage({ timeoutMs: 60_000 });
    await first.say("m/1");
    proxy.fail(/DELETE/, "hang", 1);
    const stopped = first.chat.stop("m/1");
    await until(() => proxy.count(/DELETE .*turnId=m%2F1/));
    first.chat.close();

    const arrives = deferred();
    proxy.fail(/DELETE/, heldUntil(arrives.promise), 1);
    const second = await openPage();
    expect(second.status()).to.equal("running");
    arrives.resolve();
    await until(() => second.status() === "stopped");
    proxy.cut();
    await stopped;
  });

  it("reports a load and a Stop that are refused", async () => {
    const { proxy, openPage } = await start();
    proxy.fail(/./, (res) => res.writeHead(401).end());
    const page = await openPage();
    await page.chat.stop("m1");
    expect(page.errors.map(({ status }) => status)).to.deep.equal([401, 401]);
  });

  it("loads the chat when its tab is shown again, until it is closed", async () => {
    const document = Object.assign(new EventTarget(), { hidden: false });
    const { openPage } = await start();
    globalThis.document = document;
    defer(() => delete globalThis.document);
    const page = await openPage();
    function setHidden(hidden) {
      document.hidden = hidden;
      document.dispatchEvent(new Event("visibilitychange"));
    }
    setHidden(true);
    expect(page.signals[0].aborted).to.equal(false);
    setHidden(false);
    await until(() => page.loads.length === 2);

    page.chat.close();
    expect(page.signals[1].aborted).to.equal(true);
    setHidden(false);
    await page.chat.load();
    await nextTurn();
    expect(page.loads).to.have.length(2);
  });
});
