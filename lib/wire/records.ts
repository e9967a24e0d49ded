import type {
  CitationEvent,
  FinishReason,
  MessageStartEvent,
  ReasoningDeltaEvent,
  RunUsage,
  TextDeltaEvent,
} from "./answer.js";
import type {
  BrowserResult,
  ExtractedToolCall,
  ToolCall,
  ToolCallName,
  ToolStage,
  ToolStatus,
} from "./tool-calls.js";

/** Why a run did not complete. After `guardrail_tripped`, withdraw the text that was shown. */
export type RunErrorCode =
  | "run_failed"
  | "run_aborted"
  | "guardrail_tripped"
  | "max_turns"
  | "incomplete"
  | "refused"
  | "request_rejected"
  | "consumer_too_slow"
  | "run_lost";

/**
 * What stopped an aborted run: a store's `cancel`, the signal of a `close`, or a signal whose reason was a
 * `TimeoutError`. Any other abort has no reason.
 */
export type AbortReason = "cancel" | "shutdown" | "timeout";

/** What a provider said of a failed request. */
export interface ProviderFailure {
  status?: number;
  code?: string | number;
  requestId?: string;
}

/** A handoff has passed the run to `agent`. */
export interface AgentUpdatedRecord {
  type: "agent_updated";
  agent: { name: string };
}

/** A model's response has ended, or has failed. */
export interface ModelRequestRecord {
  type: "model_request";
  /** The agent that made the request. */
  agent: { name: string };
  /** The provider's own name for the model, where its response has one. */
  model?: string;
  /** Of this one request. The tokens are 0 where the provider reported none. */
  usage: RunUsage;
  durationMs: number;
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

/** An image that the model has generated, or an image or a file that a tool has returned. */
export interface FileRecord {
  type: "file";
  mediaType: string;
  filename?: string;
  /** The call that made it. */
  callId: string;
  /** A `data:` URL, unless `map` has put another in its place. */
  url: string;
}

/** A call that awaits approval or, with `inBrowser`, the page's result. */
export interface Interruption extends ToolCall {
  /** Only in a chat: names this one pause of the call, for a decision. A browser call has none. */
  approvalId?: string;
}

/** Only in a chat's turn: takes the place of a pause's `completed`, once the turn has gone on from it. */
export interface PausedRecord {
  type: "paused";
  toolCalls: CompletedRecord["toolCalls"];
  /** `approved` is absent for a call that is still undecided. An answered browser call has it, and `result`. */
  interruptions: (Interruption & { approved?: boolean; result?: BrowserResult })[];
  /** The turn's usage up to the pause, if its `completed` had that. */
  usage?: RunUsage;
}

/** The last record of a run that neither failed nor was aborted. */
export interface CompletedRecord<TOutput = unknown> {
  type: "completed";
  finalOutput: string;
  /** `finalOutput` is a tool's output, so no `text_delta` had it. */
  answeredByTool?: true;
  structuredOutput?: TOutput;
  finishReason: FinishReason;
  lastAgent: { name: string };
  /** `arguments` and `output` appear at full detail only. */
  toolCalls: (Omit<ExtractedToolCall, "arguments"> & { arguments?: unknown })[];
  interruptions: Interruption[];
  /** At full detail only. */
  history?: unknown[];
  /** With `emitUsage`, or at full detail. */
  usage?: RunUsage;
}

/** The last record of a run that failed or was aborted. */
export interface ErrorRecord {
  type: "error";
  /** At full detail the message is the error's own, and `name` and `provider` are added. */
  error: {
    code: RunErrorCode;
    message: string;
    reason?: AbortReason;
    /** The provider was busy, down, slow or out of reach, so the same request may pass later. */
    retryable?: true;
    name?: string;
    provider?: ProviderFailure;
  };
  /** With `emitUsage`, or at full detail. */
  usage?: RunUsage;
}

/** Any record before the last. */
export type LiveRecord =
  | TextDeltaEvent
  | ReasoningDeltaEvent
  | MessageStartEvent
  | CitationEvent
  | FileRecord
  | AgentUpdatedRecord
  | ModelRequestRecord
  | ToolCallRecord
  | ToolOutputRecord
  | ToolProgressRecord;

/** One line of a run's NDJSON, or one of its server-sent events. */
export type RunOutputRecord<TOutput = unknown> =
  LiveRecord | PausedRecord | CompletedRecord<TOutput> | ErrorRecord;

/** A model's response begins. */
export interface StepStartBoundary {
  type: "step_start";
}

/** The run goes on from a pause. It lists only calls that the client was sent before the pause. */
export interface ResumedBoundary {
  type: "resumed";
  /** The ids of the calls that had finished. */
  finished: string[];
  /** The calls whose sub-agents go on. */
  running: ToolCallName[];
  /** The calls that awaited approval. `arguments` is absent where there is a `map`, which may have hidden them. */
  interruptions: (ToolCallName & { arguments?: unknown; approved?: boolean })[];
}

/** A fact about a run's shape that only protocols are given. It has no number, and `map` does not see it. */
export type Boundary = StepStartBoundary | MessageStartEvent | ResumedBoundary;
