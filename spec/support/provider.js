import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { OpenAIProvider } from "@openai/agents";
import { aisdk } from "@openai/agents-extensions/ai-sdk";
import { listen } from "./resources.js";

/** Serves one list of server-sent events per request on loopback, for the real clients. A function answers by itself. */
export async function startProvider(answers) {
  const requests = [];
  const url = await listen(
    createServer(async (req, res) => {
      const turn = requests.push({ url: req.url, headers: req.headers, body: await json(req), res });
      if (typeof answers[turn - 1] === "function") {
        answers[turn - 1](res);
        res.end();
        return;
      }
      res.writeHead(200, { "content-type": "text/event-stream" });
      for (const event of answers[turn - 1] ?? []) {
        if (typeof event === "function") await event(res);
        else res.write(`data: ${JSON.stringify(event)}\n\n`);
      }
      res.end();
    }),
  );
  const baseURL = `${url}/v1`;
  const model = (useResponses) =>
    new OpenAIProvider({ apiKey: "test", baseURL, useResponses }).getModel("test");
  return {
    baseURL,
    requests,
    responses: await model(true),
    chat: await model(false),
    anthropic: aisdk(createAnthropic({ apiKey: "test", baseURL })("claude-sonnet-4-5")),
    google: aisdk(createGoogleGenerativeAI({ apiKey: "test", baseURL })("gemini-2.5-flash")),
  };
}

export const chunk = (delta, finish_reason = null) => ({
  id: "chat_1",
  object: "chat.completion.chunk",
  choices: [{ index: 0, delta, finish_reason }],
});

/** A Responses stream with these output items, in which a string is an assistant message. */
export function response(...items) {
  const output = items.map((item, index) =>
    typeof item === "string"
      ? {
          type: "message",
          id: `msg_${index}`,
          role: "assistant",
          status: "completed",
          content: [{ type: "output_text", text: item, annotations: [] }],
        }
      : item,
  );
  const usage = { input_tokens: 3, output_tokens: 2, total_tokens: 5 };
  return [
    { type: "response.created", response: { id: "resp_1" } },
    ...items.flatMap((delta, output_index) =>
      typeof delta === "string" ? { type: "response.output_text.delta", output_index, delta } : [],
    ),
    { type: "response.completed", response: { id: "resp_1", status: "completed", output, usage } },
  ];
}

/** An Anthropic stream of content blocks, each `[start, ...deltas]`. Without a stop reason, it is cut short. */
export const anthropic = (stop_reason, ...blocks) => [
  {
    type: "message_start",
    message: { id: "m1", role: "assistant", usage: { input_tokens: 3, output_tokens: 0 } },
  },
  ...blocks.flatMap(([content_block, ...deltas], index) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ]),
  ...(stop_reason
    ? [
        { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 2 } },
        { type: "message_stop" },
      ]
    : []),
];

export const anthropicText = (text) => [
  { type: "text", text: "" },
  { type: "text_delta", text },
];

/** A Gemini chunk. */
export const gemini = (parts, finishReason, fields) => ({
  candidates: [{ content: { role: "model", parts }, finishReason, ...fields }],
  usageMetadata: { promptTokenCount: 3, candidatesTokenCount: 2, totalTokenCount: 5 },
});
