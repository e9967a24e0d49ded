/** Why a completed run stopped. `"fallback"` is the answer of one of the SDK's `errorHandlers`. */
export type FinishReason =
  "stop" | "approval_required" | "length" | "content_filter" | "fallback" | "unknown";

/** Model requests and tokens. */
export interface RunUsage {
  requests: number;
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  /** The part of `inputTokens` that was read from the provider's cache. */
  cachedTokens: number;
  /** The part of `outputTokens` that went on reasoning. */
  reasoningTokens: number;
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

/** What a message is for: a remark on the way to the answer, or the answer. */
export type MessagePhase = "commentary" | "final_answer";

/** Comes before the first text delta of each assistant message. */
export interface MessageStartEvent {
  type: "message_start";
  /** Only where the provider says so. */
  phase?: MessagePhase;
}

/** A source of the answer. `start` and `end` are the provider's offsets into the message's text. */
export type Citation = { start?: number; end?: number } & (
  | { kind: "url"; url: string; title?: string }
  | { kind: "file"; fileId: string; filename?: string; containerId?: string }
);

/** The model has cited a source. */
export interface CitationEvent {
  type: "citation";
  citation: Citation;
}
