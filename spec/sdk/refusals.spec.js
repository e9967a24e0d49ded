import { RunState } from "@openai/agents";
import { expect } from "chai";
import { logged, sent } from "../support/observe.js";
import { anthropic, anthropicText, gemini, startProvider } from "../support/provider.js";
import { call, emit, makeAgent, makeTool, start, stream } from "../support/script.js";

const usageMetadata = { promptTokenCount: 3, candidatesTokenCount: 2, totalTokenCount: 5 };
const thinking = [
  { type: "thinking", thinking: "" },
  { type: "thinking_delta", thinking: "Hm." },
];
const filtered = emit({ type: "model", event: { type: "finish", finishReason: "content-filter" } });

describe("a refusal without words", () => {
  const refusals = [
    ["anthropic", "an empty refusal", anthropic("refusal")],
    ["anthropic", "a refusal after thinking", anthropic("refusal", thinking)],
    [
      "google",
      "a blocked prompt",
      [{ promptFeedback: { blockReason: "PROHIBITED_CONTENT" }, usageMetadata }],
    ],
    ["google", "an answer that is blocked whole", [gemini([], "SAFETY")]],
  ];
  for (const [api, name, answer] of refusals) {
    it(`ends the run as refused after one request, for ${name} from ${api}`, async () => {
      const provider = await startProvider(Array(10).fill(answer));
      const result = await start([], { model: provider[api] });
      const { last, outcome } = await logged(result);
      await result.completed;
      expect(outcome).to.include({ status: "failed", code: "refused" });
      expect([provider.requests.length, result.currentTurn, last.spent.totalTokens]).to.deep.equal([1, 1, 5]);
    });
  }

  it("tells a client no more than that", async () => {
    expect(await sent(start([[filtered]]))).to.deep.equal([
      { type: "error", error: { code: "refused", message: "The model refused to answer." } },
    ]);
  });

  it("keeps the tools that ran before it, also after a pause", async () => {
    const agent = makeAgent([[call("f", "c1")], [call("g", "c2")], [filtered], ["ok"]], {
      tools: [makeTool("f"), makeTool("g", undefined, { needsApproval: true })],
    });
    const paused = await stream(agent);
    await sent(paused);
    const state = await RunState.fromString(agent, paused.state.toString());
    state.approve(state.getInterruptions()[0]);
    const { outcome } = await logged(stream(agent, { input: state }));
    expect([outcome.code, agent.model.requests.length]).to.deep.equal(["refused", 3]);
    expect(outcome.history.filter(({ type }) => type === "function_call_result")).to.have.length(2);
  });

  it("is not taken from an answer that is merely empty, which the SDK asks for again", async () => {
    const { anthropic: model } = await startProvider([
      anthropic("end_turn"),
      anthropic("end_turn", anthropicText("a")),
    ]);
    expect((await sent(start([], { model }))).at(-1).finalOutput).to.equal("a");
  });

  it("does not stop a response that also calls a tool", async () => {
    const result = start([[call("f", "c1"), filtered], ["ok"]], { tools: [makeTool("f")] });
    expect((await sent(result)).at(-1).finalOutput).to.equal("ok");
  });

  it("does not cost the answer of a run that had asked again before we read it", async () => {
    const result = await start([[filtered], ["ok"]]);
    await result.completed;
    expect((await sent(result)).at(-1).finalOutput).to.equal("ok");
  });
});
