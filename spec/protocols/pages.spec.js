import { EventSchemas, MessageSchema } from "@ag-ui/core/schemas";
import { expect } from "chai";
import fc from "fast-check";
import { toSseResponse } from "run-output-stream";
import { agUi, readAgUiRequest, toAgUiMessages } from "run-output-stream/ag-ui";
import { readUiMessageRequest, toUiMessages, uiMessages } from "run-output-stream/ai-sdk";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { openPages } from "../support/chat-pages.js";
import { decide, openChats, text } from "../support/chats.js";
import { aiVersions, summarizeAgUi, summarizeUseChat, toolParts } from "../support/front-ends.js";
import { EVERYTHING, ofType, rejection, typesOf, until } from "../support/observe.js";
import { check } from "../support/property.js";
import { agentOfPlan, runPlans } from "../support/random-runs.js";
import { captureConsole, cleanUp } from "../support/resources.js";
import { ask, call, emit, fail, gate, makeTool, subAgent } from "../support/script.js";

const PNG = "data:image/png;base64,AAAA";
const BRANCHES = { branches: true };
const picture = (output = "AAAA") => ({
  type: "hosted_tool_call",
  id: "ig",
  name: "image_generation_call",
  status: "completed",
  output,
  providerData: { type: "image_generation_call" },
});
const breaks = fail(Object.assign(new Error("busy"), { status: 503 }));
const asks = (execute = () => "paid") => makeTool("pay", execute, { needsApproval: true });
const plain = (value) => JSON.parse(JSON.stringify(value));
const openPlan = async (plan) => {
  const options = { emitAgentUpdates: false, ...plan.options, emitUsage: true, agent: agentOfPlan(plan) };
  return openPages([], {}, options);
};
/** A guardrail withdraws text from a view, and cannot from these clients. */
const plans = fc.tuple(
  runPlans.filter(({ ending }) => ending !== "trips"),
  fc.array(fc.boolean(), { maxLength: 3 }),
);

for (const [name, ai] of Object.entries(aiVersions)) {
  describe(`a page on the useChat of ${name}`, () => {
    const shown = ({ messages }) =>
      messages.map(({ parts }) =>
        parts.flatMap(({ type, text, state }) => text ?? (type.startsWith("tool-") ? state : [])).join(" "),
      );

    it("shows after a reload what it showed live, for random runs, options and decisions", async () => {
      const drawn = ({ lastMessage: { id, parts, metadata } }) =>
        plain({
          id,
          status: metadata.status,
          usage: metadata.usage,
          text: ofType(parts, "text").map(({ text }) => text),
          calls: toolParts({ parts })
            .map(({ toolCallId, state, output, errorText }) => [toolCallId, state, output, errorText])
            .sort(),
          progress: ofType(parts, "data-tool-progress")
            .map(({ data }) => data)
            .sort((a, b) => a.toolCallId.localeCompare(b.toolCallId)),
          sources: ofType(parts, "source-url").length,
        });
      await check(plans, async ([plan, decisions]) => {
        const setup = await openPlan(plan);
        const page = await setup.useChat(ai);
        page.sendAutomaticallyWhen = undefined;
        await page.sendMessage({ text: "one" });
        for (const approved of decisions) {
          const waiting = toolParts(page.lastMessage).find(({ state }) => state === "approval-requested");
          if (!waiting) break;
          await page.addToolApprovalResponse({ id: waiting.approval.id, approved });
          await page.sendMessage();
        }
        const stored = toUiMessages(await setup.chats.turns("c")).at(-1);
        expect(drawn({ lastMessage: stored })).to.deep.equal(drawn(page));
        await cleanUp();
      });
    }).timeout(120_000);

    it("tries a failed answer again for sendMessage() with no argument, and shows what the model is given", async () => {
      const pay = makeTool("pay", () => "paid");
      const scripts = [["Wait.", call("pay", "c1")], [breaks], [breaks], ["Paid."], ["Two."]];
      const setup = await openPages(scripts, { tools: [pay] }, {}, BRANCHES);
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      await page.sendMessage();
      await page.sendMessage();
      expect(summarizeUseChat(page)).to.include({ text: "Wait.Paid.", status: "completed" });
      await page.sendMessage({ text: "two" });
      expect([shown(page), page.messages[1].metadata.error, pay.runs]).to.deep.equal([
        ["one", "Wait. output-available Paid.", "two", "Two."],
        null,
        1,
      ]);
      expect(setup.input()).to.deep.equal([
        "user one",
        "assistant Wait.",
        "call pay",
        "result paid",
        "assistant Paid.",
        "user two",
      ]);
      await page.sendMessage();
      expect(page.error.message).to.equal(
        "messages[3] is the assistant's, and has no decision, no result and no failure.",
      );
    });

    it("goes back to a branch that a regenerate or an edit has dropped", async () => {
      const setup = await openPages([["A."], ["B."], ["C."], ["D."], ["E."]], {}, {}, BRANCHES);
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      const first = page.messages;
      await page.regenerate();
      page.messages = [];
      await page.sendMessage({ text: "anew" });
      expect(setup.input()).to.deep.equal(["user anew"]);
      page.messages = [...first, { id: "x".repeat(600), role: "user", parts: [] }];
      await page.sendMessage({ text: "two" });
      expect(setup.input()).to.deep.equal(["user one", "assistant A.", "user two"]);
      expect(shown(await setup.useChat(ai))).to.deep.equal(["one", "A.", "two", "D."]);
    });

    it("edits and regenerates an earlier turn, before and after a reload", async () => {
      const setup = await openPages([["A."], ["B."], ["C."], ["D."], ["E."]]);
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      await page.sendMessage({ text: "two" });
      await page.regenerate({ messageId: page.messages[1].id });
      await page.sendMessage({ text: "three" });
      const reloaded = await setup.useChat(ai);
      expect(shown(reloaded)).to.deep.equal(["one", "C.", "three", "D."]);
      await reloaded.sendMessage({ text: "edited", messageId: reloaded.messages[0].id });
      expect(shown(await setup.useChat(ai))).to.deep.equal(["edited", "E."]);
    });

    it("is refused once another tab has gone on, and drops nothing", async () => {
      const setup = await openPages([[breaks], ["Two."]]);
      const first = await setup.useChat(ai);
      await first.sendMessage({ text: "one" });
      const second = await setup.useChat(ai);
      await first.sendMessage({ text: "two" });
      for (const press of [
        () => second.sendMessage(),
        () => second.regenerate(),
        () => second.sendMessage({ text: "x" }),
      ]) {
        await press();
        expect(second.error.message).to.include("has gone on");
      }
      expect(shown(await setup.useChat(ai))).to.deep.equal(["one", "", "two", "Two."]);
    });

    it("goes on after a message that was refused", async () => {
      const setup = await openPages([["A."], ["B."]]);
      const page = await setup.useChat(ai);
      for (const text of ["one", " ", "two"]) await page.sendMessage({ text });
      expect(setup.input()).to.deep.equal(["user one", "assistant A.", "user two"]);
    });

    it("ends a pause at Stop, shows that before and after a reload, and goes on", async () => {
      const pay = asks();
      const tools = [pay, browserTool({ name: "locate", description: "", parameters: z.object({}) })];
      const setup = await openPages([["A.", call("pay", "c1"), call("locate", "c2")], ["B."]], { tools });
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      await page.pressStop();
      const reloaded = await setup.useChat(ai);
      for (const each of [page, reloaded]) {
        expect(shown(each)).to.deep.equal(["one", "A. output-denied output-error"]);
        expect(summarizeUseChat(each).status).to.equal("stopped");
      }
      await page.sendMessage({ text: "two" });
      expect([shown(page).at(-1), page.ran.length, reloaded.ran, pay.runs]).to.deep.equal(["B.", 1, [], 0]);
    });

    it("posts each photo once, with no blank text beside it", async () => {
      const setup = await openPages(Array(6).fill(["Seen."]));
      const page = await setup.useChat(ai);
      const files = [{ type: "file", mediaType: "image/png", url: `${PNG}${"A".repeat(47_000)}` }];
      for (let count = 0; count < 6; count++) await page.sendMessage({ text: "", files });
      expect([page.error, page.messages.length]).to.deep.equal([undefined, 12]);
      expect(JSON.stringify(setup.posts.at(-1)).length).to.be.below(49_000);
      expect(typesOf((await setup.chats.turns("c"))[0].message.content)).to.deep.equal(["input_image"]);
    });

    it("has a generated file, a cited file's id and the usage, also after a reload", async () => {
      const cite = emit({ type: "model", event: { type: "source", id: "f1", filename: "a.pdf" } });
      const setup = await openPages(
        [[picture(), "Here.", cite]],
        {},
        { emitFiles: true, emitUsage: true, emitCitations: true },
      );
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      for (const { lastMessage } of [page, await setup.useChat(ai)]) {
        expect(lastMessage.parts).to.containSubset([
          { type: "file", mediaType: "image/png", url: PNG, providerMetadata: { file: { callId: "ig" } } },
          { type: "source-document", providerMetadata: { openai: { fileId: "f1" } } },
        ]);
        expect(lastMessage.metadata.usage).to.include({ totalTokens: 5 });
      }
    });

    it("keeps what a sub-agent said before an approval, and posts the decision after a reload", async () => {
      for (const options of [{}, EVERYTHING]) {
        const clerk = subAgent("clerk", [["Hm.", call("pay", "r1")], ["Paid."]], { tools: [asks()] });
        const setup = await openPages([[ask("clerk", "c1")], ["Done."]], { tools: [clerk] }, options);
        await setup.play(text("one"));
        const page = await setup.useChat(ai);
        await page.resumed;
        page.messages = plain(toUiMessages(await setup.chats.turns("c")));
        expect(summarizeUseChat(page).calls).to.deep.equal(["clerk open", "pay awaiting_approval"]);
        await page.addToolApprovalResponse({
          id: toolParts(page.lastMessage)[1].approval.id,
          approved: true,
        });
        await page.settled("completed");
        const inner = ofType(page.lastMessage.parts, "data-tool-progress").flatMap(({ data }) => data.parts);
        expect(inner.map((part) => part.text ?? part.state)).to.deep.equal(
          options === EVERYTHING ? ["Hm.", "ok", "Paid."] : [],
        );
      }
    });
  });
}

describe("a page on AG-UI", () => {
  const deciding = (page, payload) => ({
    resume: page.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
  });
  const byId = (messages) =>
    Object.fromEntries(plain(messages).map(({ error: _, ...message }) => [message.id, message]));

  it("has after a reload the messages and ids that it had live, and only events of the specification", async () => {
    const drawn = (messages) =>
      messages
        .map(({ id, role, content, toolCalls }) => [id, role, content ?? toolCalls[0].function.name].join())
        .sort();
    await check(plans, async ([plan, decisions]) => {
      // A view joins the reasoning of two steps if nothing shows between them.
      const setup = await openPlan({
        ...plan,
        options: { ...plan.options, emitReasoning: plan.options.emitToolCalls },
      });
      const page = setup.agUi();
      page.subscribe({ onEvent: ({ event }) => void EventSchemas.parse(event) });
      await page.say("one");
      for (const approved of decisions)
        if (page.events.at(-1).outcome?.type === "interrupt") await page.play(deciding(page, { approved }));
      const stored = toAgUiMessages(await setup.chats.turns("c")).map((message) =>
        MessageSchema.parse(message),
      );
      expect(drawn(stored)).to.deep.equal(drawn(page.messages));
      expect(byId((await setup.connect()).messages)).to.deep.equal(byId(page.messages));
      await cleanUp();
    });
  }).timeout(120_000);

  it("opens a stored chat with its files, its earlier calls and its open interrupt", async () => {
    const scripts = [[picture(), "Here.", call("pay", "c1")], ["Paid."], [call("pay", "c1")], ["Again."]];
    const setup = await openPages(scripts, { tools: [asks()] }, { emitFiles: true });
    const page = setup.agUi();
    await page.say([
      { type: "text", text: "one" },
      { type: "image", source: { type: "data", value: "AAAA", mimeType: "image/png" } },
      {
        type: "document",
        source: { type: "url", value: "data:text/plain,a" },
        metadata: { filename: "a.txt" },
      },
    ]);
    await page.play(deciding(page, { approved: true }));
    await page.say("two");
    const second = await setup.connect();
    expect(byId(second.messages)).to.deep.equal(byId(page.messages));
    expect(second.messages.find(({ role }) => role === "activity")).to.deep.include({
      activityType: "file",
      content: { mediaType: "image/png", callId: "ig", url: PNG },
    });
    await second.play(deciding(second, { approved: true }));
    expect(second.messages.slice(-2).map(({ toolCallId, content }) => [toolCallId, content])).to.deep.equal([
      ["c1~2", "paid"],
      [undefined, "Again."],
    ]);
  });

  it("opens a stored chat that no event could hold, without its files and then its oldest messages", async () => {
    const large = "A".repeat(11e6);
    const setup = await openPages(
      [[picture(), large], [picture(), "Two."], ["Three."]],
      {},
      { emitFiles: true },
    );
    await setup.play(text("one"));
    await setup.play(
      text(
        [
          { type: "input_text", text: "two" },
          { type: "input_image", image: PNG + large },
        ],
        "two",
      ),
    );
    await setup.play(text("three"));
    const { messages } = await setup.connect();
    expect(
      messages.filter(({ role, toolCalls }) => role !== "tool" && !toolCalls).map(({ content }) => content),
    ).to.deep.equal(["two\n[Too large]", "Two.", "three", "Three."]);
  }).timeout(120_000);

  it("refuses editedArgs, which its schema does not offer, and then shows the real result of a call that fails", async () => {
    const pay = asks(fail(new Error("no")));
    const setup = await openPages(
      [[call("pay", "c1", { sum: 5000 })], ["Sorry."]],
      { tools: [pay] },
      { emitToolOutputs: false },
    );
    const page = setup.agUi();
    await page.say("one");
    const [{ reason, responseSchema }] = page.pendingInterrupts;
    expect([page.events[0].protocolVersion, reason, responseSchema.additionalProperties]).to.deep.equal([
      "1.0",
      "tool_approval",
      false,
    ]);
    expect(responseSchema.properties).to.have.all.keys("approved", "reason");
    captureConsole();
    const refused = await rejection(page.play(deciding(page, { approved: true, editedArgs: { sum: 5 } })));
    expect([refused.message, pay.runs]).to.satisfy(
      ([message, runs]) => /400.*editedArgs/.test(message) && runs === 0,
    );
    await page.play(deciding(page, { approved: true }));
    for (const messages of [page.messages, toAgUiMessages(await setup.chats.turns("c"))])
      expect(messages.find(({ role }) => role === "tool")).to.deep.include({
        content: "The tool failed.",
        metadata: { status: "failed" },
      });
    expect(toAgUiMessages(await setup.chats.turns("c"))[2].error).to.equal("The tool failed.");
  });

  it("gives a run that fails after a pause its own usage, and says that it may pass later", async () => {
    const scripts = [[call("pay", "c1")], [call("find", "c2")], [breaks]];
    const setup = await openPages(scripts, { tools: [asks(), makeTool("find")] }, { emitUsage: true });
    const page = setup.agUi();
    await page.say("one");
    await page.play(deciding(page, { approved: true }));
    expect(EventSchemas.parse(page.events.at(-1))).to.deep.include({
      type: "RUN_ERROR",
      metadata: { retryable: true },
      usage: [{ inputTokens: 3, outputTokens: 2, totalTokens: 5 }],
    });
  });

  it("gives each run its own usage, and a replay that of the turn", async () => {
    const setup = await openPages([[call("pay", "c1")], ["Paid."]], { tools: [asks()] }, { emitUsage: true });
    const page = setup.agUi();
    const usage = [{ inputTokens: 3, outputTokens: 2, totalTokens: 5 }];
    await page.say("one");
    expect(page.events.at(-1).usage).to.deep.equal(usage);
    await page.play(deciding(page, { approved: true }));
    expect([
      page.events.at(-1).usage,
      (await setup.connect()).events.at(-1).usage[0].totalTokens,
    ]).to.deep.equal([usage, 10]);
  });

  it("regenerates under a new runId with the calls that are kept, follows under the same one, and goes back to a branch", async () => {
    const pay = makeTool("pay", () => "paid");
    const setup = await openPages(
      [[call("pay", "c1")], ["A."], ["B."], ["C."]],
      { tools: [pay] },
      {},
      BRANCHES,
    );
    const page = setup.agUi();
    await page.say("one");
    const first = page.messages;
    for (let count = 0; count < 2; count++) {
      page.setMessages(first.slice(0, 1));
      await page.play({ runId: "again" });
      expect([summarizeAgUi(page).text, summarizeAgUi(page).calls, pay.runs]).to.deep.equal([
        "B.",
        ["pay ok"],
        1,
      ]);
    }
    page.setMessages(first);
    await page.say("two");
    expect(setup.input()).to.deep.equal(["user one", "call pay", "result paid", "assistant A.", "user two"]);
  });
});

describe("the reply to a decision", () => {
  async function open() {
    const { chats, play } = openChats([["a", call("pay", "c1")], ["b"]], { tools: [asks()] });
    const request = decide(await play(text("one")), true);
    return async (protocol, id) => {
      const headers = id ? { "Last-Event-ID": id } : {};
      const sent = { protocol, request: new Request("http://127.0.0.1/", { headers }) };
      return (await toSseResponse(await chats.send("c", request), sent).text()).split("\n\n").slice(0, -1);
    };
  }

  it("goes on after any Last-Event-ID with nothing lost or repeated", async () => {
    const reply = await open();
    for (const protocol of [uiMessages(), agUi()]) {
      const all = await reply(protocol);
      expect(all.join()).to.include('"b"').and.not.include('"a"');
      for (const [index, event] of all.entries())
        expect(await reply(protocol, event.match(/^id: (.*)/)[1])).to.deep.equal(all.slice(index + 1));
    }
  });

  it("gives a protocol of one's own only the records after the pause", async () => {
    const reply = await open();
    const protocol = {
      start:
        ({ send }) =>
        ({ type }) =>
          send(type),
    };
    expect((await reply(protocol))[0]).to.include("data: resumed");
  });
});

describe("stored messages", () => {
  it("leave a call open that has finished in a running turn, whose outcome is still to come", async () => {
    const held = gate();
    const options = { emitToolOutputs: false, emitToolProgress: true };
    const { chats } = openChats([[call("f", "c1")], ["a", held.model]], { tools: [makeTool("f")] }, options);
    await chats.send("c", text("one"));
    await until(async () => (await chats.turns("c"))[0].view.parts[0]?.state === "finished");
    expect(toUiMessages(await chats.turns("c"))[1].parts[0].state).to.equal("input-available");
    await chats.cancel("c");
  });

  it("mark a waiting call as the page's own, so that its result is posted", async () => {
    const tools = [browserTool({ name: "locate", description: "", parameters: z.object({}) })];
    const { chats, play } = openChats([[call("locate", "c1")]], { tools });
    await play(text("one"));
    expect(toUiMessages(await chats.turns("c"))[1].parts).to.containSubset([
      { state: "input-available", providerExecuted: false },
    ]);
  });

  it("say which turns the model is no longer given", () => {
    const view = { status: "failed", parts: [] };
    const turns = [
      { id: "t1", message: { id: "m1", content: "a" }, view, leftOut: true },
      { id: "t2", message: { id: "m2", content: "b" }, view },
    ];
    const leftOutOf = (messages) => messages.filter(({ metadata }) => metadata?.leftOut).map(({ id }) => id);
    expect(leftOutOf(toUiMessages(turns))).to.deep.equal(["m1", "t1"]);
    expect(leftOutOf(toAgUiMessages(turns).map((each) => MessageSchema.parse(each)))).to.deep.equal(["m1"]);
  });

  it("have no user's message for a turn without one", async () => {
    const { chats } = await openPages([]);
    await chats.append("c", [
      { role: "assistant", status: "completed", content: [{ type: "output_text", text: "Hello." }] },
    ]);
    for (const convert of [toUiMessages, toAgUiMessages])
      expect(convert(await chats.turns("c")).map(({ role }) => role)).to.deep.equal(["assistant"]);
    expect(() => agUi({ turns: chats.turns("c") })).to.throw(TypeError, "await");
  });
});

describe("lastSeen", () => {
  const asked = { id: "m", role: "user", content: "a", parts: [{ type: "text", text: "a" }] };
  const agUiBody = { threadId: "t", runId: "r", messages: [asked] };
  const readers = {
    "the body of useChat": (lastSeen) => readUiMessageRequest({ id: "c", messages: [asked], lastSeen }),
    "the body of an AG-UI client": (lastSeen) => readAgUiRequest({ ...agUiBody, lastSeen }),
    forwardedProps: (lastSeen) => readAgUiRequest({ ...agUiBody, forwardedProps: { lastSeen } }),
  };
  for (const [where, read] of Object.entries(readers)) {
    it(`is taken from ${where}, and checked as an id`, () => {
      expect(read("t1").lastSeen).to.equal("t1");
      for (const absent of [null, undefined]) expect(read(absent)).not.to.have.property("lastSeen");
      expect(() => read(1))
        .to.throw("lastSeen")
        .with.property("status", 400);
      expect(() => read("a".repeat(513)))
        .to.throw("lastSeen")
        .with.property("status", 413);
    });
  }
});

describe("readAgUiRequest", () => {
  const read = (fields) => readAgUiRequest({ threadId: "t", runId: "r", messages: [user("hi")], ...fields });
  const user = (content) => ({ id: "m", role: "user", content });

  it("gives the page's context, checked and within its limit", () => {
    const entry = { description: "a", value: "b" };
    expect([read().context, read({ context: [{ ...entry, role: "system" }] }).context]).to.deep.equal([
      [],
      [entry],
    ]);
    const long = { ...entry, value: "b".repeat(50_000) };
    for (const [context, status] of [
      ["a", 400],
      [[{ value: "b" }], 400],
      [[{ ...entry, value: {} }], 400],
      [[long, long], 413],
      [Array(1001).fill(entry), 413],
    ])
      expect(() => read({ context }))
        .to.throw("context")
        .with.property("status", status);
  });

  it("skips the parts that it cannot use, and says so to the model if those are all", () => {
    const unusable = [
      { type: "video", source: { type: "data", value: "AAAA", mimeType: "video/mp4" } },
      { type: "image", source: { type: "url", value: "https://example.com/a.png" } },
      { type: "document", source: { type: "file", value: PNG } },
      { type: "image" },
    ];
    const contentOf = (...parts) => read({ messages: [user(parts)] }).message.content;
    expect(contentOf(...unusable, { type: "text", text: "a" })).to.equal("a");
    expect(contentOf(...unusable, { type: "text", text: "" })).to.include("cannot be read");
    expect(
      contentOf({ type: "text", text: "" }, { type: "image", source: { type: "url", value: PNG } }),
    ).to.deep.equal([{ type: "input_image", image: PNG }]);
    expect(() => contentOf({ type: "text", text: " " })).to.throw("blank");
  });

  it("never takes a tool message about a server's call for a result, however large it is", () => {
    const called = (id, metadata) => ({ id, role: "assistant", toolCalls: [{ id, metadata }] });
    const tool = (toolCallId, content) => ({ role: "tool", toolCallId, content });
    const messages = [
      user("hi"),
      called("c1", { inBrowser: true }),
      called("c1~2", { inBrowser: false }),
      called("c2", { inBrowser: false }),
      tool("c1~2", '{"approved":true}'),
      tool("c2", "a".repeat(100_001)),
      tool("c1", "Oslo"),
      tool("invented", "a"),
      null,
    ];
    expect(read({ messages })).to.deep.include({ results: [{ callId: "c1", output: "Oslo" }], turnId: "m" });
  });
});

describe("readUiMessageRequest", () => {
  it("takes only the results of the page's own calls, and at most the latest 100", () => {
    const part = (toolCallId, fields) => ({ toolCallId, state: "output-available", ...fields });
    const read = (parts) =>
      readUiMessageRequest({ id: "c", messages: [{ id: "t", role: "assistant", parts }] });
    const parts = [
      part("a", { providerExecuted: true }),
      part("b"),
      part("b~2", { state: "input-available" }),
      part("c"),
      part("d", { state: "output-error" }),
      null,
    ];
    expect(read(parts)).to.deep.include({
      turnId: "t",
      results: [
        { callId: "c", output: "" },
        { callId: "d", error: "" },
      ],
    });
    expect(read(Array.from({ length: 101 }, (_, n) => part(`c${n}`))).results[0].callId).to.equal("c1");
  });

  it("takes no retry of an answer that waits at a card", () => {
    const asked = { id: "m", role: "user", parts: [{ type: "text", text: "a" }] };
    const answer = { id: "t", role: "assistant", metadata: { status: "approval_required" }, parts: [] };
    expect(() => readUiMessageRequest({ id: "c", messages: [asked, answer] })).to.throw("no decision");
  });

  it("passes on the page's requestId", () => {
    const messages = [{ id: "m", role: "user", parts: [{ type: "text", text: "a" }] }];
    expect(readUiMessageRequest({ id: "c", messages, requestId: "r" }).requestId).to.equal("r");
  });
});
