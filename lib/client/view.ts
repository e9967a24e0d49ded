import type { Citation, FinishReason } from "../protocol/answer.js";
import type { ToolCallName, ToolStage, ToolStatus } from "../protocol/tool-calls.js";
import type { RunOutputErrorCode } from "./run-output-error.js";

/** All that a page needs to draw a run. A view is never changed, and unchanged parts keep their identity. */
export interface RunView {
  /** `"stopped"` is an abort. `"cut"` is a lost connection: the run itself may have gone on. */
  status: "running" | "completed" | "approval_required" | "failed" | "stopped" | "cut";
  parts: RunPart[];
  finishReason?: FinishReason;
  structuredOutput?: unknown;
  error?: { code: RunOutputErrorCode; message: string };
}

/** One thing to draw. */
export type RunPart = TextPart | ReasoningPart | AgentPart | ToolPart;

/** An assistant's message. */
export interface TextPart {
  type: "text";
  text: string;
  citations: Citation[];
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

/** Where a call stands. `"unknown"` was under way when its run ended, and may have had its effect. */
export type ToolState = ToolStage | "awaiting_approval" | ToolStatus | "unknown";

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
}
