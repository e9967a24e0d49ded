import type {
  CitationEvent,
  FinishReason,
  MessageStartEvent,
  ReasoningDeltaEvent,
  RunUsage,
  TextDeltaEvent,
} from "./answer.js";
import type { ExtractedToolCall, ToolCall, ToolCallName, ToolStage, ToolStatus } from "./tool-calls.js";

/** Why a run did not complete. After `guardrail_tripped`, withdraw the text that was shown. */
export type RunErrorCode =
  | "run_failed"
  | "run_aborted"
  | "guardrail_tripped"
  | "max_turns"
  | "incomplete"
  | "refused"
  | "consumer_too_slow"
  | "run_lost";

/** A handoff has passed the run to `agent`. */
export interface AgentUpdatedRecord {
  type: "agent_updated";
  agent: { name: string };
}

/** The model has called a tool. */
export interface ToolCallRecord {
  type: "tool_call";
  item: ToolCall;
}

/** A tool has finished. */
export interface ToolOutputRecord {
  type: "tool_output";
  item: ToolCallName;
  /** Absent where the tool returned nothing. */
  output?: unknown;
  status: ToolStatus;
  /** At full detail only, and only where the tool's start was seen. */
  durationMs?: number;
}

/** A call has reached a stage, or has something to report from inside. */
export interface ToolProgressRecord {
  type: "tool_progress";
  item: ToolCallName;
  stage: ToolStage;
  /** A piece of the arguments. */
  delta?: string;
  /** What the tool gave to `reportProgress`. */
  data?: unknown;
  /** One of a sub-agent's own records. */
  event?: LiveRecord;
}

/** The last record of a run that neither failed nor was aborted. */
export interface CompletedRecord {
  type: "completed";
  finalOutput: string;
  structuredOutput?: unknown;
  finishReason: FinishReason;
  lastAgent: { name: string };
  /** `arguments` and `output` appear at full detail only. */
  toolCalls: (Omit<ExtractedToolCall, "arguments"> & { arguments?: unknown })[];
  interruptions: ToolCall[];
  /** At full detail only. */
  history?: unknown[];
  /** At full detail only. */
  usage?: RunUsage;
}

/** The last record of a run that failed or was aborted. */
export interface ErrorRecord {
  type: "error";
  /** At full detail the message is the error's own, and `name` is added. */
  error: { code: RunErrorCode; message: string; name?: string };
}

/** Any record before the last. */
export type LiveRecord =
  | TextDeltaEvent
  | ReasoningDeltaEvent
  | MessageStartEvent
  | CitationEvent
  | AgentUpdatedRecord
  | ToolCallRecord
  | ToolOutputRecord
  | ToolProgressRecord;

/** One line of a run's NDJSON, or one of its server-sent events. */
export type RunOutputRecord = LiveRecord | CompletedRecord | ErrorRecord;
