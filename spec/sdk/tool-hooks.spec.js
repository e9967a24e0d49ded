import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { reportProgress, toRunOutputEvents } from "run-output-stream";
import { ALL, brief, collect, drain, logged, ofType, sent, untilCollected } from "../support/observe.js";
import {
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeTool,
  nextTurn,
  ScriptModel,
  start,
  stream,
} from "../support/script.js";

const outputs = (calls) => calls.map(({ name, status, output }) => [name, status, output]);
const pay = () => makeTool("pay", () => ({ paid: 5 }));
const both = [[call("pay", "c1"), call("other", "c2")], ["ok"]];
const later = (action) => async () => nextTurn().then(action);

describe("a tool's duration", () => {
  it("is its own, beside a slower tool and after a handoff", async () => {
    const times = {};
    const timed = (name, ms) =>
      makeTool(name, async () => {
        const begun = performance.now();
        await sleep(ms);
        times[name] = performance.now() - begun;
      });
    const handoffs = [makeAgent(both, { name: "B", tools: [timed("pay", 10), timed("other", 300)] })];
    const { records } = await logged(start([[call("transfer_to_B", "h1")]], { handoffs }));
    const [fast, slow] = ofType(records, "tool_output").map(({ durationMs }) => durationMs);
    expect(fast).to.be.at.least(Math.floor(times.pay)).and.below(slow);
    expect(slow).to.be.at.least(Math.floor(times.other));
    expect(fast - times.pay).to.be.below(times.other - times.pay);
  });

  it("is known when the handoff to its agent waits in the stream behind 200 outputs", async () => {
    const handoffs = [makeAgent([[call("pay", "last")], ["ok"]], { name: "B", tools: [pay()] })];
    const calls = Array.from({ length: 200 }, (_, index) => call("pay", `c${index}`));
    const { records } = await logged(
      start([[...calls, call("transfer_to_B", "h1")]], { handoffs, tools: [pay()] }),
    );
    expect(ofType(records, "tool_output").at(-1))
      .to.nested.include({ "item.callId": "last" })
      .and.have.property("durationMs");
  });
});

describe("a tool that has finished", () => {
  for (const thrown of [new Error("postgres://SECRET"), "SECRET"]) {
    it(`keeps its output when a parallel tool throws ${typeof thrown === "string" ? "text" : "an Error"}, which is not an output`, async () => {
      const begin = () =>
        start(both, { tools: [pay(), makeTool("other", later(fail(thrown)), { errorFunction: null })] });
      const { last, outcome } = await logged(begin());
      expect(outputs(last.toolCalls)).to.deep.equal([
        ["pay", "ok", '{"paid":5}'],
        ["other", "failed", undefined],
      ]);
      expect(outcome.history.slice(1))
        .to.have.length(2)
        .and.containSubset([
          { type: "function_call", callId: "c1" },
          { type: "function_call_result", callId: "c1", output: { text: '{"paid":5}' } },
        ]);
      expect(JSON.stringify(await sent(begin(), ALL)))
        .to.include("paid")
        .and.not.include("SECRET");
    });
  }

  it("shows no exception when two throw at once, and keeps text that only looks like one", async () => {
    const moment = nextTurn();
    const throws = (name) =>
      makeTool(name, () => moment.then(fail(new TypeError(`SECRET ${name}`))), { errorFunction: null });
    const tools = [makeTool("pay", () => "Error: no such order"), throws("other"), throws("third")];
    const records = await sent(start([[...both[0], call("third", "c3")]], { tools }), ALL);
    expect(ofType(records, "tool_output")[0]).to.include({ status: "ok", output: "Error: no such order" });
    expect(JSON.stringify(records)).not.to.include("SECRET");
  });

  it("is told apart from one that a guardrail blocked, when the turn breaks off", async () => {
    const guard = (behavior) => [{ name: "no", run: later(() => ({ behavior })) }];
    const rejects = [
      { name: "no", run: async () => ({ behavior: { type: "rejectContent", message: "Not now." } }) },
    ];
    for (const [side, status] of [
      ["inputGuardrails", "not_run"],
      ["outputGuardrails", "ok"],
    ]) {
      const tools = [
        makeTool("pay", undefined, { inputGuardrails: rejects }),
        makeTool("other", () => "SECRET", { [side]: guard({ type: "throwException" }) }),
      ];
      const { last } = await logged(start(both, { tools }));
      expect(outputs(last.toolCalls)).to.deep.equal([
        ["pay", "not_run", "Not now."],
        ["other", status, undefined],
      ]);
    }
  });

  /** Starts `pay` and `other`, and returns the function that aborts the run once `pay` is done. */
  async function beside(other, reached, reason) {
    const controller = new AbortController();
    reached.then(nextTurn).then(() => controller.abort(reason));
    return start(both, { tools: [pay(), makeTool("other", other)] }, { signal: controller.signal });
  }

  it("has its value in the log after a cancel, and the cancelled tool has no output", async () => {
    const held = gate();
    const { last, records } = await logged(beside(held.tool, held.reached));
    expect(outputs(last.toolCalls)).to.deep.equal([
      ["pay", "ok", { paid: 5 }],
      ["other", undefined, undefined],
    ]);
    expect(ofType(records, "tool_output")).to.have.length(1);
  });

  it("is waited for by the log when it ignores the cancel", async () => {
    const reached = deferred();
    const { last } = await logged(beside(() => reached.resolve() ?? sleep(50, "late"), reached.promise));
    expect(outputs(last.toolCalls)[1]).to.deep.equal(["other", "ok", "late"]);
  });

  it("has its text in the log when another outlasts toolGraceMs", async () => {
    const reached = deferred();
    const { last } = await logged(
      beside(() => reached.resolve() ?? new Promise(() => {}), reached.promise),
      { toolGraceMs: 5 },
    );
    expect(outputs(last.toolCalls)).to.deep.equal([
      ["pay", "ok", '{"paid":5}'],
      ["other", undefined, undefined],
    ]);
  });

  it("does not take an abort's reason for the output of a tool that threw it", async () => {
    const [held, controller] = [gate(), new AbortController()];
    const tools = [makeTool("pay", held.tool), makeTool("other", () => new Promise(() => {}))];
    held.reached.then(() => controller.abort("SECRET"));
    const { last } = await logged(start(both, { tools }, { signal: controller.signal }), { toolGraceMs: 20 });
    expect(last.toolCalls.map(({ hasOutput }) => hasOutput)).to.deep.equal([false, false]);
  });

  it("comes before a loop's AbortError, which does not wait for the other", async () => {
    const reached = deferred();
    const result = await beside(
      () => reached.resolve() ?? new Promise(() => {}),
      reached.promise,
      Object.create(null),
    );
    const { events, error } = await drain(toRunOutputEvents(result, ALL));
    expect(events.map(brief)).to.deep.equal(["pay tool_call", "other tool_call", "pay ok"]);
    expect(error.name).to.equal("AbortError");
  });
});

describe("the hooks on an agent that many runs share", () => {
  /** Every run makes the same call, and its tool knows the run only by its context. */
  function sharedAgent(execute) {
    const getStreamedResponse = (request) =>
      new ScriptModel([request.input.length > 1 ? ["ok"] : [call("f", "same")]]).getStreamedResponse(request);
    return makeAgent([], { model: { getStreamedResponse }, tools: [makeTool("f", execute)] });
  }
  const listeners = (agent) =>
    agent.eventEmitter.listenerCount("agent_tool_start") + agent.eventEmitter.listenerCount("agent_tool_end");

  it("are one pair for 100 runs at once, and no run hears another's tool", async () => {
    let most = 0;
    const agent = sharedAgent(async (_args, { context }, details) => {
      reportProgress(details, context);
      await sleep(context % 7);
      most = Math.max(most, listeners(agent));
      reportProgress(details, context);
      return context;
    });
    const play = async (context) =>
      collect(toRunOutputEvents(await stream(agent, { context }), { ...ALL, emitToolProgress: true }));
    const runs = await Promise.all(Array.from({ length: 100 }, (_, index) => play(index + 1)));
    for (const [index, events] of runs.entries()) {
      const own = `f running ${index + 1}`;
      expect(events.slice(0, -2).map(brief)).to.deep.equal([
        "f tool_call",
        "f running",
        own,
        own,
        "f finished",
        "f ok",
      ]);
    }
    expect([most, listeners(agent)]).to.deep.equal([2, 0]);
  });

  it("hold on to no run afterwards, however it ended", async () => {
    const agent = sharedAgent((_args, { context }) => context.controller?.abort());
    const play = async (controller) => {
      const result = await stream(agent, { context: { controller }, signal: controller?.signal });
      await logged(result);
      return new WeakRef(result.state);
    };
    await untilCollected([await play(), await play(new AbortController())]);
    expect(listeners(agent)).to.equal(0);
  });
});
