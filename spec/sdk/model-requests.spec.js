import { RunState } from "@openai/agents";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { ALL, collect, logged, ofType, sent, typesOf } from "../support/observe.js";
import { anthropic, anthropicText, chunk, gemini, response, startProvider } from "../support/provider.js";
import { defer } from "../support/resources.js";
import {
  ask,
  call,
  emit,
  fail,
  gate,
  makeAgent,
  makeTool,
  start,
  stream,
  subAgent,
} from "../support/script.js";

const REQUESTS = { emitModelRequests: true };
const FIVE = {
  requests: 1,
  inputTokens: 3,
  outputTokens: 2,
  totalTokens: 5,
  cachedTokens: 0,
  reasoningTokens: 0,
};
const NONE = { ...FIVE, requests: 0, inputTokens: 0, outputTokens: 0, totalTokens: 0 };

const requestsOf = async (result) => ofType(await sent(result, REQUESTS), "model_request");
const modelsAndUsage = (records) =>
  ofType(records, "model_request").map(({ model, usage }) => [model, usage]);
/** Names the model in a Responses stream's first and last events. */
const from = (model, events) =>
  events.map((event) => (event.response ? { ...event, response: { ...event.response, model } } : event));
const chatUsage = { choices: [], usage: { prompt_tokens: 3, completion_tokens: 2, total_tokens: 5 } };
const unauthorized = (res) => res.writeHead(401).write("{}");
const functionCall = (name) => ({ type: "function_call", id: "fc_1", call_id: "c1", name, arguments: "{}" });

/** Stops `performance.now()`, and returns a function that makes a step which moves it on. */
function stopClock() {
  let now = 0;
  performance.now = () => now;
  defer(() => delete performance.now);
  return (ms) => async () => {
    await new Promise(setImmediate);
    now += ms;
    return "ok";
  };
}

describe("model_request", () => {
  it("comes only with emitModelRequests, after a response's text and before its calls", async () => {
    const begin = () => start([["Wait.", call("f", "c1")], ["ok"]], { tools: [makeTool("f")] });
    expect(typesOf(await sent(begin(), ALL))).not.to.include("model_request");
    expect(typesOf(await sent(begin(), { ...ALL, ...REQUESTS }))).to.deep.equal([
      ...["text_delta", "model_request", "tool_call", "tool_output"],
      ...["text_delta", "model_request", "completed"],
    ]);
  });

  it("has the agent itself as an event, and only its name as a record", async () => {
    const agent = makeAgent([["a"], ["a"]]);
    const [event] = ofType(await collect(toRunOutputEvents(await stream(agent), REQUESTS)), "model_request");
    const [{ durationMs, ...record }] = await requestsOf(stream(agent));
    expect(event).to.have.all.keys("type", "agent", "usage", "durationMs").and.include({ agent });
    expect(record).to.deep.equal({ type: "model_request", agent: { name: "A" }, usage: FIVE });
  });

  const [claudeStart, ...claudeRest] = anthropic("end_turn", anthropicText("a"));
  const claude = [
    { ...claudeStart, message: { ...claudeStart.message, model: "claude-dated" } },
    ...claudeRest,
  ];
  const answers = [
    ["responses", "gpt-dated", from("gpt-dated", response("a"))],
    ["responses", "gpt-at-the-end", response("a").with(-1, from("gpt-at-the-end", response("a")).at(-1))],
    [
      "chat",
      "llama:8b",
      [
        { ...chunk({ content: "a" }, "stop"), model: "llama:8b" },
        { ...chatUsage, model: "" },
      ],
    ],
    ["anthropic", "claude-dated", claude],
    ["google", "gemini-2.5-flash", [gemini([{ text: "a" }], "STOP")]],
  ];
  for (const [api, name, answer] of answers) {
    it(`has the model ${name} and its usage from ${api}`, async () => {
      const { [api]: model } = await startProvider([answer]);
      expect(modelsAndUsage(await requestsOf(start([], { model })))).to.deep.equal([[name, FIVE]]);
    });
  }

  it("names each agent and its own model across a handoff", async () => {
    const { responses: model } = await startProvider([
      from("small", response(functionCall("transfer_to_B"))),
      from("large", response("a")),
    ]);
    const requests = await requestsOf(start([], { model, handoffs: [makeAgent([], { name: "B", model })] }));
    expect(requests.map((request) => `${request.agent.name} ${request.model}`)).to.deep.equal([
      "A small",
      "B large",
    ]);
  });

  const ending = (status) => ({
    type: `response.${status}`,
    response: { ...response("a").at(-1).response, status },
  });
  const failures = [
    ["responses", "has failed", from("gpt", response("a").with(-1, ending("failed"))), ["gpt", FIVE]],
    ["responses", "is incomplete from its first event", from("gpt", [ending("incomplete")]), ["gpt", FIVE]],
    ["responses", "is cut", from("gpt", response("a").slice(0, -1)), ["gpt", NONE]],
    ["responses", "is a 401", unauthorized, [undefined, NONE]],
    [
      "chat",
      "is empty at the token limit",
      [{ ...chunk({}, "length"), model: "gpt" }, chatUsage],
      ["gpt", FIVE],
    ],
    ["chat", "ends on an error", [chunk({ content: "a" }, "error"), chatUsage], [undefined, FIVE]],
    [
      "anthropic",
      "is overloaded",
      [claude[0], { type: "error", error: { type: "overloaded_error", message: "No." } }],
      ["claude-dated", NONE],
    ],
  ];
  for (const [api, what, answer, expected] of failures) {
    it(`comes once, with what the run spent, for a response from ${api} that ${what}`, async () => {
      const { [api]: model } = await startProvider([answer]);
      const { records, last } = await logged(start([], { model }));
      expect(modelsAndUsage(records)).to.deep.equal([expected]);
      expect(last).to.deep.include({ type: "error", spent: expected[1] });
    });
  }

  it("does not give a request that was refused the model of the one before", async () => {
    const { responses: model } = await startProvider([
      from("gpt", response(functionCall("f"))),
      unauthorized,
    ]);
    expect(modelsAndUsage(await requestsOf(start([], { model, tools: [makeTool("f")] })))).to.deep.equal([
      ["gpt", FIVE],
      [undefined, NONE],
    ]);
  });

  it("comes once for a stream that breaks after its whole response", async () => {
    const error = { type: "error", error: { code: "server_error", message: "No." } };
    const { responses: model } = await startProvider([[...response("a"), error]]);
    expect(modelsAndUsage(await requestsOf(start([], { model })))).to.deep.equal([[undefined, FIVE]]);
  });

  it("comes for each attempt where a response starts again", async () => {
    const result = start([["a", emit({ type: "response_started" }), "b"]]);
    expect((await requestsOf(result)).map(({ usage }) => usage)).to.deep.equal([NONE, FIVE]);
  });

  it("comes for a response that is cancelled midway, and not for a run that made no request", async () => {
    const [held, controller] = [gate(), new AbortController()];
    held.reached.then(() => setImmediate(() => controller.abort()));
    const cancelled = await requestsOf(start([["a", held.model]], {}, { signal: controller.signal }));
    expect(modelsAndUsage(cancelled)).to.deep.equal([[undefined, NONE]]);
    expect(await requestsOf(start([["a"]], { instructions: fail(new Error("boom")) }))).to.deep.equal([]);
  });

  it("comes only for this run's requests after a pause", async () => {
    const agent = makeAgent([[call("f", "c1")], ["ok"]], {
      tools: [makeTool("f", undefined, { needsApproval: true })],
    });
    const paused = await stream(agent);
    expect(await requestsOf(paused)).to.have.length(1);
    const state = await RunState.fromString(agent, paused.state.toString());
    state.approve(state.getInterruptions()[0]);
    expect(await requestsOf(stream(agent, { input: state }))).to.have.length(1);
  });

  it("is in a log for each response of a run that was cancelled before we read it", async () => {
    const [held, controller] = [gate(), new AbortController()];
    const scripts = [[call("f", "c1")], [call("f", "c2")], [held.model]];
    const result = await start(scripts, { tools: [makeTool("f")] }, { signal: controller.signal });
    await held.reached;
    controller.abort();
    const { records } = await logged(result);
    expect(ofType(records, "model_request").map(({ usage }) => usage)).to.deep.equal([FIVE, FIVE]);
  });

  it("is in a log for a sub-agent, also for its failed response, and reaches a client with emitToolProgress", async () => {
    const clerk = () =>
      subAgent("clerk", [[call("f", "c1")], ["a", fail(new Error("boom"))]], { tools: [makeTool("f")] });
    const begin = () => start([[ask("clerk", "s1")], ["ok"]], { tools: [clerk()] });
    const inside = (records) =>
      ofType(
        records.flatMap(({ event }) => event ?? []),
        "model_request",
      ).map(({ agent, usage }) => [agent.name, usage]);
    const expected = [
      ["clerk", FIVE],
      ["clerk", NONE],
    ];
    const { records, last } = await logged(begin());
    expect(inside(records)).to.deep.equal(expected);
    expect(last.spent.totalTokens).to.equal(15);
    expect(inside(await sent(begin(), { ...REQUESTS, emitToolProgress: true }))).to.deep.equal(expected);
    expect(inside(await sent(begin(), { emitToolProgress: true }))).to.deep.equal([]);
  });

  it("times a request with its wait for the first byte, and without the tools before it", async () => {
    const pass = stopClock();
    const slowToStart = (agent, ms) => {
      const answer = agent.getStreamedResponse.bind(agent);
      agent.getStreamedResponse = async function* (request) {
        await pass(ms)();
        yield* answer(request);
      };
      return agent;
    };
    const clerk = subAgent("clerk", [], { model: slowToStart(makeAgent([[pass(3), "a"]]).model, 40) });
    const agent = makeAgent([[pass(1), call("f", "c1")], [pass(2), ask("clerk", "s1")], ["ok"]], {
      tools: [makeTool("f", pass(1000)), clerk],
    });
    slowToStart(agent.model, 10);
    const { records } = await logged(stream(agent));
    const requests = ofType(
      records.map((record) => record.event ?? record),
      "model_request",
    );
    expect(requests.map(({ durationMs }) => durationMs)).to.deep.equal([11, 12, 43, 10]);
  });
});
