// What a protocol implements to hear of a run's parts from `followParts`.
import type { Citation, MessagePhase } from "../wire/answer.js";
import type { FileRecord, LiveRecord, ModelRequestRecord } from "../wire/records.js";
import type { ToolCallName, ToolStatus } from "../wire/tool-calls.js";
import type { RunPart } from "../wire/view.js";

/** The two kinds of part that stream. */
export type TextKind = "text" | "reasoning";

/** A tool call, as a protocol's client knows it. */
export interface Call {
  /** Unlike the provider's id, this is no other call's. */
  readonly id: string;
  readonly name: ToolCallName;
  /** A chat's page runs it, once a pause awaits its result. */
  readonly inPage: boolean;
  /** What the user has decided, if the call has needed approval. */
  approved?: boolean | undefined;
}

/** Hears of one agent's parts. Each part is started before it is used, and ended exactly once. */
export interface PartListener {
  /** What follows belongs to a new step. Every call of the step before has its input by now. */
  step(): void;
  textStart(kind: TextKind, phase: MessagePhase | undefined): void;
  textDelta(delta: string): void;
  textEnd(kind: TextKind): void;
  citation(citation: Citation): void;
  file(file: FileRecord): void;
  handoff(agentName: string): void;
  modelRequest(record: ModelRequestRecord): void;
  callStart(call: Call): void;
  /** A piece of the arguments' JSON. */
  callDelta(call: Call, delta: string): void;
  /**
   * The arguments are whole. They are `{}` where the server does not send them.
   * @param isAwaited the page should now run this call. Any other call of the page's is ended at once.
   */
  callInput(call: Call, input: unknown, isAwaited: boolean): void;
  report(call: Call, data: unknown): void;
  callEnd(call: Call, status: ToolStatus, output: unknown): void;
  /** The run goes on from this call's approval. Its start was in an earlier response. */
  callResumed?(call: Call, input: unknown): void;
  /** For a client that has a sub-agent's parts one by one: the sub-agent has begun, or goes on after a pause. */
  subAgentStart?(call: Call): SubAgentListener;
  /**
   * For a client that has a sub-agent's parts as one value.
   * @param cause the sub-agent's record that has changed them. There is none once it has paused or ended.
   */
  subAgentParts?(call: Call, parts: RunPart[], cause?: LiveRecord): void;
}

/** Hears of a sub-agent's parts, and of its end. */
export interface SubAgentListener extends PartListener {
  /** @param status is unset if the sub-agent has paused. */
  end(status: ToolStatus | undefined): void;
}
