// The comparison in docs/connect-use-chat.md claims what this file shows, and no more.
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createAiSdkUiMessageStreamResponse } from "@openai/agents-extensions/ai-sdk-ui";
import { expect } from "chai";
import { toSseResponse } from "run-output-stream";
import { uiMessages } from "run-output-stream/ai-sdk";
import { aiVersions, openUseChat, toolParts } from "../support/front-ends.js";
import { EVERYTHING, ofType } from "../support/observe.js";
import { chunk, response, startProvider } from "../support/provider.js";
import { listen } from "../support/resources.js";
import { call, fail, makeAgent, makeTool, nextTurn, start, stream } from "../support/script.js";

const adapters = [
  (result) => createAiSdkUiMessageStreamResponse(result),
  (result) => toSseResponse(result, { ...EVERYTHING, protocol: uiMessages(), onError() {} }),
];

/** Returns what `observe` sees of OpenAI's adapter, and then of ours. `setUp` returns the function that starts each run. */
async function compare(setUp, observe) {
  const seen = [];
  for (const adapt of adapters) {
    const begin = await setUp();
    const handle = async (_req, res) => {
      const { headers, body } = adapt(await begin());
      await pipeline(Readable.fromWeb(body), res.writeHead(200, Object.fromEntries(headers))).catch(() => {});
    };
    const onFinish = ({ finishReason }) => Object.assign(chat, { finishReason });
    const chat = openUseChat(aiVersions["ai 7"], await listen(createServer(handle)), { onFinish });
    await chat.sendMessage({ text: "hi" });
    seen.push(await observe(chat));
  }
  return seen;
}

const stateOf = (chat) => toolParts(chat.lastMessage).at(-1).state;

function pausing(decision) {
  const agent = makeAgent([[call("pay", "c1")], ["Done."]], {
    tools: [makeTool("pay", undefined, { needsApproval: true })],
  });
  let result;
  return async () => {
    result?.state[decision](result.interruptions[0]);
    result = await stream(agent, { input: result?.state });
    return result;
  };
}

async function decide(chat, approved) {
  await chat.addToolApprovalResponse({ id: toolParts(chat.lastMessage)[0].approval.id, approved });
  await chat.sendMessage();
  return chat;
}

describe("OpenAI's ai-sdk-ui adapter, and then ours, as useChat shows them", () => {
  it("on an abort", async () => {
    const setUp = () => {
      const controller = new AbortController();
      return () => start([["a", nextTurn, () => controller.abort()]], {}, { signal: controller.signal });
    };
    expect(await compare(setUp, ({ status, finishReason }) => `${status} ${finishReason}`)).to.deep.equal([
      "ready stop",
      "error undefined",
    ]);
  });

  it("on a failure", async () => {
    const [theirs, ours] = await compare(
      () => () => start([["a", nextTurn, fail(new Error("boom"))]]),
      ({ error }) => error,
    );
    expect([theirs.name, ours.message]).to.deep.equal(["TypeError", "The run failed."]);
  });

  it("on a token limit", async () => {
    const setUp = () => async () =>
      start([], { model: (await startProvider([[chunk({ content: "a" }, "length")]])).chat });
    expect(await compare(setUp, ({ finishReason }) => finishReason)).to.deep.equal(["stop", "length"]);
  });

  it("on a tool that throws", async () => {
    const setUp = () => () =>
      start([[call("f", "c1")], ["ok"]], { tools: [makeTool("f", fail(new Error("boom")))] });
    expect(await compare(setUp, stateOf)).to.deep.equal(["output-available", "output-error"]);
  });

  it("on a rejection", async () => {
    expect(
      await compare(
        () => pausing("reject"),
        (chat) => decide(chat, false).then(stateOf),
      ),
    ).to.deep.equal(["output-available", "output-denied"]);
  });

  it("on an approval", async () => {
    expect(
      await compare(
        () => pausing("approve"),
        async (chat) => (await decide(chat, true)).messages.length,
      ),
    ).to.deep.equal([3, 2]);
  });

  it("on a web search", async () => {
    const search = {
      type: "web_search_call",
      id: "ws1",
      status: "completed",
      action: { type: "search", query: "q" },
    };
    const cited = {
      type: "response.output_text.annotation.added",
      annotation: { type: "url_citation", url: "https://example.com/" },
    };
    const setUp = () => async () =>
      start([], { model: (await startProvider([response(search, "a").toSpliced(2, 0, cited)])).responses });
    const observe = (chat) => [stateOf(chat), ofType(chat.lastMessage.parts, "source-url").length];
    expect(await compare(setUp, observe)).to.deep.equal([
      ["input-available", 0],
      ["output-available", 1],
    ]);
  });
});
