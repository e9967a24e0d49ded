import { readFileSync } from "node:fs";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { reduceRun } from "run-output-stream/client";
import { z } from "zod";
import {
  ALL,
  collect,
  drain,
  EVERYTHING,
  logged,
  ofType,
  sent,
  textOf,
  typesOf,
} from "../support/observe.js";
import { anthropic, anthropicText, chunk, gemini, response, startProvider } from "../support/provider.js";
import { ask, call, emit, gate, makeTool, message, nextTurn, start, subAgent } from "../support/script.js";

const begin = async (api, answers, config, options) =>
  start([], { model: (await startProvider(answers))[api], ...config }, options);

function beginCase(name, ...rest) {
  const lines = readFileSync(new URL(`cases/${name}.jsonl`, import.meta.url), "utf8");
  return begin(name.split("-")[0], [lines.trim().split("\n").map(JSON.parse)], ...rest);
}

/** The text, the reasoning, and the finish reason or error code. */
async function told(result) {
  const records = await sent(result, EVERYTHING);
  const { finishReason, error } = records.at(-1);
  return [textOf(records), textOf(records, "reasoning_delta"), finishReason ?? error.code];
}

describe("a provider's stream", () => {
  const cases = {
    "anthropic-thinking-token-limit": ["Your parcel is", "Look it up.", "length"],
    "anthropic-compaction": ["Good evening.", "", "stop"],
    "responses-filtered-whole": ["", "", "refused"],
    "chat-content-parts": ["Good morning.", "A greeting.", "stop"],
    "chat-finish-error": ["Your parcel is", "", "run_failed"],
    "chat-text-then-refusal": ["First, ", "", "content_filter"],
    "responses-no-deltas": ["It has shipped.", "", "stop"],
    "responses-refusal": ["", "", "refused"],
    "responses-search-statuses": ["Until six.", "", "stop"],
    "responses-token-limit": ["Your parcel is", "", "incomplete"],
  };
  for (const [name, expected] of Object.entries(cases)) {
    it(`ends on ${expected[2]} for ${name}`, async () =>
      expect(await told(beginCase(name))).to.deep.equal(expected));
  }

  it("keeps Claude's summary of the history out of the answer, and in the history", async () => {
    const { last, outcome } = await logged(beginCase("anthropic-compaction"));
    expect(last.finalOutput).to.equal("Good evening.");
    expect(JSON.stringify(outcome.history)).to.include("TULIP");
  });

  it("keeps a summary off the wire when a call follows it, and when a sub-agent's model wrote it", async () => {
    const summary = [
      { type: "compaction", content: null },
      { type: "compaction_delta", content: "TULIP" },
    ];
    const use = [
      { type: "tool_use", id: "c1", name: "f", input: {} },
      { type: "input_json_delta", partial_json: "{}" },
    ];
    const answers = [
      anthropic("tool_use", summary, use),
      anthropic("end_turn", summary, anthropicText("Done.")),
    ];
    const inner = subAgent("inner", [], {
      model: (await startProvider(answers)).anthropic,
      tools: [makeTool("f")],
    });
    for (const result of [
      () => begin("anthropic", answers, { tools: [makeTool("f")] }),
      () => start([[ask("inner", "s1")], ["ok"]], { tools: [inner] }),
    ]) {
      expect(JSON.stringify(await sent(result(), EVERYTHING)))
        .to.include("Done.")
        .and.not.include("TULIP");
    }
  });

  it("cites each URL of a list at the top of the chunks once", async () => {
    const records = await sent(beginCase("chat-top-level-citations"), EVERYTHING);
    expect(ofType(records, "citation").map(({ citation }) => citation.url)).to.deep.equal([
      "https://example.org/height",
      "https://example.org/age",
    ]);
  });

  it("counts reasoning as output where the provider has it only in the total", async () => {
    const { last } = await logged(beginCase("chat-reasoning-outside-completion"));
    for (const usage of [last.usage, last.spent])
      expect(usage).to.include({ outputTokens: 44, reasoningTokens: 40, totalTokens: 54 });
  });

  it("keeps the provider's message and code of a response.error", async () => {
    const failed = { type: "response.error", message: "Try later.", code: "overloaded" };
    const { last } = await logged(begin("responses", [response("a").with(-1, failed)]));
    expect(last.error).to.deep.include({
      code: "run_failed",
      message: "Try later.",
      provider: { code: "overloaded" },
    });
  });

  for (const [api, header] of [
    ["responses", "x-request-id"],
    ["anthropic", "request-id"],
  ]) {
    it(`logs the status, code and request id of a refused request on ${api}, and sends none of them`, async () => {
      const error = { type: "bad_key", code: "bad_key", message: "No." };
      const refuse = (res) =>
        res
          .writeHead(401, { "content-type": "application/json", [header]: "req_1" })
          .write(JSON.stringify({ type: "error", error }));
      const { last } = await logged(begin(api, [refuse]));
      expect(last.error.provider).to.deep.equal({ status: 401, code: "bad_key", requestId: "req_1" });
      expect((await sent(begin(api, [refuse]))).at(-1).error).to.have.all.keys("code", "message");
    });
  }

  it("shows a call once that repeats its id and arguments, since it runs once", async () => {
    const piece = (index) => ({ index, id: "c1", function: { name: "f", arguments: "{}" } });
    const answers = [
      [chunk({ tool_calls: [piece(0), piece(1)] }, "tool_calls")],
      [chunk({ tool_calls: [piece(0)] }, "tool_calls")],
      [chunk({ content: "ok" }, "stop")],
    ];
    const tool = makeTool("f");
    const records = await sent(begin("chat", answers, { tools: [tool] }), EVERYTHING);
    expect([
      ofType(records.reduce(reduceRun, undefined).parts, "tool").length,
      textOf(records, "tool_progress"),
      tool.runs,
    ]).to.deep.equal([1, "{}", 1]);
  });

  const withLast = (change) => response("a").with(-1, change(response("a").at(-1)));
  const withMessage = (fields) =>
    withLast((last) => ({
      ...last,
      response: { ...last.response, output: [{ ...last.response.output[0], ...fields }] },
    }));
  const failed = (error) =>
    withLast(() => ({ type: "response.failed", response: { id: "r", status: "failed", error } }));
  const overloaded = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };
  const refusal = { type: "refusal", refusal: "No." };
  const others = [
    ["anthropic", "a normal end", anthropic("end_turn", anthropicText("a")), "stop"],
    ["anthropic", "a refusal after text", anthropic("refusal", anthropicText("a")), "content_filter"],
    ["anthropic", "a stream that is cut", anthropic(undefined, anthropicText("a")), "unknown"],
    ["anthropic", "an error event", [...anthropic(undefined, anthropicText("a")), overloaded], "run_failed"],
    ["google", "a normal end", [gemini([{ text: "a" }], "STOP")], "stop"],
    ["google", "a token limit", [gemini([{ text: "a" }], "MAX_TOKENS")], "length"],
    ["google", "a safety block", [gemini([{ text: "a" }]), gemini([], "SAFETY")], "content_filter"],
    ["google", "a malformed call", [gemini([{ text: "a" }], "MALFORMED_FUNCTION_CALL")], "run_failed"],
    ["google", "a stream that is cut", [gemini([{ text: "a" }])], "unknown"],
    ["chat", "a reason in capitals", [chunk({ content: "a" }, "MAX_TOKENS")], "length"],
    ["chat", "an error and then a stop", [chunk({ content: "a" }, "error"), chunk({}, "stop")], "run_failed"],
    ["responses", "a message marked incomplete", withMessage({ status: "incomplete" }), "length"],
    [
      "responses",
      "a refusal after text",
      withMessage({ content: [{ type: "output_text", text: "a" }, refusal] }),
      "content_filter",
    ],
    ["responses", "a failure without a message", failed(null), "run_failed"],
  ];
  for (const [api, name, answer, ending] of others) {
    it(`ends on ${ending} for ${name} from ${api}`, async () => {
      expect(await told(begin(api, [answer]))).to.deep.equal(["a", "", ending]);
    });
  }

  const messages = [
    ["responses", failed({ code: "server_error", message: "Overloaded" })],
    [
      "chat",
      [chunk({ content: "a" }), { choices: [{ index: 0, finish_reason: "error", error: overloaded.error }] }],
    ],
    ["anthropic", [...anthropic(undefined, anthropicText("a")), overloaded]],
    ["responses", withLast(() => ({ type: "error", code: "server_error", message: "Overloaded" }))],
  ];
  for (const [api, answer] of messages) {
    it(`throws the provider's own message for ${answer.at(-1).type ?? "a failure"} from ${api}, and masks it for a client`, async () => {
      expect((await drain(toRunOutputEvents(await begin(api, [answer])))).error.message).to.equal(
        "Overloaded",
      );
      expect((await sent(begin(api, [answer]))).at(-1).error.message).to.equal("The run failed.");
    });
  }

  it("gives a refusal's words as the message, and throws the SDK's own error", async () => {
    const error = { code: "refused", message: "I cannot help with that." };
    expect(await sent(beginCase("responses-refusal"))).to.deep.equal([{ type: "error", error }]);
    const result = await beginCase("responses-refusal");
    expect((await drain(toRunOutputEvents(result))).error).to.equal(result.error);
  });

  it("is incomplete when the SDK throws for an empty or half-written answer at the token limit", async () => {
    expect(await told(begin("chat", [[chunk({}, "length")]]))).to.deep.equal(["", "", "incomplete"]);
    const outputType = z.object({ city: z.string() });
    for (const reason of ["length", "content_filter"]) {
      expect((await told(begin("chat", [[chunk({ content: '{"ci' }, reason)]], { outputType })))[2]).to.equal(
        "incomplete",
      );
    }
  });

  it("is refused when an answer is blocked whole", async () => {
    const blocked = [gemini([], "SAFETY")];
    expect((await told(begin("google", [blocked, blocked], {}, { maxTurns: 2 })))[2]).to.equal("refused");
  });

  it("goes by the last response when an earlier one failed", async () => {
    const answers = [[chunk({}, "error")], [chunk({ content: "a" }, "stop")]];
    expect(await told(begin("chat", answers))).to.deep.equal(["a", "", "stop"]);
  });

  it("reads Gemini's thoughts, and reasoning_text", async () => {
    const thinking = [gemini([{ text: "Hm.", thought: true }]), gemini([{ text: "a" }], "STOP")];
    expect(await told(begin("google", [thinking]))).to.deep.equal(["a", "Hm.", "stop"]);
    const chunks = [chunk({ reasoning_text: "Hm." }), chunk({ content: "a" }, "stop")];
    expect(await told(begin("chat", [chunks]))).to.deep.equal(["a", "Hm.", "stop"]);
  });

  it("makes text of a delta that is a number, and skips one that is null", async () => {
    expect(
      await told(begin("chat", [[chunk({ content: "No. " }), chunk({ content: 7 }, "stop")]])),
    ).to.deep.equal(["No. 7", "", "stop"]);
    const records = await sent(start([[emit({ type: "output_text_delta", delta: null }), message("a")]]));
    expect([textOf(records), records.at(-1).finalOutput]).to.deep.equal(["a", "a"]);
  });

  it("reads an older AI SDK provider's plain finish reason", async () => {
    const finish = emit({ type: "model", event: { type: "finish", finishReason: "length" } });
    expect(await told(start([["a", finish]]))).to.deep.equal(["a", "", "length"]);
  });

  it("has the true text in finalOutput and history where content came as parts", async () => {
    const thinking = chunk({
      content: [
        { type: "thinking", thinking: "Hm." },
        { type: "reasoning", text: "So." },
      ],
    });
    const tool_calls = [{ index: 0, id: "c1", function: { name: "f", arguments: "{}" } }];
    const parts = chunk({ content: [{ type: "text", text: "Good" }, { type: "reference" }] }, "stop");
    const answers = [[thinking, chunk({ tool_calls }, "tool_calls")], [parts]];
    const { finalOutput, history } = (
      await collect(toRunOutputEvents(await begin("chat", answers, { tools: [makeTool("f")] })))
    ).at(-1);
    expect(finalOutput).to.equal("Good");
    expect(
      history.filter(({ role }) => role === "assistant").map(({ content }) => content[0].text),
    ).to.deep.equal(["Good"]);
  });

  it("finishes a hosted call whatever status it was left with", async () => {
    const records = await sent(beginCase("responses-search-statuses"), ALL);
    expect(ofType(records, "tool_output").map(({ status }) => status)).to.deep.equal(["ok", "failed"]);
    expect(records.at(-1).toolCalls.map(({ hasOutput, status }) => [hasOutput, status])).to.deep.equal([
      [true, "ok"],
      [true, "failed"],
    ]);
  });
});

describe("a message that was never streamed", () => {
  const shape = async (result) =>
    (await sent(result, { emitMessageStarts: true }))
      .map(({ type, delta }) => (type === "message_start" ? "|" : delta))
      .join("");

  it("comes once, beside one of the same response that was", async () => {
    const answer = response("one", "one", "three").filter(({ output_index }) => !output_index);
    expect(await shape(begin("responses", [answer]))).to.equal("|one|one|three");
    expect(await shape(start([["a", message("b")]]))).to.equal("|a|b");
  });

  it("comes before the call that follows it", async () => {
    const records = await sent(
      start([[message("Wait."), call("f", "c1")], ["ok"]], { tools: [makeTool("f")] }),
      ALL,
    );
    expect(typesOf(records)).to.deep.equal([
      "text_delta",
      "tool_call",
      "tool_output",
      "text_delta",
      "completed",
    ]);
  });

  it("is not made of a tool's output", async () => {
    const config = { tools: [makeTool("f")], toolUseBehavior: "stop_on_first_tool" };
    expect(await shape(start([[call("f", "c1")]], config))).to.equal("");
  });

  for (const includeInHistory of [true, false]) {
    it(`is the answer of an error handler with includeInHistory ${includeInHistory}`, async () => {
      const errorHandlers = { default: () => ({ finalOutput: "Sorry.", includeInHistory }) };
      const outOfTurns = () =>
        start([["Wait.", call("f", "c1")]], { tools: [makeTool("f")] }, { maxTurns: 1, errorHandlers });
      expect(await shape(outOfTurns())).to.equal("|Wait.|Sorry.");
      expect((await sent(outOfTurns())).at(-1)).to.include({
        finishReason: "fallback",
        finalOutput: "Sorry.",
      });
      expect(await told(beginCase("responses-refusal", {}, { errorHandlers }))).to.deep.equal([
        "Sorry.",
        "",
        "fallback",
      ]);
    });
  }
});

describe("an abort", () => {
  it("has its reason as the cause", async () => {
    const [controller, reason] = [new AbortController(), new Error("deadline")];
    const result = await start([["a", gate().model]], {}, { signal: controller.signal });
    const { error } = await drain(toRunOutputEvents(result), () => controller.abort(reason));
    expect(error).to.include({ name: "AbortError", cause: reason });
  });
});

describe("an adapter that comes late", () => {
  const scripts = (held) => [
    ["One.", call("f", "c1")],
    [message(""), call("f", "c2")],
    ["Two.", call("f", "c3")],
    [held.model],
  ];
  const expected = ["One.", "f", "f", "f", "f", "Two.", "f", "f"];
  const outline = (events) =>
    events.filter(({ type }) => type !== "model_request").map(({ delta, item }) => delta ?? item.name);

  it("reports the messages and tools of a run that was cancelled before", async () => {
    const [held, controller] = [gate(), new AbortController()];
    const result = await start(scripts(held), { tools: [makeTool("f")] }, { signal: controller.signal });
    await held.reached;
    controller.abort();
    const { records, last } = await logged(result, { textDeltas: true });
    expect(outline(records.slice(1, -1))).to.deep.equal(expected);
    expect(last).to.nested.include({
      "error.code": "run_aborted",
      partialText: "One.Two.",
      "spent.totalTokens": 15,
    });
  });

  it("reports them when the run is cancelled before its backlog is read", async () => {
    const [held, controller] = [gate(), new AbortController()];
    const result = await start(scripts(held), { tools: [makeTool("f")] }, { signal: controller.signal });
    await held.reached;
    const events = toRunOutputEvents(result, ALL);
    controller.abort();
    expect(outline((await drain(events)).events)).to.deep.equal(expected);
  });

  it("reports a run that has come to a pause in the stream's own order", async () => {
    const tools = [
      subAgent("clerk", [[call("pay", "p1")]], {
        tools: [makeTool("pay", undefined, { needsApproval: true })],
      }),
    ];
    const result = await start([[ask("clerk", "c1")]], { tools });
    await result.completed;
    await nextTurn();
    await nextTurn();
    expect(typesOf(await sent(result, EVERYTHING))).to.deep.equal(["tool_call", "completed"]);
  });

  it("withholds text that a guardrail has already blocked", async () => {
    const outputGuardrails = [{ name: "no", execute: async () => ({ tripwireTriggered: true }) }];
    const result = await start([["bad"]], { outputGuardrails });
    await result.completed.catch(() => {});
    expect(typesOf(await sent(result))).to.deep.equal(["error"]);
  });
});
