// What a run says beside its text and its calls, as the real clients get it.
import { createServer } from "node:http";
import { EventSchemas } from "@ag-ui/core/schemas";
import { expect } from "chai";
import { sendSse, toSseResponse } from "run-output-stream";
import { agUi, toAgUiMessages } from "run-output-stream/ag-ui";
import { toUiMessages, uiMessages } from "run-output-stream/ai-sdk";
import { openPages } from "../support/chat-pages.js";
import { httpError } from "../support/chats.js";
import { aiVersions, frontEnds, openUseChat } from "../support/front-ends.js";
import { ofType } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { listen } from "../support/resources.js";
import { call, fail, makeTool, start } from "../support/script.js";

/** Returns the messages that a protocol sends for a run. */
async function messagesOf(protocol, result, options) {
  const body = await toSseResponse(await result, { protocol, onError() {}, ...options }).text();
  return body.match(/(?<=^data: ){.*/gm).map((json) => JSON.parse(json));
}

async function openWithPhases() {
  const items = Object.entries({ commentary: "Let me see.", final_answer: "42" }).map(([phase, text]) => ({
    ...{ type: "message", id: `msg_${phase}`, role: "assistant", status: "completed", phase },
    content: [{ type: "output_text", text, annotations: [] }],
  }));
  const streamed = items.flatMap((item, output_index) => [
    { type: "response.output_item.added", output_index, item: { ...item, content: [] } },
    { type: "response.output_text.delta", output_index, item_id: item.id, delta: item.content[0].text },
  ]);
  const whole = response(...items);
  const provider = await startProvider([[whole[0], ...streamed, whole.at(-1)]]);
  return openPages([], { model: provider.responses });
}

for (const [name, ai] of Object.entries(aiVersions)) {
  describe(`the useChat of ${name}`, () => {
    it("has the phase of each text, also after a reload", async () => {
      const setup = await openWithPhases();
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      for (const { lastMessage } of [page, await setup.useChat(ai)]) {
        const texts = ofType(lastMessage.parts, "text");
        expect(
          texts.map(({ text, providerMetadata }) => [text, providerMetadata.openai.phase]),
        ).to.deep.equal([
          ["Let me see.", "commentary"],
          ["42", "final_answer"],
        ]);
      }
    });

    it("has the usage of a run that failed and whether it may pass later, also after a reload", async () => {
      const scripts = [[call("f", "c1")], [fail(httpError(503))]];
      const setup = await openPages(scripts, { tools: [makeTool("f")] }, { emitUsage: true });
      const page = await setup.useChat(ai);
      await page.sendMessage({ text: "one" });
      for (const { lastMessage } of [page, await setup.useChat(ai)])
        expect(lastMessage.metadata).to.containSubset({
          error: { retryable: true },
          usage: { totalTokens: 5 },
        });
    });

    it("gives each model request to onData, and keeps it out of the message", async () => {
      const options = { protocol: uiMessages(), emitModelRequests: true };
      const url = await listen(
        createServer(async (_req, res) => sendSse(await start([["a"]]), res, options)),
      );
      const heard = [];
      const page = openUseChat(ai, url, { onData: (part) => heard.push(part) });
      await page.sendMessage({ text: "one" });
      expect(heard).to.containSubset([{ type: "data-model-request", data: { usage: { totalTokens: 5 } } }]);
      expect(page.lastMessage.parts.map(({ type }) => type)).to.deep.equal(["step-start", "text"]);
    });
  });
}

describe("an AG-UI client", () => {
  it("has the phase of each text, also in a stored chat", async () => {
    const setup = await openWithPhases();
    const page = setup.agUi();
    await page.say("one");
    for (const messages of [page.messages, toAgUiMessages(await setup.chats.turns("c"))])
      expect(messages.slice(1).map(({ metadata }) => metadata.phase)).to.deep.equal([
        "commentary",
        "final_answer",
      ]);
  });

  it("is sent each model request as a custom event", async () => {
    const page = await frontEnds["AG-UI"](() => start([["a"]]), { emitModelRequests: true });
    await page.ask();
    expect(ofType(page.client.events, "CUSTOM").map((event) => EventSchemas.parse(event))).to.containSubset([
      { name: "model_request", value: { usage: { totalTokens: 5 } } },
    ]);
  });

  it("is sent a long text in pieces that split no character", async () => {
    const text = `a${"🎉".repeat(2 ** 19)}`;
    const pieces = ofType(await messagesOf(agUi(), start([[text]])), "TEXT_MESSAGE_CONTENT");
    expect([pieces.length, pieces.at(-1).delta]).to.deep.equal([2, "🎉"]);
  });
});

describe("a run that has timed out", () => {
  it("is an error with that reason in both protocols, and no Stop", async () => {
    const signal = AbortSignal.abort(new DOMException("Too late.", "TimeoutError"));
    const chunks = await messagesOf(uiMessages(), start([["a"]], {}, { signal }));
    const events = await messagesOf(agUi(), start([["a"]], {}, { signal }));
    expect([chunks.at(-2).messageMetadata.error.reason, chunks.at(-1).type]).to.deep.equal([
      "timeout",
      "error",
    ]);
    expect(events.at(-1)).to.deep.include({ type: "RUN_ERROR", metadata: { reason: "timeout" } });
  });
});

describe("a stored message with audio", () => {
  it("is shown without it", () => {
    const content = [
      { type: "audio", audio: "AAAA" },
      { type: "input_text", text: "a" },
    ];
    const [question] = toUiMessages([
      { id: "t", message: { id: "m", content }, view: { status: "completed", parts: [] } },
    ]);
    expect(question.parts).to.deep.equal([{ type: "text", text: "a" }]);
  });
});

describe("a file's name", () => {
  const file = { type: "file", mediaType: "text/plain", filename: "a.txt", callId: "c1", url: "data:,a" };

  it("is in a chunk only with sendFilenames, since early clients refuse the field", async () => {
    const map = (record) => (record.type === "text_delta" ? file : record);
    const chunkWith = async (options) =>
      ofType(await messagesOf(uiMessages(options), start([["a"]]), { map }), "file")[0];
    expect(await chunkWith()).not.to.have.property("filename");
    expect(await chunkWith({ sendFilenames: true })).to.include({ filename: "a.txt" });
  });

  it("is in a stored message", () => {
    const [{ parts }] = toUiMessages([{ id: "t", view: { status: "completed", parts: [file] } }]);
    expect(parts[0]).to.include({ filename: "a.txt" });
  });
});
