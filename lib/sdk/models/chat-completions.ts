import type { SdkUsage } from "../usage.js";
import { readAnnotation } from "./citations.js";
import type { ModelResponse, ResponseEnding } from "./response.js";

interface CallPiece {
  index?: number;
  id?: string;
  function?: { name?: string; arguments?: string };
}

interface ChatUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  total_tokens?: number;
  prompt_tokens_details?: Record<string, number>;
  completion_tokens_details?: Record<string, number>;
}

/** What has come of a call that still lacks its id or its name. */
interface UnnamedCall {
  id: string;
  name: string;
  args: string;
}

/** The parts that matter here of a Chat Completions chunk. */
export interface ChatChunk {
  model?: unknown;
  usage?: ChatUsage | null;
  /** Perplexity's list of URLs. */
  citations?: unknown;
  choices: {
    index?: number;
    finish_reason?: string | null;
    error?: unknown;
    delta?: {
      content?: unknown;
      reasoning?: unknown;
      reasoning_content?: unknown;
      reasoning_text?: unknown;
      annotations?: unknown;
      tool_calls?: CallPiece[] | null;
    };
  }[];
}

/** Includes the names that compatible servers use in place of OpenAI's. */
const FINISH_REASONS: [ResponseEnding, RegExp][] = [
  ["stop", /^(stop|tool_calls|tool_use|function_call|end_turn|stop_sequence|eos|eos_token)$/i],
  ["length", /^(length|max_tokens|max_output_tokens|model_length|model_context_window_exceeded)$/i],
  [
    "content_filter",
    /^(content_filter(ed)?|refusal|safety|sensitive|recitation|prohibited_content|guardrail_intervened)\b/i,
  ],
  ["failed", /^(error|network_error)$/i],
];

/** By response, and then by the call's index. */
const unnamedCalls = new WeakMap<ModelResponse, Map<unknown, UnnamedCall>>();

/** Translates one chunk. The SDK takes every ending for a success; only `finish_reason` shows otherwise. */
export function readChatChunk(
  { model, usage, choices, citations }: ChatChunk,
  response: ModelResponse,
): void {
  const { delta, finish_reason: reason, error } = choices.find(({ index }) => !index) ?? {};
  response.nameModel(model);
  if (usage) response.rawUsage = toSdkUsage(usage);
  response.ending ??= "unknown";
  if (reason && response.ending !== "failed") response.ending = toEnding(reason);
  if (error) response.fail(error);
  if (!delta) return;

  response.addReasoning(delta.reasoning || delta.reasoning_content || delta.reasoning_text);
  const hasText = Boolean(delta.content);
  if (Array.isArray(delta.annotations)) {
    citeOnce(delta.annotations, hasText, response);
  } else if (Array.isArray(citations)) {
    const annotations = citations.map((url) => ({ url }));
    citeOnce(annotations, hasText, response);
  }
  for (const piece of delta.tool_calls ?? []) readCallPiece(piece, response);
}

/** Reads content that came as a list of parts, as from Mistral's reasoning models, in order. */
export function readContentParts(content: unknown, onText: (text: string) => void, response: ModelResponse) {
  for (const part of [content].flat() as (string | Record<string, unknown> | null)[]) {
    if (typeof part === "string") onText(part);
    else if (part?.type === "thinking") {
      readContentParts(part.thinking ?? part.text, (thought) => response.addReasoning(thought), response);
    } else if (part?.type === "reasoning") response.addReasoning(part.text);
    else if (typeof part?.text === "string") onText(part.text);
  }
}

function toEnding(finishReason: string): ResponseEnding {
  for (const [ending, names] of FINISH_REASONS) {
    if (names.test(finishReason)) return ending;
  }
  return "unknown";
}

function toSdkUsage(usage: ChatUsage): SdkUsage {
  return {
    inputTokens: usage.prompt_tokens ?? 0,
    outputTokens: usage.completion_tokens ?? 0,
    totalTokens: usage.total_tokens ?? 0,
    inputTokensDetails: usage.prompt_tokens_details,
    outputTokensDetails: usage.completion_tokens_details,
  };
}

/**
 * Some servers repeat every citation so far in each chunk.
 * @param hasText the chunk has text too, which the SDK passes on after it and which must come first.
 */
function citeOnce(annotations: unknown[], hasText: boolean, response: ModelResponse): void {
  for (const citation of annotations.map(readAnnotation)) {
    const json = JSON.stringify(citation);
    if (!citation || response.cited.has(json)) continue;
    response.cited.add(json);
    if (hasText) {
      response.waitingCitations ??= [];
      response.waitingCitations.push(citation);
    } else {
      response.cite(citation);
    }
  }
}

function readCallPiece({ index, id, function: piece }: CallPiece, response: ModelResponse): void {
  if (response.hasCall(index)) {
    response.addArguments(index, piece?.arguments);
    return;
  }
  const call = unnamedCall(response, index);
  call.id ||= id ?? "";
  call.name += piece?.name ?? "";
  call.args += piece?.arguments ?? "";
  if (!call.id || !call.name) return;
  response.nameCall(index, { callId: call.id, name: call.name, kind: "function" });
  response.addArguments(index, call.args);
}

function unnamedCall(response: ModelResponse, index: unknown): UnnamedCall {
  const calls = unnamedCalls.get(response) ?? new Map<unknown, UnnamedCall>();
  unnamedCalls.set(response, calls);
  const call = calls.get(index) ?? { id: "", name: "", args: "" };
  calls.set(index, call);
  return call;
}
