import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { collect, drain, textOf, typesOf } from "../support/observe.js";
import { chunk, response, startProvider } from "../support/provider.js";
import { call, emit, makeTool, message, start } from "../support/script.js";

const play = async (api, answers, options) => {
  const provider = await startProvider(answers);
  return collect(
    toRunOutputEvents(await start([], { model: provider[api], tools: [makeTool("find")] }), options),
  );
};

describe("finishReason", () => {
  const reasons = [
    ["stop", "stop"],
    ["length", "length"],
    ["max_tokens", "length"],
    ["content_filter", "content_filter"],
    ["insufficient_system_resource", "unknown"],
    [null, "unknown"],
  ];
  for (const [named, expected] of reasons) {
    it(`is ${expected} when Chat Completions names ${named}`, async () => {
      const events = await play("chat", [[chunk({ content: "a" }), chunk({}, named), { choices: [] }]]);
      expect(events.at(-1)).to.include({ finalOutput: "a", finishReason: expected });
    });
  }

  it("comes from the last response alone", async () => {
    const tool_calls = ["c1", "c2"].map((id, index) => ({
      index,
      id,
      function: { name: "find", arguments: "{}" },
    }));
    const events = await play("chat", [[chunk({ tool_calls }, "tool_calls")], [chunk({ content: "cut" })]]);
    expect(events.at(-1).finishReason).to.equal("unknown");
    expect(events.at(-1).toolCalls.map(({ callId }) => callId)).to.deep.equal(["c1", "c2"]);
  });

  it("gives way to an error for an incomplete Responses answer", async () => {
    const incomplete = {
      type: "response.incomplete",
      response: { id: "r", status: "incomplete", output: [] },
    };
    const provider = await startProvider([response("a").with(-1, incomplete)]);
    const { events, error } = await drain(toRunOutputEvents(await start([], { model: provider.responses })));
    expect(typesOf(events)).to.deep.equal(["text_delta"]);
    expect(error.message).to.include("incomplete");
  });
});

describe("emitReasoning", () => {
  it("reads both Responses events, and only when asked", async () => {
    const thoughts = [
      { type: "response.reasoning_summary_text.delta", delta: "one " },
      { type: "response.reasoning_text.delta", delta: "" },
      { type: "response.reasoning_text.delta", delta: "two" },
    ];
    const answer = response("a").toSpliced(1, 0, ...thoughts);
    const events = await play("responses", [answer], { emitReasoning: true });
    expect(events.map((event) => event.delta)).to.deep.equal(["one ", "two", "a", undefined]);
    expect(typesOf(await play("responses", [answer]))).to.deep.equal(["text_delta", "completed"]);
  });

  it("reads both Chat Completions fields, once where a server sends the two", async () => {
    const deltas = [
      { reasoning: "1" },
      { reasoning_content: "2" },
      { reasoning: "3", reasoning_content: "3" },
    ];
    const answer = [...deltas.map((delta) => chunk(delta)), chunk({ content: "a" }, "stop")];
    expect(textOf(await play("chat", [answer], { emitReasoning: true }), "reasoning_delta")).to.equal("123");
  });
});

describe("emitMessageStarts", () => {
  const options = { emitMessageStarts: true };
  const shape = (events) =>
    events.map(({ type, delta }) => (type === "message_start" ? "|" : delta)).join("");
  const delta = (text, fields) => emit({ type: "output_text_delta", delta: text, ...fields });

  it("separates the messages before and after a tool", async () => {
    const scripts = [["Let me ", "check.", call("find", "c1")], ["", call("find", "c2")], ["Shipped."]];
    const result = await start(scripts, { tools: [makeTool("find")] });
    expect(shape(await collect(toRunOutputEvents(result, options)))).to.equal("|Let me check.|Shipped.");
  });

  it("separates two messages of one response", async () => {
    expect(shape(await play("responses", [response("a", "b")], options))).to.equal("|a|b");
  });

  const cases = {
    "goes by the item id where there is no output index": [
      delta("a", { itemId: "1" }),
      delta("b", { itemId: "1" }),
      delta("c", { itemId: "2" }),
    ],
    "ignores an item id that changes while the output index holds": [
      delta("a", { itemId: "1", providerData: { output_index: 0 } }),
      delta("b", { itemId: "2", providerData: { output_index: 0 } }),
      delta("c", { itemId: "3", providerData: { output_index: 1 } }),
    ],
    "follows an announced message where the deltas carry no id": [
      delta("ab"),
      emit({ type: "model", event: { type: "response.output_item.added", item: { type: "message" } } }),
      emit({ type: "model", event: null }),
      delta("c"),
    ],
  };
  for (const [name, steps] of Object.entries(cases)) {
    it(name, async () => {
      expect(
        shape(await collect(toRunOutputEvents(await start([[...steps, message("c")]]), options))),
      ).to.equal("|ab|c");
    });
  }
});
