import { expect } from "chai";
import { toAgUiMessages } from "run-output-stream/ag-ui";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { openPages } from "../support/chat-pages.js";
import { aiVersions, frontEnds, summarizeAgUi, summarizeUseChat, toolParts } from "../support/front-ends.js";
import { EVERYTHING, ofType, rejection, until } from "../support/observe.js";
import { chunk, startProvider } from "../support/provider.js";
import { captureConsole } from "../support/resources.js";
import { ask, call, fail, gate, makeAgent, makeTool, start, subAgent } from "../support/script.js";

const NOTHING = { emitAgentUpdates: false, emitToolCalls: false, emitToolOutputs: false };
const TOO_LARGE = "The tool ran, but its result was too large. A result can have at most 100000 characters.";
const CHOICES = {
  "no event": NOTHING,
  "only calls": { ...NOTHING, emitToolCalls: true },
  "only outputs": { ...NOTHING, emitToolOutputs: true },
  "only progress": { ...NOTHING, emitToolProgress: true },
  "every event": EVERYTHING,
};
const locate = (options) =>
  browserTool({ name: "locate", description: "", parameters: z.object({ zoom: z.number() }), ...options });
const locating = (callId = "c1", zoom = 2) => call("locate", callId, { zoom });
const results = (setup) => setup.input().filter((item) => item.startsWith("result"));

function mixed(options) {
  const [find, pay] = [
    makeTool("find", () => "found"),
    makeTool("pay", () => "paid", { needsApproval: true }),
  ];
  const scripts = [["Wait.", locating(), call("find", "c2"), call("pay", "c3")], ["Done."]];
  const expectDone = (setup) =>
    expect([results(setup).sort(), find.runs, pay.runs]).to.deep.equal([
      ["result Oslo", "result found", "result paid"],
      1,
      1,
    ]);
  return openPages(scripts, { tools: [locate(), find, pay] }, options).then((setup) => ({
    ...setup,
    expectDone,
  }));
}

const inSubAgent = (options) =>
  openPages(
    [[ask("guide", "c1")], ["Done."]],
    { tools: [subAgent("guide", [["Hm.", locating("g1")], ["There."]], { tools: [locate()] })] },
    options,
  );

/** The SDK lets an id be used again only by another agent. */
async function twoWithOneId(callId) {
  const scripts = [[locating(callId)], [call("transfer_to_B", "h1")], [locating(callId, 3)], ["Done."]];
  const setup = await openPages(scripts, { tools: [locate()] });
  setup.agent.handoffs = [makeAgent([], { name: "B", model: setup.agent.model, tools: [locate()] })];
  return setup;
}

const turnedDown = (options, held) =>
  openPages([[locating("c1", "near")], ["No.", held.model]], { tools: [locate()] }, options);

for (const [name, ai] of Object.entries(aiVersions)) {
  describe(`a browser tool on the useChat of ${name}`, () => {
    const giving =
      (output) =>
      (page, { toolCallId }) =>
        page.addToolOutput({ toolCallId, output });
    const approve = (page) =>
      page.addToolApprovalResponse({
        id: toolParts(page.lastMessage).find(({ approval }) => approval).approval.id,
        approved: true,
      });
    const locateParts = (page) => toolParts(page.lastMessage).filter(({ type }) => type === "tool-locate");

    for (const [choice, options] of Object.entries(CHOICES)) {
      it(`runs once across a reload, a second tab and a Stop, and nothing posts again, with ${choice}`, async () => {
        const held = gate();
        const setup = await openPages([[locating()], [held.model]], { tools: [locate()] }, options);
        const page = await setup.useChat(ai, giving({ city: "Oslo" }));
        const sending = page.sendMessage({ text: "one" });
        await held.reached;
        const second = await setup.useChat(ai, giving("again"));
        await setup.chats.cancel("c");
        await Promise.all([sending, second.resumed, page.settled("stopped")]);
        const third = await setup.useChat(ai, giving("again"));
        await third.resumeStream();
        for (const each of [page, second, third])
          expect(locateParts(each))
            .to.have.length(1)
            .and.containSubset([
              {
                state: "output-available",
                input: { zoom: 2 },
                output: { city: "Oslo" },
                providerExecuted: true,
              },
            ]);
        expect([page.ran.map(({ input }) => input), second.ran, third.ran]).to.deep.equal([
          [{ zoom: 2 }],
          [],
          [],
        ]);
        expect([setup.posts.length, results(setup)]).to.deep.equal([2, ['result {"city":"Oslo"}']]);
      });

      for (const order of [
        "the result first",
        "the approval first",
        "the approval alone, and then a reload",
      ]) {
        it(`works beside a server's call and an approval, with ${order} and ${choice}`, async () => {
          const setup = await mixed(options);
          let page = await setup.useChat(ai);
          await page.sendMessage({ text: "one" });
          if (order === "the result first") {
            await giving("Oslo")(page, page.ran[0]);
            await until(() => locateParts(page)[0].providerExecuted && page.status === "ready");
            await approve(page);
          } else {
            await approve(page);
            if (order !== "the approval first") {
              await page.sendMessage();
              expect(page.ran).to.have.length(1);
              page = await setup.useChat(ai);
              await page.resumed;
            }
            await giving("Oslo")(page, page.ran[0]);
          }
          await page.settled("completed");
          setup.expectDone(setup);
          expect([page.ran.length, setup.posts.length]).to.deep.equal([
            1,
            order === "the approval first" ? 2 : 3,
          ]);
          expect(summarizeUseChat(page).calls).to.include.members(["locate ok", "pay ok"]);
          const later = await setup.useChat(ai);
          expect(summarizeUseChat(later)).to.deep.equal(summarizeUseChat(page));
          await later.resumeStream();
          expect([later.ran, summarizeUseChat(later)]).to.deep.equal([[], summarizeUseChat(page)]);
        });
      }

      it(`runs for a sub-agent, with ${choice}`, async () => {
        const setup = await inSubAgent(options);
        const page = await setup.useChat(ai, giving("Oslo"));
        await page.sendMessage({ text: "one" });
        await page.settled("completed");
        expect(page.ran.map(({ input }) => input)).to.deep.equal([{ zoom: 2 }]);
        for (const each of [page, await setup.useChat(ai)])
          expect(locateParts(each).map(({ output }) => output)).to.deep.equal(["Oslo"]);
      });

      it(`is not run with invalid arguments, with ${choice}`, async () => {
        const held = gate();
        const setup = await turnedDown(options, held);
        const page = await setup.useChat(ai);
        held.open();
        await page.sendMessage({ text: "one" });
        expect([page.ran, setup.posts.length]).to.deep.equal([[], 1]);
        expect(locateParts(page).map(({ state }) => state)).to.deep.equal(
          options === NOTHING ? [] : ["output-error"],
        );
      });
    }

    it("keeps a decision that the user makes while a result is being posted", async () => {
      const setup = await mixed(EVERYTHING);
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      await giving("Oslo")(page, page.ran[0]);
      await until(() => page.status !== "ready");
      await approve(page);
      await page.settled("completed");
      setup.expectDone(setup);
    });

    it("gives each of two calls with one id its own result, and the model the page's error", async () => {
      const setup = await twoWithOneId("c~2");
      const page = await setup.useChat(ai, (own, { toolCallId }) =>
        own.addToolOutput(
          own.ran.length > 1
            ? { toolCallId, state: "output-error", errorText: "Denied." }
            : { toolCallId, output: "42" },
        ),
      );
      await page.sendMessage({ text: "one" });
      await page.settled("completed");
      expect(locateParts(page).map(({ output, errorText }) => output ?? errorText)).to.deep.equal([
        "42",
        "Denied.",
      ]);
      expect(results(setup).toSpliced(1, 1)).to.deep.equal(["result 42", "result Denied."]);
    });

    it("gives a result that comes with the next message to the turn that is left", async () => {
      const setup = await openPages([[locating()], ["Two."]], { tools: [locate()] });
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      Object.assign(locateParts(page)[0], { state: "output-available", output: "Oslo" });
      await page.sendMessage({ text: "two" });
      expect(setup.input()).to.deep.equal(["user one", "call locate", "result Oslo", "user two"]);
    });

    it("tells the model that a call may have run, if the page gives it up at the next message", async () => {
      const setup = await openPages([[locating()], ["Two."]], { tools: [locate()] });
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      Object.assign(locateParts(page)[0], { state: "output-error", errorText: "Cancelled." });
      await page.sendMessage({ text: "two" });
      expect(results(setup).join()).to.include("may have").and.not.include("Cancelled.");
      expect((await setup.chats.turns("c"))[0].view.parts.at(-1).state).to.equal("unknown");
    });

    it("tells the model and the page that a result is too large, and answers", async () => {
      const setup = await openPages([[locating()], ["Done."]], { tools: [locate()] });
      const page = await setup.useChat(ai, giving("a".repeat(100_001)));
      await page.sendMessage({ text: "one" });
      await page.settled("completed");
      expect([results(setup), locateParts(page)[0].errorText, setup.posts.length]).to.deep.equal([
        [`result ${TOO_LARGE}`],
        TOO_LARGE,
        2,
      ]);
    });
  });
}

describe("a browser tool on AG-UI", () => {
  const give = (page, toolCallId, fields = { content: "Oslo" }) =>
    page.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, ...fields });
  const approving = (page) => ({
    resume: page.pendingInterrupts.map(({ id }) => ({
      interruptId: id,
      status: "resolved",
      payload: { approved: true },
    })),
  });
  /** The page's calls that have no result, which CopilotKit would run. */
  const unanswered = ({ messages }) =>
    messages
      .flatMap(({ toolCalls = [] }) => toolCalls)
      .filter(
        ({ id, function: { name } }) =>
          name === "locate" && !messages.some(({ toolCallId }) => toolCallId === id),
      )
      .map(({ id, function: { arguments: json } }) => `${id} ${json}`);
  const answersTo = (page, id) =>
    page.messages.filter(({ toolCallId }) => toolCallId === id).map(({ content }) => content);

  for (const [choice, options] of Object.entries(CHOICES)) {
    it(`is pending until it is answered, and has one result in each tab after a Stop, with ${choice}`, async () => {
      const held = gate();
      const setup = await openPages([[locating()], [held.model]], { tools: [locate()] }, options);
      const page = setup.agUi();
      await page.say("one");
      for (const each of [page, await setup.connect()]) {
        expect(each.events.at(-1).outcome).to.deep.equal({ type: "success", pendingToolCallIds: ["c1"] });
        expect(unanswered(each)).to.deep.equal(['c1 {"zoom":2}']);
      }
      give(page, "c1");
      held.reached.then(() => setup.chats.cancel("c"));
      await page.play();
      for (const each of [page, await setup.connect()])
        expect([answersTo(each, "c1"), each.events.at(-1).outcome]).to.deep.equal([
          ["Oslo"],
          { type: "cancelled" },
        ]);
      expect(results(setup)).to.deep.equal(["result Oslo"]);
    });

    for (const order of ["the result first", "the approval first", "both at once"]) {
      it(`works beside a server's call and an approval, with ${order} and ${choice}`, async () => {
        const setup = await mixed(options);
        const page = setup.agUi();
        await page.say("one");
        expect([page.pendingInterrupts.map(({ toolCallId }) => toolCallId), unanswered(page)]).to.deep.equal([
          ["c3"],
          ['c1 {"zoom":2}'],
        ]);
        if (order === "the approval first") {
          await page.play(approving(page));
          expect([page.events.at(-1).outcome, ofType(page.events, "TOOL_CALL_START")]).to.deep.equal([
            { type: "success" },
            [],
          ]);
          expect((await setup.connect()).events.at(-1).outcome.pendingToolCallIds).to.deep.equal(["c1"]);
        }
        give(page, "c1");
        if (order === "the result first") {
          page.pendingInterrupts = [];
          await page.play();
        }
        await page.play(approving(page));
        setup.expectDone(setup);
        for (const each of [page, await setup.connect()])
          expect([
            answersTo(each, "c1"),
            answersTo(each, "c3").length,
            summarizeAgUi(each).text,
          ]).to.deep.equal([["Oslo"], 1, "Wait.Done."]);
      });
    }

    it(`runs for a sub-agent, with ${choice}`, async () => {
      const setup = await inSubAgent(options);
      const page = setup.agUi();
      await page.say("one");
      expect([unanswered(page), page.events.at(-1).outcome.pendingToolCallIds]).to.deep.equal([
        ['g1 {"zoom":2}'],
        ["g1"],
      ]);
      give(page, "g1");
      await page.play();
      for (const each of [page, await setup.connect()])
        expect([answersTo(each, "g1"), summarizeAgUi(each).text]).to.deep.equal([["Oslo"], "Done."]);
    });

    it(`is never without a result if its arguments are invalid, with ${choice}`, async () => {
      const held = gate();
      const page = (await turnedDown(options, held)).agUi();
      const saying = page.say("one");
      await until(() => page.messages.some(({ content }) => content === "No."));
      expect([unanswered(page), answersTo(page, "c1").length]).to.deep.equal([
        [],
        options === NOTHING ? 0 : 1,
      ]);
      held.open();
      await saying;
    });
  }

  for (const length of [100_000, 100_001]) {
    it(`is answered after a result of ${length} characters that comes with a decision`, async () => {
      const [setup, content] = [await mixed(EVERYTHING), "a".repeat(length)];
      const page = setup.agUi();
      await page.say("one");
      give(page, "c1", { content });
      await page.play(approving(page));
      expect(results(setup)).to.include(`result ${length > 100_000 ? TOO_LARGE : content}`);
      expect(summarizeAgUi(page).text).to.equal("Wait.Done.");
    });
  }

  it("is not sent while the model writes it, or while its guardrail decides", async () => {
    const pieces = [
      { id: "c1", function: { name: "locate", arguments: '{"zoom"' } },
      { function: { arguments: ":2}" } },
    ];
    const provider = await startProvider([
      [
        chunk({ content: "Hm." }),
        ...pieces.map((piece) => chunk({ tool_calls: [{ index: 0, ...piece }] })),
        chunk({}, "tool_calls"),
      ],
    ]);
    const tools = [locate({ inputGuardrails: [{ name: "no", run: fail(new Error("no")) }] })];
    const page = (await openPages([], { model: provider.chat, tools }, EVERYTHING)).agUi();
    await page.say("one");
    const events = page.events.filter(({ toolCallId }) => toolCallId);
    expect(events.map(({ type }) => type.slice("TOOL_CALL_".length))).to.deep.equal([
      "START",
      "ARGS",
      "END",
      "RESULT",
    ]);
  });

  it("is not left open in a stored chat once a regenerate has gone on without its result", async () => {
    const setup = await openPages([[locating()], [locating("c2")]], { tools: [locate()] });
    const page = setup.agUi();
    await page.say("one");
    page.setMessages(page.messages.slice(0, 1));
    await page.play();
    for (const messages of [page.messages, toAgUiMessages(await setup.chats.turns("c"))])
      expect(unanswered({ messages })).to.deep.equal(['c2 {"zoom":2}']);
  });

  it("takes an error with the next message, and only the latest result of an id", async () => {
    const setup = await twoWithOneId("c1");
    const page = setup.agUi();
    await page.say("one");
    give(page, "c1", {
      content: [
        { type: "text", text: "Os" },
        { type: "image", source: { type: "url", value: "a" } },
        { type: "text", text: "lo" },
      ],
    });
    await page.play();
    captureConsole();
    expect((await rejection(page.play())).message).to.include("HTTP 400");
    give(page, "c1~2", { content: "Error: Denied.", error: "Denied." });
    await page.say("two");
    expect(results(setup).toSpliced(1, 1)).to.deep.equal(["result Oslo", "result Denied."]);
  });
});

describe("a browser tool outside a chat", () => {
  it("asks for approval, and is not given to the page to run", async () => {
    for (const open of Object.values(frontEnds)) {
      const page = await open(() => start([[locating()]], { tools: [locate()] }), EVERYTHING);
      expect((await page.ask()).calls).to.deep.equal(["locate awaiting_approval"]);
    }
  });
});
