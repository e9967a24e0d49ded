import {
  getGlobalTraceProvider,
  RunContext,
  Runner,
  RunState,
  setTraceProcessors,
  setTracingDisabled,
} from "@openai/agents";
import { expect } from "chai";
import { collect, logged } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { defer } from "../support/resources.js";
import {
  ask,
  call,
  fail,
  gate,
  makeAgent,
  makeTool,
  nextTurn,
  start,
  stream,
  subAgent,
} from "../support/script.js";

/** Each scripted response costs 5 tokens. */
const cost = async (result) => {
  const { last } = await logged(result);
  return [last.spent.totalTokens, last.usage.totalTokens];
};
const withTools = (turns, options, tool = makeTool("f", nextTurn)) =>
  start(
    [...Array.from({ length: turns - 1 }, (_, index) => [ask(tool.name, `c${index}`)]), ["ok"]],
    { tools: [tool] },
    options,
  );
const helper = (options) =>
  subAgent(
    "helper",
    [
      [nextTurn, "a"],
      [nextTurn, "b"],
    ],
    {},
    options,
  );

describe("what a logged run has spent", () => {
  it("leaves out what came before a pause", async () => {
    const agent = makeAgent([[call("f", "c1")], ["ok"]], {
      tools: [makeTool("f", undefined, { needsApproval: true })],
    });
    const first = await stream(agent);
    expect(await cost(first)).to.deep.equal([5, 5]);
    const resume = async (signal) => {
      const state = await RunState.fromString(agent, first.state.toString());
      state.approve(state.getInterruptions()[0]);
      return stream(agent, { input: state, signal });
    };
    expect(await cost(resume(AbortSignal.abort()))).to.deep.equal([0, 5]);
    expect(await cost(resume())).to.deep.equal([5, 10]);
  });

  it("leaves out other runs on the same context, before it or beside it, logged or not", async () => {
    const context = new RunContext();
    expect(await cost(withTools(1, { context }))).to.deep.equal([5, 5]);
    const costs = await Promise.all([1, 2, 3, 3].map((turns) => cost(withTools(turns, { context }))));
    expect(costs.map(([spent]) => spent)).to.deep.equal([5, 10, 15, 15]);
    const unlogged = makeTool("f", async () => void (await collect(await withTools(2, { context }))));
    expect((await cost(withTools(2, { context }, unlogged)))[0]).to.equal(10);
  });

  for (const [name, options, beside] of [
    ["reports", {}, 25],
    ["does not report", { onStream() {} }, 15],
  ]) {
    it(`includes a sub-agent that ${name}, and beside other runs on the context only what is known to be its own`, async () => {
      expect(await cost(withTools(3, {}, helper(options)))).to.deep.equal([25, 25]);
      const context = new RunContext();
      const costs = await Promise.all(
        [
          withTools(3, { context }, helper(options)),
          withTools(2, { context }),
          withTools(9, { context }),
        ].map(cost),
      );
      expect(costs.map(([spent]) => spent)).to.deep.equal([beside, 10, 45]);
    });
  }

  it("includes the turns of a run that failed or was cancelled", async () => {
    expect(
      await cost(start([[call("f", "c1")], [fail(new Error("boom"))]], { tools: [makeTool("f")] })),
    ).to.deep.equal([5, 5]);
    const [held, controller] = [gate(), new AbortController()];
    held.reached.then(() => controller.abort());
    expect(await cost(withTools(2, { signal: controller.signal }, makeTool("f", held.tool)))).to.deep.equal([
      5, 5,
    ]);
  });

  it("includes the turns before a late adapter, once", async () => {
    const result = await withTools(3);
    await result.completed;
    expect(await cost(result)).to.deep.equal([15, 15]);
  });

  it("charges none of 200 runs on one context for another's tokens, when some are cancelled", async () => {
    const context = new RunContext();
    const play = async (index) => {
      const controller = new AbortController();
      const stop = () => index % 3 === 0 && controller.abort();
      const tool = subAgent("helper", [[...Array(index % 5).fill(nextTurn), stop, "a"]]);
      const { last } = await logged(withTools(2, { context, signal: controller.signal }, tool));
      return [last.type, last.spent.totalTokens];
    };
    for (const [type, spent] of await Promise.all(Array.from({ length: 200 }, (_, index) => play(index)))) {
      expect(spent).to.equal(type === "completed" ? 15 : 5);
    }
  });

  for (const status of ["completed", "incomplete"]) {
    it(`has the cached and reasoning tokens of a response that is ${status}`, async () => {
      const details = {
        input_tokens_details: { cached_tokens: 60 },
        output_tokens_details: { reasoning_tokens: 7 },
      };
      const usage = { input_tokens: 100, output_tokens: 20, total_tokens: 120, ...details };
      const ending = {
        type: `response.${status}`,
        response: { ...response("a").at(-1).response, status, usage },
      };
      const { last, outcome } = await logged(
        start([], { model: (await startProvider([response("a").with(-1, ending)])).responses }),
      );
      const expected = {
        requests: 1,
        inputTokens: 100,
        outputTokens: 20,
        totalTokens: 120,
        cachedTokens: 60,
        reasoningTokens: 7,
      };
      expect([last.spent, last.usage, outcome.usage]).to.deep.equal([expected, expected, expected]);
    });
  }

  it("comes with the last response's id, and the trace's only where tracing is on", async () => {
    expect((await logged(withTools(2))).last)
      .to.include({ lastResponseId: "response_2" })
      .and.not.have.property("traceId");
    // With no processor, a trace goes nowhere.
    setTraceProcessors([]);
    getGlobalTraceProvider().setDisabled(false);
    defer(() => setTracingDisabled(true));
    const traceId = `trace_${"1".repeat(32)}`;
    const traced = new Runner({ traceId, tracingDisabled: false }).run(makeAgent([["a"]]), "hi", {
      stream: true,
    });
    expect((await logged(traced)).last.traceId).to.equal(traceId);
  });
});
