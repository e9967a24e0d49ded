// Runs the samples of connect-use-chat.md, connect-ag-ui.md and run-a-tool-in-the-page.md.
import { createServer } from "node:http";
import { expect } from "chai";
import { createChats } from "run-output-stream/chat";
import { reduceRun } from "run-output-stream/client";
import { openPages } from "../support/chat-pages.js";
import { said, text } from "../support/chats.js";
import { aiVersions, openAgUi, openUseChat, summarizeAgUi, summarizeUseChat } from "../support/front-ends.js";
import { runSample } from "../support/manual.js";
import { collect, rejection, until } from "../support/observe.js";
import { captureConsole, listen } from "../support/resources.js";
import { call, gate, makeAgent, makeTool, ScriptModel } from "../support/script.js";

const ai = aiVersions["ai 6"];
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const userOf = (req) => req.get("user") ?? "me";
const serve = async (sample, agent) => listen(createServer((await runSample(sample, agent, { userOf })).app));

describe("the manual's page on useChat", () => {
  it("has four routes that answer, reload, stop and refuse, and keep each user's chat from the others", async () => {
    const held = gate();
    const api = `${await serve("const useChatId", makeAgent([["a", held.model]]))}/api/chat`;
    const { loadChatOptions } = await runSample("function loadChatOptions");
    const page = openUseChat(ai, api, await loadChatOptions("c", api));
    const sending = page.sendMessage({ text: "hi" });
    await held.reached;
    const options = await loadChatOptions("c", api);
    const second = openUseChat(ai, api, options);
    await second.sendMessage({ text: "again" });
    expect([options.resume, second.error.message]).to.deep.equal([
      true,
      "The last message is still being answered.",
    ]);
    const late = await fetch(`${api}/c/stream?turnId=earlier`, { method: "DELETE" });
    expect(await late.json()).to.equal(false);
    const seenBy = async (user) => {
      const get = (path, method) => fetch(`${api}/c${path}`, { method, headers: { user } });
      const isStopped = await (await get("/stream", "DELETE")).json();
      return [isStopped, (await (await get("")).json()).length, (await get("/stream")).status];
    };
    expect([await seenBy("other"), await seenBy("me")]).to.deep.equal([
      [false, 0, 204],
      [true, 2, 200],
    ]);
    await sending;
    expect(summarizeUseChat(page)).to.include({ text: "a", status: "stopped" });
  });

  it("has a route without a chat", async () => {
    const url = await serve("uiMessages(request), emitToolCalls", makeAgent([["a", "b"]]));
    const page = openUseChat(ai, `${url}/api/chat`);
    await page.sendMessage({ text: "hi" });
    expect(summarizeUseChat(page).text).to.equal("ab");
  });
});

describe("the manual's page on AG-UI", () => {
  async function openShop(scripts, config) {
    const pay = makeTool("pay", () => "paid", { needsApproval: true });
    const agent = makeAgent(scripts, { tools: [pay], ...config });
    const url = `${await serve("const agUiChatId", agent)}/agent`;
    const { openThread } = await runSample("function openThread");
    function open() {
      const show = (messages) =>
        Object.assign(tab, { shown: messages.flatMap(({ content }) => content ?? []) });
      const tab = openThread(url, "t", show, (error) => Object.assign(tab, { error }));
      return tab;
    }
    async function reload() {
      const tab = open();
      await tab.opened;
      return tab;
    }
    return { pay, open, reload, request: () => agent.model.requests.at(-1) };
  }

  it("has routes and a client that ask, approve after a reload, and pass on the context", async () => {
    const instructions = ({ context }) => `At ${context.page[0]?.value}.`;
    const { reload, request } = await openShop([["a"], [call("pay", "c1")], ["b"], ["c"]], { instructions });
    await (await reload()).ask("one");
    await (await reload()).ask("two");
    const tab = await reload();
    await tab.decide(true);
    tab.client.addMessage({ id: "m", role: "user", content: "three" });
    await tab.client.runAgent({ context: [{ description: "page", value: "home" }] });
    expect([tab.shown.join(), request().systemInstructions, said(request().input).join()]).to.deep.equal([
      "one,a,two,paid,b,three,c",
      "At home.",
      "user one,assistant a,user two,call pay,result paid,assistant b,user three",
    ]);
  });

  it("takes a message at an open approval, and one right after a Stop", async () => {
    const held = gate();
    const { pay, reload } = await openShop([[call("pay", "c1")], [held.model], ["b"]]);
    const tab = await reload();
    await tab.ask("one");
    tab.ask("two");
    await held.reached;
    await tab.stop();
    await tab.ask("three");
    expect([tab.shown, tab.error, pay.runs]).to.deep.equal([["one", "two", "three", "b"], undefined, 0]);
  });

  it("ends an open approval at Stop, and goes on", async () => {
    const { pay, reload } = await openShop([["a", call("pay", "c1")], ["b"]]);
    const tab = await reload();
    await tab.ask("one");
    await tab.stop();
    for (const each of [tab, await reload()])
      expect([each.shown, each.client.pendingInterrupts]).to.deep.equal([
        ["one", "a", "The tool was not run."],
        [],
      ]);
    await tab.ask("two");
    expect([tab.shown.at(-1), tab.error, pay.runs]).to.deep.equal(["b", undefined, 0]);
  });

  it("refuses a tab that is out of date, and lets one that is not regenerate an earlier turn", async () => {
    const { reload } = await openShop([["a"], ["b"], ["c"]]);
    const first = await reload();
    await first.ask("one");
    const second = await reload();
    await first.ask("two");
    captureConsole();
    expect((await rejection(second.ask("three"))).message).to.include("409");
    expect((await reload()).shown).to.deep.equal(["one", "a", "two", "b"]);
    first.client.setMessages(first.client.messages.slice(0, 1));
    await first.run();
    expect((await reload()).shown).to.deep.equal(["one", "c"]);
  });

  it("opens a chat in the middle of an answer", async () => {
    const held = gate();
    const { open, reload } = await openShop([["a"], ["b", held.model, "c"]]);
    const first = await reload();
    await first.ask("one");
    const asking = first.ask("two");
    await held.reached;
    const second = open();
    await until(() => second.shown?.at(-1) === "b");
    held.open();
    await Promise.all([asking, second.opened]);
    expect(second.shown).to.deep.equal(["one", "a", "two", "bc"]);
  });

  it("has a route without a chat", async () => {
    const page = openAgUi(`${await serve("{ message, threadId, runId }", makeAgent([["a", "b"]]))}/agent`);
    await page.say("hi");
    expect(summarizeAgUi(page).text).to.equal("ab");
  });
});

describe("the manual's tool in the page", () => {
  async function open() {
    const { planner } = await runSample("export const planner");
    planner.model = new ScriptModel([[call("time_zone", "c1")], ["Done."]]);
    return { agent: planner, told: () => said(planner.model.requests[1].input).at(-1) };
  }

  it("runs in useChat", async () => {
    const [{ agent, told }, { answerCall }] = [await open(), await runSample("function answerCall(")];
    const page = await (await openPages([], {}, { agent })).useChat(ai, answerCall);
    await page.sendMessage({ text: "hi" });
    await page.settled("completed");
    expect(told()).to.equal(`result {"timeZone":"${ZONE}"}`);
  });

  it("runs in an AG-UI client", async () => {
    const [{ agent, told }, { runWithTimeZone }] = [
      await open(),
      await runSample("function runWithTimeZone"),
    ];
    const page = (await openPages([], {}, { agent })).agUi();
    page.addMessage({ id: "m", role: "user", content: "hi" });
    await runWithTimeZone(page);
    expect([told(), page.messages.at(-1).content]).to.deep.equal([`result ${ZONE}`, "Done."]);
  });

  it("runs in our own client", async () => {
    const [{ agent, told }, { answerCalls }] = [await open(), await runSample("function answerCalls")];
    const chats = createChats({ agent, storage: new Map() });
    const view = (await collect(await chats.send("c", text("hi")))).reduce(reduceRun, undefined);
    const [{ id }] = await chats.turns("c");
    await answerCalls({ id, view }, async (request) => collect(await chats.send("c", request)));
    expect(told()).to.equal(`result ${ZONE}`);
  });
});
