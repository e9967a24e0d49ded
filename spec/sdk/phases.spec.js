import { aisdk } from "@openai/agents-extensions/ai-sdk";
import { expect } from "chai";
import { z } from "zod";
import { ofType, sent, textOf } from "../support/observe.js";
import { startProvider } from "../support/provider.js";
import { call, makeTool, message, start } from "../support/script.js";

const REASONING = { type: "reasoning", id: "rs_1", summary: [] };
const said = (phase) => (text) => ({ ...message(text), id: `msg_${text}`, phase });
const [commentary, answer, plain] = ["commentary", "final_answer", undefined].map(said);

/** A Responses stream that announces each of its items. */
function announced(...output) {
  const events = output.flatMap((item, output_index) => [
    { type: "response.output_item.added", output_index, item },
    ...(item.content ?? []).map(({ text }) => ({
      type: "response.output_text.delta",
      output_index,
      delta: text,
    })),
  ]);
  return [
    { type: "response.created", response: { id: "r" } },
    ...events,
    { type: "response.completed", response: { id: "r", status: "completed", output } },
  ];
}

/** Returns the phase of each message, the joined deltas and the final output. */
async function told(result) {
  const records = await sent(result, { emitMessageStarts: true });
  const phases = ofType(records, "message_start").map(({ phase }) => phase);
  return [phases, textOf(records), records.at(-1).finalOutput];
}

const fromResponses = async (output, config) =>
  start([], { model: (await startProvider([announced(...output)])).responses, ...config });

describe("a message's phase", () => {
  it("is on message_start, and keeps commentary out of finalOutput where the SDK joins the messages", async () => {
    const result = await fromResponses([REASONING, commentary("Let me work that out."), answer("42")]);
    expect(await told(result)).to.deep.equal([
      ["commentary", "final_answer"],
      "Let me work that out.42",
      "42",
    ]);
    expect(result.finalOutput).to.equal("Let me work that out.42");
  });

  const outputs = [
    ["two parts of an answer", [answer("4"), REASONING, commentary("4?"), answer("2")], "42"],
    ["no reasoning", [commentary("Hm."), answer("Earlier."), answer("42")], "42"],
    ["commentary after the answer", [answer("42"), commentary("Done.")], "42"],
    ["nothing but commentary", [REASONING, commentary("Hm.")], ""],
    ["a message with no phase", [REASONING, commentary("Hm."), plain("42")], "42"],
    ["no phases", [plain("4"), REASONING, plain("2")], "42"],
  ];
  for (const [name, output, finalOutput] of outputs) {
    it(`gives the finalOutput "${finalOutput}" for ${name}`, async () => {
      const phases = ofType(output, "message").map(({ phase }) => phase);
      const [seen, , final] = await told(fromResponses(output));
      expect([seen, final]).to.deep.equal([phases, finalOutput]);
    });
  }

  it("is left out where the provider has a word that we do not know", async () => {
    expect(await told(fromResponses([said("aside")("a")]))).to.deep.equal([[undefined], "a", "a"]);
  });

  it("is on a message that was never streamed", async () => {
    const result = start([[commentary("Hm."), answer("42")]]);
    expect(await told(result)).to.deep.equal([["commentary", "final_answer"], "Hm.42", "42"]);
  });

  it("leaves alone an answer that is a tool's output, a fallback, or a structured output's JSON", async () => {
    const scripts = [[commentary("Hm."), call("f", "c1")]];
    const tools = [makeTool("f", () => "Hm.")];
    const errorHandlers = { maxTurns: () => ({ finalOutput: "Sorry." }) };
    const results = [
      () => start(scripts, { tools, toolUseBehavior: "stop_on_first_tool" }),
      () => start(scripts, { tools }, { maxTurns: 1, errorHandlers }),
      () => fromResponses([commentary('{"n":1}')], { outputType: z.object({ n: z.number() }) }),
    ];
    const finalOutputs = [];
    for (const begin of results) finalOutputs.push((await told(begin())).at(-1));
    expect(finalOutputs).to.deep.equal(["Hm.", "Sorry.", '{"n":1}']);
  });

  it("is read through aisdk(), which joins the messages and drops their phases", async () => {
    const block = (id, phase, delta) => [
      { type: "text-start", id, providerMetadata: phase && { openai: { itemId: id, phase } } },
      { type: "text-delta", id, delta },
      { type: "text-end", id },
    ];
    const parts = [
      { type: "stream-start", warnings: [] },
      ...block("m1", "commentary", "Hm."),
      ...block("m2", "final_answer", "4"),
      ...block("m3", undefined, "2"),
      { type: "finish", finishReason: "stop", usage: { inputTokens: 3, outputTokens: 2 } },
    ];
    const model = aisdk({
      specificationVersion: "v2",
      provider: "openai.responses",
      modelId: "gpt",
      supportedUrls: {},
      doStream: async () => ({ stream: ReadableStream.from(parts) }),
    });
    expect(await told(start([], { model }))).to.deep.equal([
      ["commentary", "final_answer", undefined],
      "Hm.42",
      "42",
    ]);
  });
});
