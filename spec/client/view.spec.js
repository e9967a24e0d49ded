import { createServer } from "node:http";
import { RunState } from "@openai/agents";
import { expect } from "chai";
import fc from "fast-check";
import { sendNdjson, toNdjsonResponse } from "run-output-stream";
import { readRunView, reduceRun } from "run-output-stream/client";
import { collect, drain, EVERYTHING, expectStopped, ofType, sent, textOf } from "../support/observe.js";
import { check } from "../support/property.js";
import { runPlans, startPlan } from "../support/random-runs.js";
import { listen } from "../support/resources.js";
import {
  ask,
  call,
  fail,
  heldInTool,
  makeAgent,
  makeTool,
  numbered,
  start,
  stream,
  subAgent,
  tripwire,
} from "../support/script.js";

const viewsOf = async (result, options = EVERYTHING, from = undefined) =>
  collect(readRunView(toNdjsonResponse(await result, { onError() {}, ...options }), { from }));
const lastView = async (...args) => (await viewsOf(...args)).at(-1);
const outline = (parts) =>
  parts.map(({ type, text, name, state, parts: inside }) =>
    type === "tool" ? `${name} ${state}${inside ? ` [${outline(inside)}]` : ""}` : (text ?? name),
  );
const everyPart = (parts) => parts.flatMap((part) => [part, ...everyPart(part.parts ?? [])]);
const fold = (records, from) => records.reduce(reduceRun, from);

function freeze(value) {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

describe("readRunView", () => {
  it("shows a handoff, messages and a tool, and keeps the identity of unchanged parts", async () => {
    const handoffs = [
      makeAgent([["Wait", ".", call("f", "c1", { n: 1 })], ["Done."]], { name: "B", tools: [makeTool("f")] }),
    ];
    const records = await sent(start([[call("transfer_to_B", "h1")]], { handoffs }), EVERYTHING);
    const views = await collect(
      readRunView(ReadableStream.from(records.map((record) => `${JSON.stringify(record)}\n`))),
    );
    expect(views.at(-1)).to.deep.equal({
      status: "completed",
      finishReason: "stop",
      parts: [
        { type: "agent", name: "B" },
        { type: "text", text: "Wait.", citations: [] },
        {
          type: "tool",
          callId: "c1",
          name: "f",
          kind: "function",
          state: "ok",
          arguments: { n: 1 },
          output: "ok",
        },
        { type: "text", text: "Done.", citations: [] },
      ],
    });
    expect(new Set(views.map(({ parts }) => parts[0])).size).to.equal(1);
    expect(views.at(-1).parts).to.equal(views.at(-2).parts);
    expect([...new Set(views.flatMap(({ parts }) => parts[2]?.state ?? []))]).to.deep.equal([
      "running",
      "finished",
      "ok",
    ]);
  });

  const choices = [
    [EVERYTHING, ["clerk unknown [refund awaiting_approval]"], ["clerk ok [refund ok,Refunded.]", "ok"]],
    [
      { emitToolProgress: true },
      ["clerk unknown", "refund awaiting_approval"],
      ["clerk ok [refund finished,Refunded.]", "ok"],
    ],
    [{}, ["refund awaiting_approval"], ["refund unknown", "ok"]],
  ];
  for (const [options, paused, resumed] of choices) {
    it(`has a part for an approval inside a sub-agent, and goes on from it, with ${Object.keys(options).length} options`, async () => {
      const tools = [makeTool("refund", undefined, { needsApproval: true })];
      const clerk = subAgent("clerk", [[call("refund", crypto.randomUUID(), { sum: 5 })], ["Refunded."]], {
        tools,
      });
      const agent = makeAgent([[ask("clerk", "c1")], ["ok"]], { tools: [clerk] });
      const first = await stream(agent);
      const view = await lastView(first, options);
      expect([view.status, outline(view.parts)]).to.deep.equal(["approval_required", paused]);
      expect(everyPart(view.parts).at(-1).arguments).to.deep.equal({ sum: 5 });
      const state = await RunState.fromString(agent, first.state.toString());
      state.approve(state.getInterruptions()[0]);
      expect(outline((await lastView(stream(agent, { input: state }), options, view)).parts)).to.deep.equal(
        resumed,
      );
    });
  }

  it("withdraws only that run's text after a guardrail, and marks a rejection as not run", async () => {
    const tools = [makeTool("pay", undefined, { needsApproval: true })];
    const agent = makeAgent([["Pay?", call("pay", "c1")], ["bad"]], { tools, outputGuardrails: tripwire });
    const first = await stream(agent);
    const from = await lastView(first);
    first.state.reject(first.interruptions[0]);
    const view = await lastView(
      stream(agent, { input: first.state }),
      { ...EVERYTHING, holdText: false },
      from,
    );
    expect([view.status, view.error.code, outline(view.parts)]).to.deep.equal([
      "failed",
      "guardrail_tripped",
      ["Pay?", "pay not_run"],
    ]);
  });

  it("shows an answer that is a tool's output, or whose deltas map has dropped", async () => {
    const config = { tools: [makeTool("f", () => "42")], toolUseBehavior: "stop_on_first_tool" };
    expect(outline((await lastView(start([["Wait.", call("f", "c1")]], config), {})).parts)).to.deep.equal([
      "Wait.",
      "42",
    ]);
    const map = (record) => (record.type === "text_delta" ? undefined : record);
    expect(outline((await lastView(start([["a", "b"]]), { map })).parts)).to.deep.equal(["ab"]);
  });

  it("yields once for each chunk", async () => {
    const text = (await sent(start([numbered(2000)])))
      .map((record) => `${JSON.stringify(record)}\n`)
      .join("");
    const views = await collect(readRunView(ReadableStream.from([text.slice(0, 1000), text.slice(1000)])));
    expect([views.length, views[1].parts[0].text]).to.deep.equal([2, numbered(2000).join("")]);
  });

  it("has messages for an end user, and the reason of an abort", async () => {
    const errorOf = async (...args) => (await collect(readRunView(new Response(...args)))).at(-1).error;
    expect(await errorOf("")).to.deep.equal({ code: "truncated", message: "The connection was lost." });
    expect(await errorOf("", { status: 503 })).to.deep.equal({
      code: "http_status",
      message: "The server could not answer.",
      status: 503,
    });
    expect(await errorOf("<html>"))
      .to.include({ message: "The answer could not be read." })
      .and.have.property("detail");
    expect(
      (await errorOf('{"type":"error","error":{"code":"run_aborted","reason":"shutdown"}}')).reason,
    ).to.equal("shutdown");
  });

  it("does not throw for a failure, an abort on the server, or a bad status", async () => {
    expect(await lastView(start([["a", fail(new Error("boom"))]]))).to.containSubset({
      status: "failed",
      error: { code: "run_failed" },
    });
    expect((await lastView(start([["a"]], {}, { signal: AbortSignal.abort() }))).status).to.equal("stopped");
    const [refused] = await collect(readRunView(new Response("", { status: 503 })));
    expect(refused).to.containSubset({ status: "failed", parts: [], error: { code: "http_status" } });
  });

  for (const [how, status] of [
    ["an abort", "stopped"],
    ["a cut", "cut"],
    ["a break", "running"],
  ]) {
    it(`ends as ${status} after ${how}, and the run stops`, async () => {
      const [setup, controller, seen] = [heldInTool(), new AbortController(), {}];
      const result = await stream(setup.agent);
      const url = await listen(
        createServer((_req, res) => sendNdjson(result, Object.assign(seen, { res }).res, EVERYTHING)),
      );
      const views = readRunView(await fetch(url), { signal: controller.signal });
      const end = {
        "an abort": () => controller.abort(new Error("unmounted")),
        "a cut": () => seen.res.destroy(),
        "a break": () => views.return(),
      };
      const view = (await drain(views, ({ parts }) => parts[1]?.state === "running" && end[how]())).events.at(
        -1,
      );
      expect([view.status, outline(view.parts)]).to.deep.equal([
        status,
        ["working", `slow ${how === "a break" ? "running" : "unknown"}`],
      ]);
      await expectStopped(setup, result);
    });
  }
});

describe("reduceRun", () => {
  const item = { callId: "c1", name: "f", kind: "function" };
  const progress = (stage, fields) => ({ type: "tool_progress", item, stage, ...fields });
  const delta = (text) => ({ type: "text_delta", delta: text });

  it("withdraws the run's text and reasoning and no earlier run's, also from a view that has been through JSON", () => {
    const inside = (event) => progress("running", { event });
    const reasoning = (text) => ({ type: "reasoning_delta", delta: text });
    const first = [
      delta("kept"),
      reasoning("kept too"),
      inside(delta("kept inside")),
      { type: "completed", finishReason: "approval_required" },
    ];
    const second = [
      inside(delta("bad")),
      reasoning("bad"),
      delta("bad"),
      { type: "error", error: { code: "guardrail_tripped" } },
    ];
    const view = [...first, ...second].reduce(
      (before, record) => JSON.parse(JSON.stringify(reduceRun(before, record))),
      undefined,
    );
    expect(outline(view.parts)).to.deep.equal(["kept", "kept too", "f unknown [kept inside]"]);
  });

  it("pairs the last record's statuses with the calls of one id in order", () => {
    const made = { type: "tool_call", item: { ...item, arguments: {} } };
    const toolCalls = ["failed", "ok"].map((status) => ({ ...item, status }));
    expect(outline(fold([made, made, { type: "completed", toolCalls }]).parts)).to.deep.equal([
      "f failed",
      "f ok",
    ]);
  });

  it("asks about the latest call of an id, and not one that an earlier run left without an output", () => {
    const made = { type: "tool_call", item: { ...item, arguments: {} } };
    const earlier = fold([made, { type: "error", error: { code: "run_aborted", message: "" } }]);
    const paused = fold([made, { type: "completed", interruptions: [made.item] }], earlier);
    expect(outline(paused.parts)).to.deep.equal([...outline(earlier.parts), "f awaiting_approval"]);
  });

  it("finds each of 300 calls, also in two views that go on from one", () => {
    const ids = numbered(300);
    const made = (callId) => ({ type: "tool_call", item: { ...item, callId, arguments: {} } });
    const output = (callId) => ({ type: "tool_output", item: { ...item, callId }, output: callId });
    const base = fold(ids.map(made));
    const views = [
      fold([made("x"), output("x")], base),
      fold([delta("a"), made("x"), output("x"), ...ids.map(output)], base),
    ];
    expect(views.map(({ parts }) => parts.flatMap((part) => part.output ?? []))).to.deep.equal([
      ["x"],
      [...ids, "x"],
    ]);
    expect([base, ...views].map(({ parts }) => parts.length)).to.deep.equal([300, 301, 302]);
  });

  it("joins the pieces of arguments until the parsed ones come, and keeps the latest report", () => {
    const preparing = fold([
      progress("preparing"),
      progress("preparing", { delta: '{"n"' }),
      progress("preparing", { delta: ":1}" }),
    ]);
    expect(preparing.parts).to.containSubset([{ state: "preparing", arguments: '{"n":1}' }]);
    const records = [
      { type: "tool_call", item: { ...item, arguments: { n: 1 } } },
      progress("running", { data: 1 }),
      progress("running", { data: 2 }),
    ];
    expect(fold(records, preparing).parts).to.deep.equal([
      { type: "tool", ...item, state: "running", arguments: { n: 1 }, data: 2 },
    ]);
  });

  it("gives a reused call id a new part", () => {
    const once = [
      { type: "tool_call", item: { ...item, arguments: {} } },
      progress("running"),
      progress("finished"),
    ];
    expect(outline(fold([...once, ...once]).parts)).to.deep.equal(["f finished", "f finished"]);
  });

  it("keeps a source that is named before any text with the text that follows", () => {
    const citation = { kind: "url", url: "https://example.com/" };
    expect(fold([{ type: "citation", citation }, { type: "message_start" }, delta("a")]).parts).to.deep.equal(
      [{ type: "text", text: "a", citations: [citation] }],
    );
  });

  it("goes on with the same message after a cut, and with a new one after an ending", async () => {
    const cut = (await collect(readRunView(new Response(`${JSON.stringify(delta("a"))}\n`)))).at(-1);
    expect(outline(fold([delta("b"), { type: "completed" }, delta("c")], cut).parts)).to.deep.equal([
      "ab",
      "c",
    ]);
  });

  it("gives a text the phase of its message, and takes no commentary for the answer", () => {
    const records = [
      { type: "message_start", phase: "final_answer" },
      { type: "message_start", phase: "commentary" },
      delta("Let me see."),
      { type: "completed", finalOutput: "42" },
    ];
    expect(fold(records).parts).to.deep.equal([
      { type: "text", text: "Let me see.", citations: [], phase: "commentary" },
      { type: "text", text: "42", citations: [] },
    ]);
  });

  it("has the usage of a run that failed, and whether it may pass later", () => {
    const error = { code: "run_failed", message: "The run failed.", retryable: true };
    const usage = { requests: 1, totalTokens: 5 };
    expect(fold([{ type: "error", error, usage }])).to.deep.equal({
      status: "failed",
      parts: [],
      error,
      usage,
    });
  });

  it("goes on with the same text after a model_request", () => {
    const view = fold([delta("a")]);
    expect(reduceRun(view, { type: "model_request", agent: { name: "A" } })).to.equal(view);
  });

  it("does not take a finished call for a later one with its id that awaits approval", () => {
    const toolCalls = [{ ...item, status: "ok" }, item];
    const paused = fold([progress("finished"), { type: "completed", toolCalls, interruptions: [item] }]);
    expect(outline(paused.parts)).to.deep.equal(["f ok", "f awaiting_approval"]);
  });

  describe("with an approval at the top", () => {
    const pay = { callId: "p1", name: "pay", kind: "function" };
    const inside = (stage) => progress("running", { event: { type: "tool_progress", item: pay, stage } });
    const pause = { type: "completed", interruptions: [{ ...pay, arguments: { sum: 5 }, approvalId: "a1" }] };

    it("moves it into the sub-agent that runs the call, with its arguments", () => {
      const { parts } = fold([progress("running"), pause, inside("running")]);
      expect(outline(parts)).to.deep.equal(["f running [pay running]"]);
      expect(parts[0].parts[0]).to.deep.include({ arguments: { sum: 5 }, approvalId: "a1" });
    });

    it("leaves it there if the sub-agent makes a call of its own with the same id", () => {
      const { parts } = fold([progress("running"), pause, inside("preparing"), inside("running")]);
      expect(outline(parts)).to.deep.equal(["f running [pay running]", "pay awaiting_approval"]);
    });
  });

  it("never throws on records with missing or wrong fields", () => {
    const types = [
      "text_delta",
      "reasoning_delta",
      "citation",
      "agent_updated",
      "tool_call",
      "tool_output",
      "tool_progress",
      "completed",
      "error",
    ];
    const field = fc.oneof(
      fc.jsonValue({ maxDepth: 2 }),
      fc.constantFrom(item, [item], "running", progress("running"), delta("a")),
    );
    const fields = Object.fromEntries(
      ["item", "delta", "stage", "event", "error", "toolCalls", "interruptions", "agent"].map((key) => [
        key,
        field,
      ]),
    );
    return check(
      fc.array(fc.record({ type: fc.constantFrom(...types), ...fields }, { requiredKeys: ["type"] })),
      (records) => {
        expect(fold([null, ...records]).parts).to.be.an("array");
      },
    );
  });

  it("is pure, skips unknown records and leaves no tool running, for random runs, options and cuts", () =>
    check(fc.tuple(runPlans, fc.nat(60)), async ([plan, cutAt]) => {
      const whole = await sent(startPlan(plan), { ...plan.options, holdText: cutAt % 2 === 0 });
      const records = whole.slice(0, cutAt).map(freeze);
      let view;
      for (const record of records) {
        const next = freeze(reduceRun(view, record));
        expect(reduceRun(view, record)).to.deep.equal(next);
        expect(reduceRun(next, { type: "from_the_future" })).to.equal(next);
        view = next;
      }
      const text = records.map((record) => `${JSON.stringify(record)}\n`).join("");
      const last = (await collect(readRunView(new Response(text)))).at(-1);
      if (records.length < whole.length) expect(last.status).to.equal("cut");
      else expect(last).to.deep.equal(view);

      const tools = ofType(everyPart(last.parts), "tool");
      expect(tools.map(({ state }) => state))
        .to.not.include("running")
        .and.not.include("preparing");
      expect(new Set(tools.map(({ callId }) => callId)).size).to.equal(tools.length);
      const waiting = tools.filter(({ state }) => state === "awaiting_approval").map(({ callId }) => callId);
      expect(waiting).to.have.members((records.at(-1)?.interruptions ?? []).map(({ callId }) => callId));
      const shown = ofType(last.parts, "text")
        .map((part) => part.text)
        .join("");
      expect(shown).to.equal(last.error?.code === "guardrail_tripped" ? "" : textOf(records));
    }));
});
