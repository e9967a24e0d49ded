// Shared with the wire format and the browser client, so this file imports nothing.

/** The family of a tool call. */
export type ToolKind =
  "function" | "hosted" | "computer" | "shell" | "apply_patch" | "program" | "tool_search";

/** Why a completed run stopped. `"unknown"` is a Chat Completions stream that gave no known reason. */
export type FinishReason = "stop" | "approval_required" | "length" | "content_filter" | "unknown";

/** Model requests and tokens, summed over a run. */
export interface RunUsage {
  requests: number;
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
}

/** A tool call as the model made it. */
export interface ToolCall {
  /** Not unique: providers reuse ids across runs, and across agents in one run. */
  callId: string;
  name: string;
  kind: ToolKind;
  /** Parsed JSON, or the raw text where the model sent invalid JSON. */
  arguments: unknown;
}

/** A tool call together with its output, if it has finished. */
export interface ExtractedToolCall extends ToolCall {
  hasOutput: boolean;
  output?: unknown;
}

/** A piece of assistant text, never empty. */
export interface TextDeltaEvent {
  type: "text_delta";
  delta: string;
}

/** A piece of the model's reasoning or of its summary, never empty. */
export interface ReasoningDeltaEvent {
  type: "reasoning_delta";
  delta: string;
}

/** Comes before the first text delta of each assistant message. */
export interface MessageStartEvent {
  type: "message_start";
}
