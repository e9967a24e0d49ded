import { text } from "node:stream/consumers";
import { hostedMcpTool, toolSearchTool } from "@openai/agents";
import { expect } from "chai";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { ALL, parseLines } from "../support/observe.js";
import { call, fail, makeAgent, makeTool, numbered, start } from "../support/script.js";

const ndjson = (result, options) =>
  text(
    toRunOutputReadable(result, { emitErrors: true, onError() {}, ...options }).pipe(
      createNdjsonTransform(options),
    ),
  );
const secretsIn = (lines) => [...new Set(lines.match(/(?<=SECRET_)[A-Z]+/g))].sort();

describe("records", () => {
  const play = async (detail) => {
    const tools = [makeTool("pay", () => "paid", { needsApproval: true })];
    const handoffs = [makeAgent([["Pay?", call("pay", "c2", { sum: 5 })]], { name: "B", tools })];
    const scripts = [[call("find", "c1", { id: 7 })], [call("transfer_to_B", "h1")]];
    const result = await start(scripts, { tools: [makeTool("find")], handoffs });
    return { result, records: parseLines(await ndjson(result, { ...ALL, emitMessageStarts: true, detail })) };
  };
  const find = { callId: "c1", name: "find", kind: "function" };
  const pay = { callId: "c2", name: "pay", kind: "function" };

  it("hold exactly the public fields by default", async () => {
    expect((await play()).records).to.deep.equal([
      { type: "tool_call", item: { ...find, arguments: { id: 7 } } },
      { type: "tool_output", item: find, output: "ok", status: "ok" },
      { type: "agent_updated", agent: { name: "B" } },
      { type: "message_start" },
      { type: "text_delta", delta: "Pay?" },
      { type: "tool_call", item: { ...pay, arguments: { sum: 5 } } },
      {
        type: "completed",
        finalOutput: "",
        finishReason: "approval_required",
        lastAgent: { name: "B" },
        toolCalls: [
          { ...find, hasOutput: true, status: "ok" },
          { ...pay, hasOutput: false },
        ],
        interruptions: [{ ...pay, arguments: { sum: 5 } }],
      },
    ]);
  });

  it("add history, usage and each call's data at full detail", async () => {
    const { result, records } = await play("full");
    const plain = (await play()).records;
    expect(records[1].durationMs).to.be.a("number");
    delete records[1].durationMs;
    expect(records).to.deep.equal(
      plain.with(-1, {
        ...plain.at(-1),
        toolCalls: [
          { ...find, arguments: { id: 7 }, hasOutput: true, output: "ok", status: "ok" },
          { ...pay, arguments: { sum: 5 }, hasOutput: false },
        ],
        history: JSON.parse(JSON.stringify(result.history)),
        usage: {
          requests: 3,
          inputTokens: 9,
          outputTokens: 6,
          totalTokens: 15,
          cachedTokens: 0,
          reasoningTokens: 0,
        },
      }),
    );
  });

  const tripped = {
    name: "no",
    execute: async () => ({ tripwireTriggered: true, outputInfo: "SECRET_INFO" }),
  };
  const inputGuardrails = [{ name: "no", run: async () => ({ behavior: { type: "throwException" } }) }];
  const failures = [
    ["run_failed", "a model error", () => start([[fail(new Error("SECRET_ERROR"))]])],
    ["run_aborted", "an abort", () => start([["a"]], {}, { signal: AbortSignal.abort() })],
    ["guardrail_tripped", "an input guardrail", () => start([["a"]], { inputGuardrails: [tripped] })],
    ["guardrail_tripped", "an output guardrail", () => start([["a"]], { outputGuardrails: [tripped] })],
    [
      "guardrail_tripped",
      "a tool's guardrail",
      () => start([[call("f", "c1")]], { tools: [makeTool("f", undefined, { inputGuardrails })] }),
    ],
    ["max_turns", "max turns", () => start([[call("f", "c1")]], { tools: [makeTool("f")] }, { maxTurns: 1 })],
  ];
  for (const [code, cause, begin] of failures) {
    it(`end on a masked ${code} after ${cause}`, async () => {
      const lines = await ndjson(await begin());
      expect(parseLines(lines).at(-1).error).to.have.all.keys("code", "message").and.include({ code });
      expect(secretsIn(lines)).to.deep.equal([]);
    });
  }

  it("pass on a program's own event that happens to have the type model_request", async () => {
    const own = { type: "model_request", url: "/v1/responses" };
    expect(JSON.parse(await text(createNdjsonTransform().end(own)))).to.deep.equal(own);
  });

  it("end on consumer_too_slow after an overflow", async () => {
    const result = await start([numbered(9)]);
    const readable = toRunOutputReadable(result, { emitErrors: true, onError() {}, maxBufferedEvents: 2 });
    await result.completed;
    const records = parseLines(await text(readable.pipe(createNdjsonTransform())));
    expect(records.at(-1).error.code).to.equal("consumer_too_slow");
  });
});

describe("marked secrets", () => {
  const secretRun = (ending, options) => {
    const mcp = hostedMcpTool({
      serverLabel: "shop",
      serverUrl: "http://127.0.0.1/SECRET_URL",
      authorization: "SECRET_TOKEN",
      headers: { key: "SECRET_HEADER" },
      deferLoading: true,
    });
    const search = {
      type: "tool_search_call",
      arguments: { paths: ["shop"] },
      providerData: { call_id: "s1", execution: "client" },
    };
    const tools = [makeTool("find", () => "SECRET_OUTPUT"), mcp, toolSearchTool({ execution: "client" })];
    const input = [
      { role: "system", content: "SECRET_SYSTEM" },
      { role: "user", content: "hi" },
    ];
    return start(
      [[search], [call("find", "c1")], ending],
      { tools, instructions: "SECRET_INSTRUCTIONS" },
      { input, context: { key: "SECRET_CONTEXT" }, ...options },
    );
  };
  const broken = [fail(new Error("SECRET_ERROR"))];
  const allowed = [
    ["a completed run by default", ["ok"], {}, []],
    ["a completed run with tool events", ["ok"], ALL, ["OUTPUT"]],
    ["a completed run at full detail", ["ok"], { ...ALL, detail: "full" }, ["OUTPUT", "SYSTEM"]],
    ["a failed run by default", broken, {}, []],
    ["a failed run at full detail", broken, { detail: "full" }, ["ERROR"]],
  ];
  for (const [name, ending, options, expected] of allowed) {
    it(`show ${expected.join(" and ") || "nothing"} for ${name}`, async () => {
      const result = await secretRun(ending);
      expect(secretsIn(await ndjson(result, options))).to.deep.equal(expected);
      expect(secretsIn(JSON.stringify(result.history))).to.include.members(["TOKEN", "HEADER", "URL"]);
    });
  }

  it("leave out the state that an SDK error carries", async () => {
    const lines = await ndjson(await secretRun(["ok"], { maxTurns: 2 }), { detail: "full" });
    expect(parseLines(lines)[0].error).to.include({ name: "MaxTurnsExceededError" });
    expect(secretsIn(lines)).to.deep.equal([]);
  });

  it("leave out the credentials of an MCP tool inside a namespace", async () => {
    const output = [
      { type: "namespace", tools: [{ type: "mcp", server_label: "a", authorization: "SECRET_TOKEN" }] },
    ];
    const line = await text(
      createNdjsonTransform().end({ type: "tool_output", item: { kind: "tool_search" }, output }),
    );
    expect(JSON.parse(line).output).to.deep.equal([
      { type: "namespace", tools: [{ type: "mcp", server_label: "a" }] },
    ]);
  });
});
