/** The ways in which providers are reported to fail, and a chat on a real client whose provider fails in them. */
import { Agent } from "@openai/agents";
import { createChats } from "run-output-stream/chat";
import { anthropic, chunk, gemini } from "./provider.js";
import { makeTool } from "./script.js";
import { strictProvider } from "./strict-providers.js";

const http = (status, error) => () =>
  Response.json({ type: "error", error: { message: "No.", ...error } }, { status });

const stream =
  (...events) =>
  () =>
    new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""), {
      headers: { "content-type": "text/event-stream" },
    });

const socket = (code) => () => {
  throw new TypeError("fetch failed", { cause: Object.assign(new Error(code), { code }) });
};

/** An error inside a 200 stream of the Responses API. */
const inStream = (code) =>
  stream(
    { type: "response.created", response: { id: "resp_0" } },
    { type: "error", error: { type: code, code, message: "No." } },
  );

const invalid = (code, status = 400) => http(status, { type: "invalid_request_error", code });

/**
 * Failures that have nothing to do with the history, as `[name, provider, fail, isRecognised]`. A chat cannot tell
 * the others from a request that is refused for its content.
 */
export const FAILURES_OF_ALL = [
  ["Claude's 400 for no credit", "Claude", invalid(), false],
  [
    "Gemini's 400 for a bad key",
    "Gemini",
    http(400, { code: 400, status: "INVALID_ARGUMENT", details: [{ reason: "API_KEY_INVALID" }] }),
    true,
  ],
  ["a 400 for a bad temperature", "Responses", invalid("unsupported_value"), false],
  ["a 400 for a bad tool schema", "Chat Completions", invalid("invalid_function_parameters"), false],
  ["a 500", "Responses", http(500, { type: "server_error" }), false],
  ["OpenRouter's 402", "Chat Completions", http(402, { code: 402 }), true],
  ["a 429 for no quota", "Responses", http(429, { code: "insufficient_quota" }), true],
  ["a 503", "Gemini", http(503, { code: 503, status: "UNAVAILABLE" }), true],
  ["a timeout", "Responses", socket("UND_ERR_HEADERS_TIMEOUT"), true],
  ["a reset socket", "Claude", socket("ECONNRESET"), true],
  ["a quota inside a 200 stream", "Responses", inStream("insufficient_quota"), true],
  ["an overload inside a 200 stream", "Responses", inStream("server_is_overloaded"), true],
  [
    "OpenRouter's 502 inside a 200 stream",
    "Chat Completions",
    stream(chunk({ role: "assistant" }), { error: { code: 502, message: "No." } }),
    true,
  ],
  [
    "Claude's overload after message_start",
    "Claude",
    stream(...anthropic(), { type: "error", error: { type: "overloaded_error", message: "No." } }),
    true,
  ],
];

const usage = { input_tokens: 3, output_tokens: 0, total_tokens: 3 };
const refusalItem = {
  type: "message",
  id: "msg_0",
  role: "assistant",
  status: "completed",
  content: [{ type: "refusal", refusal: "No." }],
};

/** How a provider answers a request with one bad message in it, as `[name, provider, fail, code]`. */
export const FAILURES_OF_ONE = [
  ["a 400", "Responses", invalid("invalid_image"), "request_rejected"],
  ["a 413", "Claude", http(413, { type: "request_too_large" }), "request_rejected"],
  ["llama.cpp's 500", "Chat Completions", http(500, { code: 500, type: "server_error" }), "run_failed"],
  ["OpenRouter's 404 for a photo", "Chat Completions", http(404, { code: 404 }), "run_failed"],
  ["OpenRouter's 403 for moderation", "Chat Completions", http(403, { code: 403 }), "run_failed"],
  ["Claude's refusal", "Claude", stream(...anthropic("refusal")), "refused"],
  [
    "Gemini's blocked prompt",
    "Gemini",
    stream({ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }),
    "refused",
  ],
  ["Gemini's blocked answer", "Gemini", stream(gemini([], "SAFETY")), "refused"],
  [
    "OpenAI's refusal",
    "Responses",
    stream({
      type: "response.completed",
      response: { id: "resp_0", status: "completed", output: [refusalItem], usage },
    }),
    "refused",
  ],
];

/** How a provider answers a history that is too long, as `[name, provider, fail]`. */
export const FAILURES_OF_LENGTH = [
  ["a 400", "Chat Completions", invalid("context_length_exceeded")],
  ["context_length_exceeded inside a 200 stream", "Responses", inStream("context_length_exceeded")],
  [
    "OpenAI's 429 for more tokens than a minute allows",
    "Responses",
    http(429, { type: "tokens", code: "rate_limit_exceeded", message: "Request too large for test." }),
  ],
  ["Claude's 400", "Claude", invalid()],
  ["Gemini's 400", "Gemini", http(400, { code: 400, status: "INVALID_ARGUMENT" })],
];

export const [badRequest, notFound, serverError] = [
  invalid(),
  invalid(undefined, 404),
  http(500, { type: "server_error" }),
];

/**
 * Returns the chat "c" on a provider's real client. Set `chat.judge` to a function that is given a request's
 * `{ text, body }`, and returns how it fails, if it does. `chat.replies` has the next replies that are not plain text.
 */
export function openProviderChat(providerName, { thinks, agent: config, ...options } = {}) {
  let count = 0;
  const chat = { judge() {}, replies: [], errors: [], outcomes: [] };

  function connect(name) {
    const provider = strictProvider(name, (request, body) => {
      request.body = body;
      const fail = chat.judge(request);
      if (fail) return { fail };
      request.n = ++count;
      const { tool, text = tool ? "" : `Answer ${count}.` } = chat.replies.shift() ?? {};
      const calls = tool ? [{ n: count, id: `call_${count}`, name: tool, args: `{"n":${count}}` }] : [];
      return { reply: { n: count, text, calls, reasoning: thinks ? `Thought ${count}.` : undefined } };
    });
    chat.requests = provider.requests;
    return provider.model;
  }

  chat.book = makeTool("book", () => `CODE-${chat.book.runs}`);
  chat.agent = new Agent({ name: "Desk", model: connect(providerName), tools: [chat.book], ...config });
  chat.chats = createChats({
    agent: () => chat.agent,
    storage: new Map(),
    onError: (error) => chat.errors.push(error),
    onEnd: (outcome) => chat.outcomes.push(outcome),
    ...options,
  });

  /** Resolves with "completed" or the error's code, and with how many requests the turn made. */
  chat.send = async (request) => {
    const before = chat.requests.length;
    for await (const record of await chat.chats.send("c", request)) chat.lastRecord = record;
    return [chat.lastRecord.error?.code ?? chat.lastRecord.type, chat.requests.length - before];
  };
  chat.say = (content, id = content) => chat.send({ message: { id, content } });
  chat.sayAll = async (...contents) => {
    const endings = [];
    for (const content of contents) endings.push(await chat.say(content));
    return endings;
  };
  chat.regenerate = (content) => chat.send({ message: { id: content, content }, replace: true });
  /** Those of these texts that the latest request had. */
  chat.given = (...texts) => texts.filter((text) => chat.requests.at(-1).text.includes(text));
  chat.leftOut = async () => {
    const turns = await chat.chats.turns("c");
    return turns.filter(({ leftOut }) => leftOut).map(({ message }) => message?.id);
  };
  chat.moveTo = (name) => {
    chat.agent = chat.agent.clone({ model: connect(name) });
  };
  return chat;
}

/** Returns a judge that holds Claude's rule: a thinking block is valid only after all that came before it then. */
export function boundThinking(chat) {
  const prefixOf = ({ system, tools, messages }, length) =>
    JSON.stringify([system, tools, messages.slice(0, length)]);
  return (request) => {
    const { body } = request;
    // A model that binds its thinking must take a history without it, or no change of instructions could be survived.
    if (body.messages.at(-1).content.at(-1).type === "text")
      request.broken = request.broken.filter(
        (rule) => rule !== "the last calls without their thinking block",
      );
    const isInvalid = ({ type, signature }, index) => {
      if (type !== "thinking") return false;
      const origin = chat.requests.find(({ n }) => signature === `signed_${n}`);
      return prefixOf(origin.body) !== prefixOf(body, index);
    };
    return (
      body.messages.some(({ content }, index) => content.some((part) => isInvalid(part, index))) && badRequest
    );
  };
}
