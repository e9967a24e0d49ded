import { createRequire } from "node:module";
import { Agent } from "@openai/agents";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { z } from "zod";
import { ALL, collect, ofType, typesOf } from "../support/observe.js";
import { captureConsole } from "../support/resources.js";
import { call, gate, makeAgent, makeTool, ScriptModel, start, stream } from "../support/script.js";

describe("toRunOutputEvents", () => {
  it("yields the non-empty deltas and then one completed, by default", async () => {
    const result = await start([["Let me ", "", "look.", call("find", "c1", { id: 7 })], ["Found."]], {
      tools: [makeTool("find", () => ({ hit: true }))],
    });
    const events = await collect(toRunOutputEvents(result));
    expect(events).to.deep.equal([
      { type: "text_delta", delta: "Let me " },
      { type: "text_delta", delta: "look." },
      { type: "text_delta", delta: "Found." },
      {
        type: "completed",
        finalOutput: "Found.",
        history: result.history,
        lastAgent: result.lastAgent,
        toolCalls: [
          {
            callId: "c1",
            name: "find",
            kind: "function",
            arguments: { id: 7 },
            hasOutput: true,
            output: { hit: true },
            status: "ok",
          },
        ],
        finishReason: "stop",
        interruptions: [],
        usage: {
          requests: 2,
          inputTokens: 6,
          outputTokens: 4,
          totalTokens: 10,
          cachedTokens: 0,
          reasoningTokens: 0,
        },
      },
    ]);
  });

  it("yields a tool call while the tool runs, and then the very value it returned", async () => {
    const [held, value] = [gate(), new Map([[1, 2]])];
    const tools = [makeTool("find", (...args) => held.tool(...args).then(() => value))];
    const events = toRunOutputEvents(await start([[call("find", "c1", { id: 7 })], ["ok"]], { tools }), ALL);
    const described = { callId: "c1", name: "find", kind: "function", arguments: { id: 7 } };

    const { value: called } = await events.next();
    expect(called.item).to.deep.equal({ ...described, rawItem: call("find", "c1", { id: 7 }) });
    held.open();
    const { value: finished } = await events.next();
    expect(finished.output).to.equal(value);
    expect(finished.item).to.have.all.keys(called.item).and.deep.include(described);
  });

  const optional = {
    emitAgentUpdates: ["agent_updated", "text_delta"],
    emitToolCalls: ["tool_call", "text_delta"],
    emitToolOutputs: ["tool_output", "text_delta"],
    emitMessageStarts: ["message_start", "text_delta"],
  };
  for (const [option, expected] of Object.entries(optional)) {
    it(`adds only its own event for ${option}, and leaves completed as it is`, async () => {
      const play = async (options) => {
        const handoffs = [makeAgent([["ok"]], { name: "B" })];
        const scripts = [[call("find", "c1")], [call("transfer_to_B", "h1")]];
        return collect(
          toRunOutputEvents(await start(scripts, { handoffs, tools: [makeTool("find")] }), options),
        );
      };
      const events = await play({ [option]: true });
      expect(typesOf(events)).to.deep.equal([...expected, "completed"]);
      expect(JSON.stringify(events.at(-1))).to.equal(JSON.stringify((await play()).at(-1)));
    });
  }

  it("reports B and then A for handoffs from A to B to A, and no tool call", async () => {
    const a = makeAgent([[call("transfer_to_B", "h1")], ["back"]]);
    const b = makeAgent([[call("transfer_to_A", "h2")]], { name: "B", handoffs: [a] });
    a.handoffs.push(b);
    const events = await collect(toRunOutputEvents(await stream(a), ALL));
    expect(typesOf(events)).to.deep.equal(["agent_updated", "agent_updated", "text_delta", "completed"]);
    expect(events[0].agent).to.equal(b);
    expect(events[1].agent).to.equal(a);
    expect(events[3].toolCalls).to.deep.equal([]);
  });

  it("gives structured output as JSON text and as the parsed value", async () => {
    const outputType = z.object({ city: z.string() });
    const events = await collect(toRunOutputEvents(await start([['{"city":', '"Oslo"}']], { outputType })));
    expect(events.at(-1)).to.deep.include({
      finalOutput: '{"city":"Oslo"}',
      structuredOutput: { city: "Oslo" },
    });
  });

  it("completes on a tool's output where the agent stops at that tool", async () => {
    const config = { tools: [makeTool("find", () => "42")], toolUseBehavior: "stop_on_first_tool" };
    const [completed] = await collect(toRunOutputEvents(await start([[call("find", "c1")]], config)));
    expect(completed).to.include({ finalOutput: "42", finishReason: "stop" });
  });

  for (const [decision, runs] of [
    ["approve", 1],
    ["reject", 0],
  ]) {
    it(`pauses for approval and resumes after ${decision}, printing nothing`, async () => {
      const printed = captureConsole();
      const refund = makeTool("refund", () => "refunded", { needsApproval: true });
      const agent = makeAgent([[call("find", "c1")], [call("refund", "c2", { sum: 5 })], ['{"ok":true}']], {
        tools: [makeTool("find"), refund],
        outputType: z.object({ ok: z.boolean() }),
      });
      const first = await stream(agent);
      const paused = (await collect(toRunOutputEvents(first))).at(-1);
      expect(paused).to.include({ finalOutput: "", finishReason: "approval_required" });
      expect(paused).not.to.have.property("structuredOutput");

      first.state[decision](paused.interruptions[0]);
      const events = await collect(toRunOutputEvents(await stream(agent, { input: first.state }), ALL));
      expect(typesOf(events)).to.deep.equal(["tool_output", "text_delta", "completed"]);
      expect(ofType(events, "tool_output")[0].item).to.deep.include({
        name: "refund",
        arguments: { sum: 5 },
      });
      const finished = ({ toolCalls }) => toolCalls.map(({ name, hasOutput }) => `${name} ${hasOutput}`);
      expect(finished(events.at(-1))).to.deep.equal(["find true", "refund true"]);
      expect(finished(paused)).to.deep.equal(["find true", "refund false"]);
      expect(refund.runs).to.equal(runs);
      expect(printed).to.deep.equal([]);
    });
  }

  it("works through require(), with the SDK's CommonJS build", async () => {
    const require = createRequire(import.meta.url);
    const sdk = require("@openai/agents");
    sdk.setTracingDisabled(true);
    expect(sdk.Agent).not.to.equal(Agent);
    const result = await sdk.run(new sdk.Agent({ name: "A", model: new ScriptModel([["hi"]]) }), "x", {
      stream: true,
    });
    const events = await collect(require("run-output-stream").toRunOutputEvents(result));
    expect(typesOf(events)).to.deep.equal(["text_delta", "completed"]);
  });
});
