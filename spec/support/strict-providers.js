/**
 * Four providers behind a local `fetch`, for the real adapters. Each turns a reply into its own stream. A reply is
 * `{ n, reasoning?, text?, calls, cut? }` and a call is `{ n, id, name, args }`. `n` is a number that nothing else has,
 * and `cut` says that the token limit ended the reply.
 */
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { OpenAIChatCompletionsModel, OpenAIResponsesModel } from "@openai/agents";
import { aisdk } from "@openai/agents-extensions/ai-sdk";
import OpenAI from "openai";
import { hasHalfPair } from "./history-rules.js";
import { anthropic, anthropicText, chunk, gemini } from "./provider.js";
import { chatRules, claudeRules, geminiRules, responsesRules } from "./provider-rules.js";

const settings = (fetch) => ({ apiKey: "test", baseURL: "http://127.0.0.1/v1", fetch });
const openAi = (fetch) => new OpenAI({ ...settings(fetch), maxRetries: 0 });
const when = (condition, make) => (condition ? [make] : []);

function responsesStream(reply) {
  const { n, reasoning, text, calls, cut } = reply;
  const status = cut ? "incomplete" : "completed";
  const content = [{ type: "output_text", text, annotations: [] }];
  const output = [
    ...when(reasoning, {
      type: "reasoning",
      id: `rs_${n}`,
      summary: [{ type: "summary_text", text: reasoning }],
    }),
    ...when(text, { type: "message", id: `msg_${n}`, role: "assistant", status, content }),
    ...calls.map(({ n, id, name, args }) => ({
      type: "function_call",
      id: `fc_${n}`,
      call_id: id,
      name,
      arguments: args,
      status,
    })),
  ];
  reply.itemIds = output.map(({ id }) => id);
  const usage = { input_tokens: 3, output_tokens: 2, total_tokens: 5 };
  const incomplete_details = cut ? { reason: "max_output_tokens" } : null;
  return [
    { type: "response.created", response: { id: `resp_${n}` } },
    ...output.flatMap((item, output_index) => [
      { type: "response.output_item.added", output_index, item },
      ...when(item.role, { type: "response.output_text.delta", output_index, item_id: item.id, delta: text }),
      { type: "response.output_item.done", output_index, item },
    ]),
    { type: `response.${status}`, response: { id: `resp_${n}`, status, incomplete_details, output, usage } },
  ];
}

const chatStream = ({ n, reasoning, text, calls, cut }) =>
  [
    chunk({ role: "assistant" }),
    ...when(reasoning, chunk({ reasoning })),
    ...when(text, chunk({ content: text })),
    ...calls.map(({ id, name, args }, index) =>
      chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: args } }] }),
    ),
    chunk({}, cut ? "length" : calls.length > 0 ? "tool_calls" : "stop"),
  ].map((event) => ({ ...event, id: `chat_${n}` }));

const claudeStream = ({ reasoning, signature, text, calls, cut }) =>
  anthropic(
    cut ? "max_tokens" : calls.length > 0 ? "tool_use" : "end_turn",
    ...when(reasoning, [
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: reasoning },
      { type: "signature_delta", signature },
    ]),
    ...when(text, anthropicText(text)),
    ...calls.map(({ id, name, args }) => [
      { type: "tool_use", id, name, input: {} },
      { type: "input_json_delta", partial_json: args },
    ]),
  );

/** Gemini sends a call whole or not at all, and signs only the first of a step. */
const geminiStream = ({ reasoning, signature, text, calls, cut }) => [
  ...when(reasoning, gemini([{ text: reasoning, thought: true }])),
  ...when(text, gemini([{ text }])),
  ...calls.slice(0, cut ? -1 : undefined).map(({ name, args }, index) =>
    gemini([
      {
        functionCall: { name, args: JSON.parse(args) },
        ...(index === 0 && { thoughtSignature: signature }),
      },
    ]),
  ),
  gemini([], cut ? "MAX_TOKENS" : "STOP"),
];

const PROVIDERS = {
  Responses: [(fetch) => new OpenAIResponsesModel(openAi(fetch), "test"), responsesStream, responsesRules],
  "Chat Completions": [
    (fetch) => new OpenAIChatCompletionsModel(openAi(fetch), "test"),
    chatStream,
    chatRules,
  ],
  Claude: [
    (fetch) => aisdk(createAnthropic(settings(fetch))("claude-sonnet-4-5")),
    claudeStream,
    claudeRules,
  ],
  Gemini: [
    (fetch) => aisdk(createGoogleGenerativeAI(settings(fetch))("gemini-3-pro-preview")),
    geminiStream,
    geminiRules,
  ],
};

export const providerNames = Object.keys(PROVIDERS);

/** The most characters that a request's body may have. */
export const MAX_BODY = 40_000;

/**
 * Returns a real adapter's `model`, and its `requests`, each `{ text, broken, end }`. `broken` names the rules that
 * the body breaks. `end` is a status, "answered", "offline", "cut" or "stalled". `next(request, body)` says how to
 * answer: with `{ status }`, `{ offline: true }`, `{ fail }`, which is called in place of `fetch`, or `{ reply }`.
 * With `share`, only that share of the reply's events is sent, and
 * then the connection breaks, or with `stall` it stays open and that function is called.
 */
export function strictProvider(name, next) {
  const [connect, toEvents, rules] = PROVIDERS[name];
  const [requests, replies] = [[], []];

  async function fetch(_url, { body: text, signal }) {
    signal?.throwIfAborted();
    const body = JSON.parse(text);
    const findings = { ...rules(body, replies), "half a surrogate pair": hasHalfPair(body) };
    const request = { text, broken: Object.keys(findings).filter((rule) => findings[rule]) };
    requests.push(request);
    const planned = next(request, body);
    if (planned.fail) {
      request.end = "failed";
      return planned.fail();
    }
    // An outage hides whatever else is wrong with a request.
    const status = planned.status ?? refusalOf(request, name);
    request.end = planned.offline ? "offline" : status;
    if (planned.offline)
      throw new TypeError("fetch failed", {
        cause: Object.assign(new Error("No connection."), { code: "ECONNREFUSED" }),
      });
    if (status)
      return Response.json(
        { type: "error", error: { type: "error", code: status, message: "No.", status: "NO" } },
        { status },
      );

    const { share, stall } = planned;
    const reply = { ...planned.reply, signature: `signed_${planned.reply.n}` };
    replies.push(reply);
    const events = toEvents(reply);
    // The last two events of Claude's stream both say that it has ended.
    if (share !== undefined)
      events.length = Math.floor(share * (events.length - (name === "Claude" ? 2 : 1)));
    request.end = share === undefined ? "answered" : stall ? "stalled" : "cut";
    // To the SDK, a response that is incomplete is a request that has failed.
    if (request.end === "answered" && reply.cut && name === "Responses") request.end = "cut";
    const source = {
      start: (controller) => signal?.addEventListener("abort", () => controller.error(signal.reason)),
      async pull(controller) {
        if (events.length > 0)
          return controller.enqueue(Buffer.from(`data: ${JSON.stringify(events.shift())}\n\n`));
        if (share === undefined) return controller.close();
        await new Promise(setImmediate);
        if (stall) stall();
        else controller.error(new TypeError("terminated"));
      },
    };
    return new Response(new ReadableStream(source), { headers: { "content-type": "text/event-stream" } });
  }

  return { model: noteThrows(connect(fetch), requests), requests };
}

/** The adapter for Claude refuses a file by itself, so that request never reaches `fetch`. Its `end` is "thrown". */
function noteThrows(model, requests) {
  const stream = model.getStreamedResponse.bind(model);
  model.getStreamedResponse = async function* (request) {
    try {
      yield* stream(request);
    } catch (error) {
      if (error.name === "AI_UnsupportedFunctionalityError")
        requests.push({ text: JSON.stringify(request.input), broken: [], end: "thrown" });
      throw error;
    }
  };
  return model;
}

function refusalOf({ text, broken }, name) {
  if (broken.length > 0 || text.length > MAX_BODY || text.includes("application/zip")) return 400;
  // llama.cpp answers an image that it cannot take with 500.
  if (text.includes("image/tiff")) return name === "Chat Completions" ? 500 : 400;
}
