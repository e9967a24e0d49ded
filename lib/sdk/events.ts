// The events of a run. To add one, follow "Add an event" in docs/contributing.md.
import type { Agent, AgentInputItem, RunToolApprovalItem, StreamedRunResult } from "@openai/agents";
import type {
  CitationEvent,
  FinishReason,
  MessageStartEvent,
  ReasoningDeltaEvent,
  RunUsage,
  TextDeltaEvent,
} from "../wire/answer.js";
import type { Boundary, FileRecord, ModelRequestRecord } from "../wire/records.js";
import type { ExtractedToolCall, ToolCall, ToolCallName, ToolStage, ToolStatus } from "../wire/tool-calls.js";

// biome-ignore lint/suspicious/noExplicitAny: the SDK's generics are invariant, so only `any` admits every agent
type Any = any;

/** An agent with any context and output type. */
export type AnyAgent = Agent<Any, Any>;

/** What `await run(agent, input, { stream: true })` returns, whatever its context. */
export type StreamedRun<TAgent extends AnyAgent = AnyAgent> = StreamedRunResult<Any, TAgent>;

/** Chooses what a run's reader gets. */
export interface RunOutputOptions {
  /** Adds `agent_updated` for each handoff. @defaultValue false */
  emitAgentUpdates?: boolean | undefined;
  /** Adds `tool_call`. @defaultValue false */
  emitToolCalls?: boolean | undefined;
  /** Adds `tool_output`. @defaultValue false */
  emitToolOutputs?: boolean | undefined;
  /** Adds `reasoning_delta`. @defaultValue false */
  emitReasoning?: boolean | undefined;
  /** Adds `message_start`. @defaultValue false */
  emitMessageStarts?: boolean | undefined;
  /** Adds `citation`. @defaultValue false */
  emitCitations?: boolean | undefined;
  /** Adds `tool_progress`; with `emitToolCalls`, also for each piece of the arguments. @defaultValue false */
  emitToolProgress?: boolean | undefined;
  /** Adds `file` for a generated image; with `emitToolOutputs`, also for a tool's images and files. @defaultValue false */
  emitFiles?: boolean | undefined;
  /** Adds `model_request` for each response of a model, a failed one too. @defaultValue false */
  emitModelRequests?: boolean | undefined;
  /** Puts `usage` into the public `completed` or `error` record. @defaultValue false */
  emitUsage?: boolean | undefined;
  /**
   * Keeps text back until guardrails have passed it. Unset, it waits for the agent's own guardrails, except in
   * `toRunOutputEvents`. `true` holds every response, as a `Runner`'s guardrails need.
   */
  holdText?: boolean | undefined;
  /** Past this many unread events, the run is cancelled with a `ConsumerTooSlowError`. @defaultValue 1,000,000 */
  maxBufferedEvents?: number | undefined;
}

/** The call that a `tool_call` or `tool_output` event is about. */
export interface ToolCallItem extends ToolCall {
  /** The SDK's own item: the call in `tool_call`, the result in `tool_output`. */
  rawItem: AgentInputItem;
}

/** A handoff has passed the run to `agent`. */
export interface AgentUpdatedEvent<TAgent extends AnyAgent = AnyAgent> {
  type: "agent_updated";
  agent: Peer<TAgent>;
}

/** A model's response has ended, or has failed. */
export interface ModelRequestEvent<TAgent extends AnyAgent = AnyAgent>
  extends Omit<ModelRequestRecord, "agent"> {
  /** The agent that made the request. */
  agent: Peer<TAgent>;
}

/** The model has called a tool. */
export interface ToolCallEvent {
  type: "tool_call";
  item: ToolCallItem;
}

/** A tool has finished. */
export interface ToolOutputEvent {
  type: "tool_output";
  item: ToolCallItem;
  /** The value that the tool returned; only its text, if the run broke off before the SDK stored it. */
  output: unknown;
  status: ToolStatus;
  /** The tool's own time, where its start was seen. */
  durationMs?: number;
}

/** A call has reached a stage, or has something to report from inside. */
export interface ToolProgressEvent {
  type: "tool_progress";
  item: ToolCallName;
  stage: ToolStage;
  /** A piece of the arguments. */
  delta?: string;
  /** What the tool gave to `reportProgress`. */
  data?: unknown;
  /** One of a sub-agent's own events, through `reportSubAgent`. */
  event?: LiveEvent;
}

/** An image that the model has generated, or an image or a file that a tool has returned. */
export interface FileEvent extends Omit<FileRecord, "url"> {
  data: Uint8Array;
}

/** The last event of a run that neither failed nor was aborted. */
export interface CompletedEvent<TAgent extends AnyAgent = AnyAgent> {
  type: "completed";
  /** The answer: JSON text for an agent with an `outputType`, `""` while awaiting approval. */
  finalOutput: string;
  /** `finalOutput` is a tool's output, so no `text_delta` had it. */
  answeredByTool?: true;
  /** The next turn's input: a shallow copy of `result.history`. */
  history: AgentInputItem[];
  lastAgent: Peer<TAgent>;
  /** This run's calls in call order, without handoffs. */
  toolCalls: ExtractedToolCall[];
  /** The parsed output of an agent with an `outputType`. */
  structuredOutput?: StreamedRun<TAgent>["finalOutput"];
  finishReason: FinishReason;
  /** The calls that await approval, ready for `result.state.approve(...)`. */
  interruptions: (RunToolApprovalItem & { approvalId?: string })[];
  usage: RunUsage;
  /** Set by the option of this name. It tells a Transform to keep `usage` in the public record. */
  emitUsage?: true;
}

/** Takes the place of `completed` for a failed run, where `emitErrors` is set. */
export interface RunErrorEvent {
  type: "error";
  error: Error;
  /** As on `completed`: the usage up to the failure. */
  usage?: RunUsage;
  /** Set by the option of this name. It tells a Transform to keep `usage` in the public record. */
  emitUsage?: true;
}

/** The events that `TOptions` lets through; without type arguments, all of them. */
export type RunOutputEvent<TAgent extends AnyAgent = AnyAgent, TOptions = RunOutputOptions> =
  | TextDeltaEvent
  | CompletedEvent<TAgent>
  | Enabled<TOptions, "emitAgentUpdates", AgentUpdatedEvent<TAgent>>
  | Enabled<TOptions, "emitToolCalls", ToolCallEvent>
  | Enabled<TOptions, "emitToolOutputs", ToolOutputEvent>
  | Enabled<TOptions, "emitReasoning", ReasoningDeltaEvent>
  | Enabled<TOptions, "emitMessageStarts", MessageStartEvent>
  | Enabled<TOptions, "emitCitations", CitationEvent>
  | Enabled<TOptions, "emitModelRequests", ModelRequestEvent<TAgent>>
  | Enabled<TOptions, "emitFiles", FileEvent>
  | Enabled<TOptions, "emitToolProgress", ToolProgressEvent>;

/** How a run ended. */
export type LastEvent = CompletedEvent | RunErrorEvent;

/** Any event before the last. */
export type LiveEvent = Exclude<RunOutputEvent, CompletedEvent>;

/** A live event, or a boundary between two. */
export type RunEvent = LiveEvent | Boundary;

/**
 * Takes each event as it happens. Without an `audience`, it is for both. One that waits for a guardrail comes twice:
 * at once for the log, and later for the reader.
 */
export type Publish = (event: RunEvent, audience?: "log" | "reader") => void;

/** A handoff keeps the context, but may change the output type. */
type Peer<TAgent> = TAgent extends Agent<infer TContext, Any> ? Agent<TContext, Any> : never;

/** `TEvent` if `TOptions` can have the option `TKey` on. */
export type Enabled<TOptions, TKey, TEvent> = TKey extends keyof TOptions
  ? true extends TOptions[TKey]
    ? TEvent
    : never
  : never;
