import type { Citation, FinishReason, MessagePhase, RunUsage } from "./answer.js";
import type { AbortReason, FileRecord, RunErrorCode } from "./records.js";
import type { ToolCallName, ToolStage, ToolStatus } from "./tool-calls.js";

/** Why a chat refuses a request. A page can rely on these, while a refusal's message may change. */
export type RefusalCode =
  | "invalid_request"
  | "too_large"
  | "turn_running"
  | "not_awaited"
  | "turn_paused"
  | "already_answered"
  | "chat_busy"
  | "chat_changed"
  | "unknown_turn"
  | "storage_unavailable";

/** An error line's code, a response's `Refusal-Code`, or what else kept the run from being read. */
export type RunOutputErrorCode =
  | RunErrorCode
  | RefusalCode
  | "store_closed"
  | "run_exists"
  | "server_error"
  | "truncated"
  | "http_status"
  | "invalid_line"
  | "line_too_long";

/** All that a page needs to draw a run. A view is plain data. It is never changed, and unchanged parts keep their identity. */
export interface RunView<TOutput = unknown> {
  /** `"stopped"` is an abort. `"cut"` is a lost connection: the run itself may have gone on. */
  status: "running" | "completed" | "approval_required" | "failed" | "stopped" | "cut";
  parts: RunPart[];
  finishReason?: FinishReason;
  structuredOutput?: TOutput;
  /** Where the server has `emitUsage`. */
  usage?: RunUsage;
  error?: ViewError;
  /** The connection was lost, and `resume` is being tried. */
  reconnecting?: true;
  /** While a run goes on from another: how many of the parts came before it. */
  earlier?: number;
}

/** Why a run is failed, stopped or cut. */
export interface ViewError {
  code: RunOutputErrorCode;
  /** Fit to show to an end user. */
  message: string;
  /** For `run_aborted`: the user's own Stop, a timeout, or a shutdown, after which a retry makes sense. */
  reason?: AbortReason;
  /** The model's provider was busy, down, slow or out of reach, so the same request may pass later. */
  retryable?: true;
  /** For a refusal, and for `http_status`. */
  status?: number;
  /** For input that cannot be read: what is wrong with it, in a developer's terms. */
  detail?: string;
}

/** One thing to draw. */
export type RunPart = TextPart | ReasoningPart | AgentPart | ToolPart | FilePart;

/** An assistant's message. */
export interface TextPart {
  type: "text";
  text: string;
  citations: Citation[];
  /** Only where the provider says so, and the server has `emitMessageStarts`. */
  phase?: MessagePhase;
}

/** The model's reasoning, or its summary. */
export interface ReasoningPart {
  type: "reasoning";
  text: string;
}

/** A handoff to the agent `name`. */
export interface AgentPart {
  type: "agent";
  name: string;
}

/** A generated image, or a tool's image or file. */
export type FilePart = FileRecord;

/**
 * Where a call stands. `"awaiting_result"` is a browser call that the page should run now. `"unknown"` was under way
 * when its run ended, and may have had its effect.
 */
export type ToolState = ToolStage | "awaiting_approval" | "awaiting_result" | ToolStatus;

/** A tool call. */
export interface ToolPart extends ToolCallName {
  type: "tool";
  state: ToolState;
  /** The text so far while the model writes them, and then the parsed value. */
  arguments?: unknown;
  output?: unknown;
  /** The tool's latest report. */
  data?: unknown;
  /** A sub-agent's own parts. */
  parts?: RunPart[];
  /** How many of those came before the current run. */
  earlier?: number;
  /** In a chat: names the call in a decision. */
  approvalId?: string;
}
