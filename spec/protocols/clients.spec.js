import { RunState } from "@openai/agents";
import { expect } from "chai";
import fc from "fast-check";
import { createRunStore, reportProgress } from "run-output-stream";
import { reduceRun } from "run-output-stream/client";
import { frontEnds, summarize, toolParts } from "../support/front-ends.js";
import { ALL, collect, EVERYTHING, expectStopped, ofType, typesOf, until } from "../support/observe.js";
import { check } from "../support/property.js";
import { chunk, startProvider } from "../support/provider.js";
import { runPlans, startPlan } from "../support/random-runs.js";
import {
  ask,
  call,
  emit,
  fail,
  gate,
  heldInTool,
  makeAgent,
  makeTool,
  nextTurn,
  numbered,
  start,
  stream,
  subAgent,
} from "../support/script.js";

const CHOICES = [
  {},
  { emitToolCalls: true },
  { emitToolOutputs: true },
  { emitToolProgress: true },
  EVERYTHING,
];

/** Returns a `begin` whose second run resumes the first from its serialised state. */
function pausing(agent, approved) {
  let first;
  return async () => {
    if (!first) {
      first = await stream(agent);
      return first;
    }
    const state = await RunState.fromString(agent, first.state.toString());
    for (const item of state.getInterruptions()) state[approved ? "approve" : "reject"](item);
    return stream(agent, { input: state });
  };
}

for (const [name, open] of Object.entries(frontEnds)) {
  describe(`the real client of ${name}`, () => {
    it("ends with the same text, calls and ending as our own view, for random runs, options and endings", async () => {
      const store = createRunStore();
      let runId;
      const page = await open(() => store.follow(runId));
      await check(fc.tuple(runPlans, fc.option(fc.nat(12), { freq: 2 })), async ([plan, turns]) => {
        const stored = await store.start(() => startPlan(plan), { ...plan.options, onError() {} });
        runId = stored.runId;
        for (let turn = 0; turn < turns; turn++) await nextTurn();
        if (turns !== null) await store.cancel(runId);
        const records = await collect(stored);
        const expected = summarize(records.reduce(reduceRun, undefined));
        const shown = await page.ask();
        // Only our own view can withdraw what an earlier step said.
        const isWithdrawn = records.at(-1).error?.code === "guardrail_tripped";
        expect({
          ...shown,
          calls: shown.calls.sort(),
          ...(isWithdrawn && { text: "", reasoning: "" }),
        }).to.deep.equal({ ...expected, calls: expected.calls.sort() });
        if (isWithdrawn) expect(shown.text).not.to.include("The end.");
      });
    }).timeout(120_000);

    for (const approved of [true, false]) {
      it(`continues the same message after ${approved ? "an approval" : "a rejection"}, whatever the options`, async () => {
        for (const options of CHOICES) {
          const tools = [makeTool("find"), makeTool("pay", undefined, { needsApproval: true })];
          // The id of the approved call is one that the first agent has used.
          const second = makeAgent([["Pay?", call("pay", "c1", { sum: 5 })], ["Done."]], {
            name: "B",
            tools,
          });
          const agent = makeAgent([[call("find", "c1")], [call("transfer_to_B", "h1")]], {
            tools,
            handoffs: [second],
          });
          const page = await open(pausing(agent, approved), options);
          const before = Object.keys(options).length > 0 ? ["find ok"] : [];
          expect(await page.ask()).to.deep.include({
            status: "approval_required",
            calls: [...before, "pay awaiting_approval"],
          });
          expect(await page.decide(approved)).to.deep.include({
            status: "completed",
            text: "Pay?Done.",
            calls: [...before, approved ? "pay ok" : "pay error"],
          });
          if (name === "AG-UI") expect(typesOf(page.client.events)).not.to.include("TOOL_CALL_START");
          else
            expect(toolParts(page.client.lastMessage).at(-1)).to.deep.include({
              input: { sum: 5 },
              state: approved ? "output-available" : "output-denied",
            });
        }
      });

      it(`goes on after ${approved ? "an approval" : "a rejection"} inside a sub-agent, whatever the options`, async () => {
        for (const options of CHOICES) {
          const clerk = subAgent("clerk", [["Hm.", call("pay", "r1")], ["Paid."]], {
            tools: [makeTool("pay", undefined, { needsApproval: true })],
          });
          const page = await open(
            pausing(makeAgent([[ask("clerk", "c1")], ["Done."]], { tools: [clerk] }), approved),
            options,
          );
          expect((await page.ask()).calls).to.include("pay awaiting_approval");
          const { status, text, calls } = await page.decide(approved);
          expect([status, text]).to.deep.equal(["completed", "Done."]);
          expect(calls.join()).not.to.match(/open|awaiting|undefined|clerk error/);
          if (name !== "AG-UI" && options === EVERYTHING)
            expect(calls).to.deep.equal(["clerk ok", approved ? "pay ok" : "pay error"]);
        }
      });
    }

    it("reads arguments as the model writes them", async () => {
      const pieces = [
        { id: "c1", function: { name: "f", arguments: '{"n"' } },
        { function: { arguments: ":1}" } },
      ];
      const answers = [
        [...pieces.map((piece) => chunk({ tool_calls: [{ index: 0, ...piece }] })), chunk({}, "tool_calls")],
        [chunk({ content: "ok" }, "stop")],
      ];
      const page = await open(
        async () => start([], { model: (await startProvider(answers)).chat, tools: [makeTool("f")] }),
        EVERYTHING,
      );
      expect((await page.ask()).calls).to.deep.equal(["f ok"]);
      if (name === "AG-UI")
        expect(ofType(page.client.events, "TOOL_CALL_ARGS").map(({ delta }) => delta)).to.deep.equal([
          '{"n"',
          ":1}",
        ]);
      else expect(toolParts(page.client.lastMessage)[0].input).to.deep.equal({ n: 1 });
    });

    it("has the arguments of a call that awaits approval, even if only progress has named it", async () => {
      const piece = { index: 0, id: "c1", function: { name: "pay", arguments: '{"sum":5}' } };
      const { chat } = await startProvider([[chunk({ tool_calls: [piece] }), chunk({}, "tool_calls")]]);
      const tools = [makeTool("pay", undefined, { needsApproval: true })];
      const page = await open(() => start([], { model: chat, tools }), { emitToolProgress: true });
      await page.ask();
      expect(JSON.stringify(page.client.messages)).to.match(/sum\\?":5/);
    });

    it("takes any value that a tool can be given, report or return", async () => {
      const hostile = '{"__proto__":{"a":1},"constructor":{"prototype":1},"list":[{"__proto__":null}]}';
      const values = [JSON.parse(hostile), undefined, null, "", 1n, "\n\ndata: [DONE]\n\n", "é".repeat(6e6)];
      const tools = [
        makeTool("f", ({ n }, _context, details) => reportProgress(details, values[n]) ?? values[n]),
      ];
      const calls = values.map((_, n) => call("f", `c${n}`, `{"n":${n},"more":${hostile}}`));
      const page = await open(() => start([calls, ["x".repeat(11e6)]], { tools }), EVERYTHING);
      const { status, text, calls: shown } = await page.ask();
      expect([status, text.length, shown]).to.deep.equal([
        "completed",
        11e6,
        Array(values.length).fill("f ok"),
      ]);
    }).timeout(120_000);

    it("has what came before a failure, and nothing private", async () => {
      const begin = () =>
        start([[call("f", "c1")], ["a", fail(new Error("SECRET"))]], {
          instructions: "SECRET",
          tools: [makeTool("f", () => "SECRET")],
        });
      const page = await open(begin);
      expect(await page.ask()).to.deep.include({ text: "a", status: "failed", calls: [] });
      expect(JSON.stringify([page.client.messages, page.client.events, page.client.error?.message]))
        .to.include("run_failed")
        .and.not.include("SECRET");
    });

    it("shows an abort as an error, a tool's answer as text, and a dropped ending as a failure", async () => {
      const shown = async (...args) => (await open(...args)).ask();
      expect((await shown(() => start([["a"]], {}, { signal: AbortSignal.abort() }))).status).to.equal(
        "stopped",
      );
      const config = { tools: [makeTool("f", () => "42")], toolUseBehavior: "stop_on_first_tool" };
      expect((await shown(() => start([["Wait.", call("f", "c1")]], config))).text).to.equal("Wait.42");
      const map = (record) => (record.type === "text_delta" ? record : undefined);
      expect(
        await shown(() => start([[call("f", "c1")], ["a"]], { tools: config.tools }), { ...ALL, map }),
      ).to.include({ text: "a", status: "failed" });
    });

    it("shows an answer whose deltas map has dropped, also after the text of an earlier step", async () => {
      const begin = () => start([["Wait.", call("f", "c1")], ["Done."]], { tools: [makeTool("f")] });
      const map = (record) => (record.delta === "Done." ? undefined : record);
      expect((await (await open(begin, { ...ALL, map })).ask()).text).to.equal("Wait.Done.");
    });

    it("stops the run when it leaves", async () => {
      const setup = heldInTool();
      const result = await stream(setup.agent);
      const page = await open(() => result);
      const asked = page.ask().catch(() => {});
      await setup.held.reached;
      await until(() => JSON.stringify(page.client.messages).includes("working"));
      await (page.client.stop?.() ?? page.client.abortRun());
      await Promise.all([expectStopped(setup, result), asked]);
    });

    it("reads heartbeats, a handoff, sources, reports and a sub-agent", async () => {
      const cite = (event) => emit({ type: "model", event: { type: "source", ...event } });
      const think = emit({ type: "model", event: { type: "response.reasoning_text.delta", delta: "Hm." } });
      const works = makeTool("works", (_args, _context, details) => reportProgress(details, 50) ?? "ok");
      const deepest = subAgent("deepest", [["Deep."]]);
      const other = makeAgent(
        [
          [
            think,
            cite({ url: "https://example.com/b" }),
            ...numbered(900),
            cite({ url: "https://example.com/c" }),
          ],
        ],
        { name: "C" },
      );
      const inner = subAgent(
        "inner",
        [[call("works", "i1"), ask("deepest", "i2")], [call("transfer_to_C", "h2")]],
        { tools: [works, deepest], handoffs: [other] },
        { onStreamMaxPendingEvents: null },
      );
      const pause = () => new Promise((resolve) => setTimeout(resolve, 30));
      const scripts = [
        [call("works", "c1"), ask("inner", "c2")],
        [pause, "a", cite({ url: "https://example.com/" }), cite({ id: "f1", filename: "a.pdf" })],
      ];
      const page = await open(
        () =>
          start([[call("transfer_to_B", "h1")]], {
            handoffs: [makeAgent(scripts, { name: "B", tools: [works, inner] })],
          }),
        { ...EVERYTHING, heartbeatMs: 5 },
      );
      expect(await page.ask()).to.deep.include({ text: "a", calls: ["works ok", "inner ok"] });
      const { lastMessage, events, messages } = page.client;
      if (name === "AG-UI") {
        expect(ofType(events, "STEP_STARTED").map(({ stepName }) => stepName)).to.deep.equal(["B", "C"]);
        expect(ofType(events, "CUSTOM").map(({ name }) => name)).to.deep.equal([
          ...Array(2).fill("tool_progress"),
          ...Array(4).fill("citation"),
        ]);
        expect(ofType(events, "SUBAGENT_STARTED")).to.containSubset([
          { name: "inner", parentToolCallId: "c2" },
          { name: "deepest" },
        ]);
        expect(
          messages.filter(({ subagentRunId }) => subagentRunId).map(({ content }) => content),
        ).to.include(numbered(900).join(""));
        return;
      }
      expect(typesOf(lastMessage.parts).filter((type) => type !== "data-tool-progress")).to.deep.equal([
        "data-agent",
        "step-start",
        "tool-works",
        "tool-inner",
        "step-start",
        "text",
        "source-url",
        "source-document",
      ]);
      const [report, { data }] = ofType(lastMessage.parts, "data-tool-progress");
      expect(report).to.deep.include({ id: "c1", data: { toolCallId: "c1", data: 50 } });
      expect(data.parts).to.containSubset([
        { name: "works", state: "ok", data: 50 },
        { name: "deepest", parts: [{ text: "Deep." }] },
        { type: "agent", name: "C" },
        { text: numbered(900).join("") },
      ]);
    });

    it("takes a Stop through cancel for no error", async () => {
      const [store, held] = [createRunStore(), gate()];
      held.reached.then(nextTurn).then(() => store.cancel("r1"));
      const page = await open(() => store.start(() => start([["a", held.model]]), { runId: "r1" }));
      expect(await page.ask()).to.include({ text: "a", status: "stopped" });
      expect(page.client.status ?? page.client.events.at(-1).type).to.be.oneOf(["ready", "RUN_FINISHED"]);
    });
  });
}
