import { handoff, hostedMcpTool, MemorySession, RunState } from "@openai/agents";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { ALL, collect, drain, ofType, typesOf } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { call, deferred, fail, makeAgent, makeTool, nextTurn, start, stream } from "../support/script.js";

const echo = () => makeTool("echo", ({ n }) => `out ${n}`);
const eventsOf = async (result) => collect(toRunOutputEvents(await result, ALL));
const summary = (events) => events.at(-1).toolCalls.map(({ callId, output }) => `${callId}: ${output}`);
const filtered = (agent, change = () => []) =>
  handoff(agent, {
    inputFilter: (data) => ({
      ...data,
      preHandoffItems: change(data.preHandoffItems),
      newItems: change(data.newItems),
    }),
  });

describe("a run's tool calls", () => {
  it("keeps parallel calls in call order, whichever finishes first", async () => {
    const second = deferred();
    const tools = [
      makeTool("slow", () => second.promise),
      makeTool("fast", () => second.resolve("late") ?? "early"),
    ];
    const events = await eventsOf(start([[call("slow", "c1"), call("fast", "c2")], ["ok"]], { tools }));
    expect(summary(events)).to.deep.equal(["c1: late", "c2: early"]);
  });

  it("gives each event once when the SDK streams an item again", async () => {
    const result = await start([[call("echo", "c1")], [nextTurn, "ok"]], { tools: [echo()] });
    let repeats = 0;
    const { events } = await drain(toRunOutputEvents(result, ALL), ({ type }) => {
      if (type !== "tool_output" || repeats++ > 0) return;
      for (const item of result.newItems)
        result._addItem({ type: "run_item_stream_event", name: "tool_called", item });
    });
    expect(typesOf(events)).to.deep.equal(["tool_call", "tool_output", "text_delta", "completed"]);
  });

  it("keeps apart two agents' calls with one id", async () => {
    const b = makeAgent([[call("echo", "c1", { n: 2 })], ["ok"]], { name: "B", tools: [echo()] });
    const scripts = [[call("echo", "c1", { n: 1 })], [call("transfer_to_B", "h1")]];
    const events = await eventsOf(start(scripts, { tools: [echo()], handoffs: [b] }));
    expect(summary(events)).to.deep.equal(["c1: out 1", "c1: out 2"]);
    expect(ofType(events, "tool_output").map(({ item }) => item.arguments.n)).to.deep.equal([1, 2]);
  });

  it("keeps invalid JSON arguments as text", async () => {
    const events = await eventsOf(start([[call("echo", "c1", '{"n":')], ["ok"]], { tools: [echo()] }));
    expect(events[0].item.arguments).to.equal('{"n":');
    expect(events.at(-1).toolCalls[0]).to.include({ arguments: '{"n":', hasOutput: true });
  });

  for (const keeper of ["the input", "a Session"]) {
    it(`leaves out the calls of earlier turns in ${keeper}`, async () => {
      const scripts = [[call("echo", "c1", { n: 1 })], ["one"], [call("echo", "c1", { n: 2 })], ["two"]];
      const agent = makeAgent(scripts, { tools: [echo()] });
      const session = keeper === "a Session" ? new MemorySession() : undefined;
      const { history } = (await eventsOf(stream(agent, { session }))).at(-1);
      const input = session ? "more" : [...history, { role: "user", content: "more" }];
      expect(summary(await eventsOf(stream(agent, { session, input })))).to.deep.equal(["c1: out 2"]);
    });
  }

  it("keeps the calls that compaction removed from history", async () => {
    const scripts = [[call("echo", "c1", { n: 1 })], [{ type: "compaction", encrypted_content: "x" }, "ok"]];
    const events = await eventsOf(start(scripts, { tools: [echo()] }));
    expect(typesOf(events.at(-1).history)).not.to.include("function_call");
    expect(summary(events)).to.deep.equal(["c1: out 1"]);
  });

  it("keeps the calls that an input filter erased, even in the turn of the handoff", async () => {
    const handoffs = [filtered(makeAgent([["ok"]], { name: "B" }))];
    const scripts = [
      [call("echo", "c1", { n: 1 })],
      [call("echo", "c2", { n: 2 }), call("transfer_to_B", "h1")],
    ];
    const events = await eventsOf(start(scripts, { tools: [echo()], handoffs }));
    expect(typesOf(events).join(" ")).to.equal(
      "tool_call tool_output tool_call tool_output agent_updated text_delta completed",
    );
    expect(typesOf(events.at(-1).history)).not.to.include("function_call");
    expect(summary(events)).to.deep.equal(["c1: out 1", "c2: out 2"]);
  });

  it("repeats nothing after a failure when a filter has replaced the items with copies", async () => {
    const copy = (items) =>
      items.map((item) => Object.assign(Object.create(Object.getPrototypeOf(item)), item));
    const handoffs = [filtered(makeAgent([[fail(new Error("boom"))]], { name: "B" }), copy)];
    const result = await start([[call("echo", "c1")], [call("transfer_to_B", "h1")]], {
      tools: [echo()],
      handoffs,
    });
    const { events } = await drain(toRunOutputEvents(result, ALL));
    expect(typesOf(events)).to.deep.equal(["tool_call", "tool_output", "agent_updated"]);
  });

  it("keeps the calls before a filter and a pause, through a serialised state", async () => {
    const tools = [makeTool("pay", () => "paid", { needsApproval: true })];
    const handoffs = [filtered(makeAgent([[call("pay", "c2")], ["ok"]], { name: "B", tools }))];
    const agent = makeAgent([[call("echo", "c1", { n: 1 })], [call("transfer_to_B", "h1")]], {
      tools: [echo()],
      handoffs,
    });
    const first = await stream(agent);
    await eventsOf(first);
    const state = await RunState.fromString(agent, first.state.toString());
    state.approve(state.getInterruptions()[0]);
    const events = await eventsOf(stream(agent, { input: state }));
    expect(typesOf(events)).to.deep.equal(["tool_output", "text_delta", "completed"]);
    expect(summary(events)).to.deep.equal(["c1: out 1", "c2: paid"]);
  });

  it("does not repeat the calls before the pause when the resumed run fails", async () => {
    const tools = [echo(), makeTool("pay", () => "paid", { needsApproval: true })];
    const agent = makeAgent([[call("echo", "c1"), call("pay", "c2")], [fail(new Error("boom"))]], { tools });
    const first = await stream(agent);
    first.state.approve((await eventsOf(first)).at(-1).interruptions[0]);
    const { events } = await drain(toRunOutputEvents(await stream(agent, { input: first.state }), ALL));
    expect(events.map(({ type, item }) => `${type} ${item.name}`)).to.deep.equal(["tool_output pay"]);
  });

  it("gives each event once for a run that finished before it was adapted", async () => {
    const result = await start([[call("echo", "c1", { n: 1 })], ["ok"]], { tools: [echo()] });
    await result.completed;
    const events = await eventsOf(result);
    expect(typesOf(events)).to.deep.equal(["tool_call", "tool_output", "text_delta", "completed"]);
    expect(summary(events)).to.deep.equal(["c1: out 1"]);
  });

  it("shows a hosted MCP call under its tool's name, and no listing or approval as a call", async () => {
    const mcp = { server_label: "shop", name: "buy", arguments: '{"n":1}' };
    const provider = await startProvider([
      response(
        { type: "mcp_list_tools", id: "l1", server_label: "shop", tools: [] },
        { type: "mcp_approval_request", id: "a1", ...mcp },
      ),
      response({ type: "mcp_call", id: "m1", ...mcp, output: "bought" }, "ok"),
    ]);
    const tools = [
      hostedMcpTool({ serverLabel: "shop", serverUrl: "http://127.0.0.1/", requireApproval: "always" }),
    ];
    const agent = makeAgent([], { model: provider.responses, tools });
    const first = await stream(agent);
    const [paused] = await eventsOf(first);
    expect(paused).to.deep.include({ finishReason: "approval_required", toolCalls: [] });

    first.state.approve(paused.interruptions[0]);
    const events = await eventsOf(stream(agent, { input: first.state }));
    expect(typesOf(events)).to.deep.equal(["text_delta", "tool_call", "tool_output", "completed"]);
    expect(events.at(-1).toolCalls).to.deep.equal([
      {
        callId: "m1",
        name: "buy",
        kind: "hosted",
        arguments: { n: 1 },
        hasOutput: true,
        output: "bought",
        status: "ok",
      },
    ]);
  });
});
