// The wire format. The browser client shares these types, so nothing here may import Node or the SDK.
import type {
  ExtractedToolCall,
  FinishReason,
  MessageStartEvent,
  ReasoningDeltaEvent,
  RunUsage,
  TextDeltaEvent,
  ToolCall,
} from "../events/terms.js";

/** Why a run did not complete. After `guardrail_tripped`, withdraw the text that was shown. */
export type RunErrorCode =
  "run_failed" | "run_aborted" | "guardrail_tripped" | "max_turns" | "consumer_too_slow";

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
  item: Omit<ToolCall, "arguments">;
  /** Absent where the tool returned nothing. */
  output?: unknown;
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

/** One line of a run's NDJSON. */
export type RunOutputRecord =
  | TextDeltaEvent
  | ReasoningDeltaEvent
  | MessageStartEvent
  | AgentUpdatedRecord
  | ToolCallRecord
  | ToolOutputRecord
  | CompletedRecord
  | ErrorRecord;
