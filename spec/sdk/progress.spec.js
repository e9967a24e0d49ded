import { handoff, RunState, toolNamespace } from "@openai/agents";
import { expect } from "chai";
import { reportProgress, reportSubAgent, toRunOutputEvents } from "run-output-stream";
import {
  ALL,
  brief,
  collect,
  drain,
  EVERYTHING,
  logged,
  ofType,
  sent,
  typesOf,
  untilCollected,
} from "../support/observe.js";
import { anthropic, anthropicText, chunk, gemini, response, startProvider } from "../support/provider.js";
import {
  call,
  deferred,
  emit,
  gate,
  makeAgent,
  makeTool,
  nextTurn,
  start,
  stream,
} from "../support/script.js";

const PROGRESS = { ...ALL, emitToolProgress: true };
const play = async (api, answers, config, options = PROGRESS) =>
  sent(start([], { model: (await startProvider(answers))[api], tools: [makeTool("f")], ...config }), options);
const toolLines = (records) => records.filter(({ item }) => item).map(brief);

describe("emitToolProgress", () => {
  const item = { type: "function_call", id: "fc1", call_id: "c1", name: "f", arguments: "" };
  const pieces = ['{"n"', ":1}"];
  const callTo = (name, id = "c1") => ({
    responses: response({ ...item, name, call_id: id, arguments: '{"n":1}' }).toSpliced(
      1,
      0,
      { type: "response.output_item.added", output_index: 0, item: { ...item, name, call_id: id } },
      ...pieces.map((delta) => ({ type: "response.function_call_arguments.delta", output_index: 0, delta })),
    ),
    chat: [
      chunk({ tool_calls: [{ index: 0, id }] }),
      chunk({ tool_calls: [{ index: 0, function: { name, arguments: pieces[0] } }] }),
      chunk({ tool_calls: [{ index: 0, function: { arguments: pieces[1] } }] }, "tool_calls"),
    ],
    anthropic: anthropic("tool_use", [
      { type: "tool_use", id, name, input: {} },
      ...pieces.map((partial_json) => ({ type: "input_json_delta", partial_json })),
    ]),
  });
  const answers = {
    responses: response("ok"),
    chat: [chunk({ content: "ok" }, "stop")],
    anthropic: anthropic("end_turn", anthropicText("ok")),
  };

  for (const [api, answer] of Object.entries(answers)) {
    it(`follows a call from its name to its end on ${api}, with its arguments only under emitToolCalls`, async () => {
      const records = await play(api, [callTo("f")[api], answer]);
      expect(toolLines(records)).to.deep.equal([
        ...["f preparing", 'f preparing {"n"', "f preparing :1}"],
        ...["f tool_call", "f running", "f finished", "f ok"],
      ]);
      expect(records[0].item).to.deep.equal({ callId: "c1", name: "f", kind: "function" });
      const bare = await play(api, [callTo("f")[api], answer], {}, { emitToolProgress: true });
      expect(toolLines(bare)).to.deep.equal(["f preparing", "f running", "f finished"]);
    });

    it(`gives none for a handoff on ${api}`, async () => {
      const last = makeAgent([["ok"]], { name: "Last" });
      const provider = await startProvider([
        callTo("transfer_to_Order_desk")[api],
        callTo("escalate", "c2")[api],
      ]);
      const second = makeAgent([], {
        name: "Order desk",
        model: provider[api],
        handoffs: [handoff(last, { toolNameOverride: "escalate" })],
      });
      const records = await sent(start([], { model: provider[api], handoffs: [second] }), PROGRESS);
      expect(typesOf(records)).to.deep.equal(["agent_updated", "agent_updated", "text_delta", "completed"]);
    });
  }

  it("names a tool in a namespace as its call does, through aisdk()", async () => {
    const tools = toolNamespace({ name: "crm", description: "crm", tools: [makeTool("f")] });
    const records = await play("anthropic", [callTo("crm.f").anthropic, answers.anthropic], { tools });
    for (const { item } of records.slice(0, -2)) expect(item).to.include({ name: "f", namespace: "crm" });
  });

  it("says that a hosted tool runs while the model's response is still open, and times it", async () => {
    const [running, search] = [deferred(), { type: "web_search_call", id: "ws1", status: "completed" }];
    const stages = ["added", "done"].map((stage) => ({
      type: `response.output_item.${stage}`,
      output_index: 0,
      item: search,
    }));
    const provider = await startProvider([
      response(search, "ok").toSpliced(1, 0, stages[0], () => running.promise, stages[1]),
    ]);
    const result = await start([], { model: provider.responses });
    const { events } = await drain(
      toRunOutputEvents(result, PROGRESS),
      ({ stage }) => stage === "running" && running.resolve(),
    );
    expect(events.slice(0, -1).map(brief).join()).to.equal(
      "web_search_call preparing,web_search_call running,web_search_call finished,text_delta ok,web_search_call tool_call,web_search_call ok",
    );
    expect(events.at(-2).durationMs).to.be.a("number");
  });

  it("keeps a hosted tool preparing until its arguments are written", async () => {
    const mcp = { type: "mcp_call", id: "m1", name: "buy", arguments: "" };
    const events = [
      { type: "response.output_item.added", item: mcp },
      { type: "response.mcp_call_arguments.delta", delta: "{}" },
      { type: "response.mcp_call_arguments.done" },
      { type: "response.reasoning_text.delta", delta: "Waiting." },
      { type: "response.output_item.done", item: mcp },
    ].map((event) => emit({ type: "model", event: { ...event, output_index: 0 } }));
    expect((await sent(start([[...events, "ok"]]), EVERYTHING)).slice(0, 5).map(brief).join()).to.equal(
      "buy preparing,buy preparing {},buy running,reasoning_delta Waiting.,buy finished",
    );
  });

  it("follows a tool that an AI SDK provider runs itself", async () => {
    const named = { toolCallId: "s1", toolName: "web_search", providerExecuted: true };
    const parts = [
      { type: "tool-call", ...named },
      { type: "tool-result", ...named, preliminary: true },
      { type: "tool-result", ...named },
    ];
    const records = await sent(
      start([[...parts.map((event) => emit({ type: "model", event })), "ok"]]),
      PROGRESS,
    );
    expect(toolLines(records)).to.deep.equal([
      "web_search preparing",
      "web_search running",
      "web_search finished",
    ]);
    expect(records[0].item.kind).to.equal("hosted");
  });

  it("says that a tool has finished without waiting for a parallel one", async () => {
    const held = gate();
    const result = await start([[call("slow", "c1"), call("f", "c2")], ["ok"]], {
      tools: [makeTool("slow", held.tool), makeTool("f")],
    });
    const { events } = await drain(
      toRunOutputEvents(result, { emitToolProgress: true }),
      ({ stage }) => stage === "finished" && held.open(),
    );
    expect(toolLines(events)).to.deep.equal(["slow running", "f running", "f finished", "slow finished"]);
  });

  it("does not say that a cancelled tool has finished", async () => {
    const [held, controller] = [gate(), new AbortController()];
    held.reached.then(nextTurn).then(() => controller.abort());
    const result = start(
      [[call("slow", "c1")]],
      { tools: [makeTool("slow", held.tool)] },
      { signal: controller.signal },
    );
    expect(toolLines(await sent(result, PROGRESS))).to.deep.equal(["slow tool_call", "slow running"]);
  });
});

describe("reportProgress", () => {
  const reports = (options) =>
    makeTool(
      "f",
      async (_args, _context, details) => {
        reportProgress(details, "first");
        await nextTurn();
        reportProgress(details, "second");
      },
      options,
    );

  it("comes between each of 100 parallel calls and its output", async () => {
    const calls = Array.from({ length: 100 }, (_, index) => call("f", `c${index}`));
    const records = await sent(start([calls, ["ok"]], { tools: [reports()] }), PROGRESS);
    for (const { callId } of calls) {
      expect(toolLines(records.filter(({ item }) => item?.callId === callId)).join()).to.equal(
        "f tool_call,f running,f running first,f running second,f finished,f ok",
      );
    }
  });

  for (const serialised of [false, true]) {
    it(`is heard from a tool that starts before run() returns, on a resume from a ${serialised ? "serialised" : "live"} state`, async () => {
      const agent = makeAgent([[call("f", "c1"), call("f", "c2")], ["ok"]], {
        tools: [reports({ needsApproval: true })],
      });
      const first = await stream(agent);
      expect(toolLines(await sent(first, PROGRESS))).to.deep.equal(["f tool_call", "f tool_call"]);
      const state = serialised ? await RunState.fromString(agent, first.state.toString()) : first.state;
      state.approve(state.getInterruptions()[0]);
      state.reject(state.getInterruptions()[1]);
      expect(toolLines(await sent(stream(agent, { input: state }), PROGRESS)).join()).to.equal(
        "f running,f running first,f running second,f finished,f ok,f not_run",
      );
    });
  }

  it("is not logged", async () => {
    const { text } = await logged(start([[call("f", "c1")], ["ok"]], { tools: [reports()] }));
    expect(text).not.to.match(/tool_progress|"first"/);
  });

  it("does nothing after the tool's end, and holds nothing without an adapter", async () => {
    let kept;
    const keeps = makeTool("f", (_args, _context, details) => {
      kept = details;
    });
    const records = await sent(
      start([[call("f", "c1")], [() => reportProgress(kept, "late"), "ok"]], { tools: [keeps] }),
      PROGRESS,
    );
    expect(JSON.stringify(records)).not.to.include("late");

    await collect(await start([[call("f", "c1")], ["ok"]], { tools: [keeps] }));
    const report = (data) => reportProgress(kept, data) ?? new WeakRef(data);
    await untilCollected([report({})]);
    expect([reportProgress(undefined, 1), reportSubAgent({})]).to.deep.equal([undefined, undefined]);
  });
});

describe("emitCitations", () => {
  const url = { url: "https://example.com/a", title: "A" };
  const cited = (records) => records.slice(0, -1).map(({ delta, citation }) => delta ?? citation);
  const options = { emitCitations: true };

  it("follows the text of its own Chat Completions chunk, and is not repeated", async () => {
    const annotation = (end_index) => ({
      type: "url_citation",
      url_citation: { ...url, start_index: 0, end_index },
    });
    const chunks = [
      chunk({ content: "a", annotations: [annotation(1)] }),
      chunk({ content: "b" }),
      chunk({ annotations: [annotation(1), annotation(2), null] }, "stop"),
    ];
    const citation = (end) => ({ kind: "url", ...url, start: 0, end });
    expect(cited(await play("chat", [chunks], {}, options))).to.deep.equal([
      "a",
      citation(1),
      "b",
      citation(2),
    ]);
    expect(cited(await play("chat", [chunks], {}, {}))).to.deep.equal(["a", "b"]);
  });

  it("comes where a Responses stream annotates its text, and not again from the finished response", async () => {
    const annotation = { type: "url_citation", ...url, start_index: 0, end_index: 1 };
    const content = [{ type: "output_text", text: "ab", annotations: [annotation] }];
    const answer = response({ type: "message", id: "m1", role: "assistant", status: "completed", content });
    const events = answer.toSpliced(
      1,
      0,
      { type: "response.output_text.delta", output_index: 0, delta: "a" },
      { type: "response.output_text.annotation.added", output_index: 0, annotation },
      { type: "response.output_text.delta", output_index: 0, delta: "b" },
    );
    expect(cited(await play("responses", [events], {}, options))).to.deep.equal([
      "a",
      { kind: "url", ...url, start: 0, end: 1 },
      "b",
    ]);
  });

  it("comes from the finished response where a server streams none", async () => {
    const annotations = [{ type: "file_citation", file_id: "f1", filename: "a.pdf", index: 1 }];
    const content = [{ type: "output_text", text: "a", annotations }];
    const answer = response({ type: "message", id: "m1", role: "assistant", status: "completed", content });
    expect(cited(await play("responses", [answer], {}, options))).to.deep.equal([
      "a",
      { kind: "file", fileId: "f1", filename: "a.pdf" },
    ]);
  });

  it("reads Gemini's and Claude's sources", async () => {
    const groundingMetadata = { groundingChunks: [{ web: { uri: url.url, title: "A" } }] };
    const google = await play(
      "google",
      [[gemini([{ text: "a" }]), gemini([{ text: "" }], "STOP", { groundingMetadata })]],
      {},
      options,
    );
    expect(cited(google)).to.deep.equal(["a", { kind: "url", ...url }]);
    const citation = {
      type: "web_search_result_location",
      ...url,
      cited_text: "SECRET",
      encrypted_index: "SECRET",
    };
    const claude = await play(
      "anthropic",
      [anthropic("end_turn", [...anthropicText("a"), { type: "citations_delta", citation }])],
      {},
      EVERYTHING,
    );
    expect(ofType(claude, "citation").map((record) => record.citation)).to.deep.equal([
      { kind: "url", ...url },
    ]);
  });

  it("reads a document source as a file", async () => {
    const event = {
      type: "source",
      sourceType: "document",
      id: "s1",
      title: "Terms",
      providerMetadata: { openai: { fileId: "f1" } },
    };
    expect(cited(await sent(start([["a", emit({ type: "model", event })]]), options))[1]).to.deep.equal({
      kind: "file",
      fileId: "f1",
      filename: "Terms",
    });
  });
});
