import { readAnnotation } from "./citations.js";
import type { ModelResponse, ResponseEnding } from "./response.js";

interface CallPiece {
  index?: number;
  id?: string;
  function?: { name?: string; arguments?: string };
}

/** The parts that matter here of a Chat Completions chunk. */
export interface ChatChunk {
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

/** By response: what has come of each call that still lacks its id or its name. */
const unnamedCalls = new WeakMap<ModelResponse, Map<unknown, { id: string; name: string; args: string }>>();

/** Translates one chunk. The SDK takes every ending for a success; only `finish_reason` shows otherwise. */
export function readChatChunk({ choices, citations }: ChatChunk, response: ModelResponse): void {
  const { delta, finish_reason: named, error } = choices.find(({ index }) => !index) ?? {};
  response.ending ??= "unknown";
  if (named && response.ending !== "failed") {
    response.ending = FINISH_REASONS.find(([, names]) => names.test(named))?.[0] ?? "unknown";
  }
  if (error) response.fail(error);
  if (!delta) return;

  response.reason(delta.reasoning || delta.reasoning_content || delta.reasoning_text);
  if (Array.isArray(delta.annotations)) citeOnce(delta.annotations, Boolean(delta.content), response);
  else if (Array.isArray(citations))
    citeOnce(
      citations.map((url) => ({ url })),
      Boolean(delta.content),
      response,
    );
  for (const piece of delta.tool_calls ?? []) readCallPiece(piece, response);
}

/** Reads content that came as a list of parts, as from Mistral's reasoning models, in order. */
export function readContentParts(content: unknown, onText: (text: string) => void, response: ModelResponse) {
  for (const part of [content].flat() as (string | Record<string, unknown> | null)[]) {
    if (typeof part === "string") onText(part);
    else if (part?.type === "thinking") {
      readContentParts(part.thinking ?? part.text, (thought) => response.reason(thought), response);
    } else if (part?.type === "reasoning") response.reason(part.text);
    else if (typeof part?.text === "string") onText(part.text);
  }
}

/** Some servers repeat every citation so far in each chunk. */
function citeOnce(annotations: unknown[], followsText: boolean, response: ModelResponse): void {
  for (const citation of annotations.map(readAnnotation)) {
    if (!citation || response.cited.has(JSON.stringify(citation))) continue;
    response.cited.add(JSON.stringify(citation));
    if (followsText) response.waitingCitations = [...(response.waitingCitations ?? []), citation];
    else response.cite(citation);
  }
}

function readCallPiece({ index, id, function: piece }: CallPiece, response: ModelResponse): void {
  if (response.calls.has(index)) {
    response.addArguments(index, piece?.arguments);
    return;
  }
  const unnamed = unnamedCalls.get(response) ?? new Map();
  const call = unnamed.get(index) ?? { id: "", name: "", args: "" };
  unnamedCalls.set(response, unnamed.set(index, call));
  call.id ||= id ?? "";
  call.name += piece?.name ?? "";
  call.args += piece?.arguments ?? "";
  if (!call.id || !call.name) return;
  response.nameCall(index, { callId: call.id, name: call.name, kind: "function" });
  response.addArguments(index, call.args);
}
