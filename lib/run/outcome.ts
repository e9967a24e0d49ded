import type { AgentInputItem } from "@openai/agents";
import type { RunUsage } from "../protocol/answer.js";
import type { RunErrorCode } from "../protocol/records.js";
import type { ExtractedToolCall } from "../protocol/tool-calls.js";
import { codeOf } from "../sdk/error-codes.js";
import type { AnyAgent, CompletedEvent, LastEvent } from "../sdk/events.js";
import type { RunSummary } from "../sdk/sdk-run.js";

/** Why a run is stopped short, and the error that its last event holds. */
export interface Stop {
  status: "failed" | "disconnected" | "cancelled";
  error: Error;
}

/** How a run ended. Each run has exactly one. */
export type Ending = { status: "completed"; event: CompletedEvent } | Stop;

/**
 * How a delivered run ended, with what it had done by then. `"disconnected"` is a run that was cancelled because
 * its client had left; `"cancelled"` one that a store's `cancel`, or the signal of a `close`, stopped.
 */
export type RunOutcome<TAgent extends AnyAgent = AnyAgent> = {
  /** The next turn's input, with every tool that has finished. After a tripped guardrail, do not save it. */
  history: AgentInputItem[];
  toolCalls: ExtractedToolCall[];
  usage: RunUsage;
} & (
  | { status: "completed"; event: CompletedEvent<TAgent> }
  | { status: "failed"; error: Error; code: RunErrorCode; partialText: string }
  | { status: "disconnected"; partialText: string }
  | { status: "cancelled"; partialText: string }
);

/** Restates an ending as the run's last event. */
export function toLastEvent(ending: Ending): LastEvent {
  return ending.status === "completed" ? ending.event : { type: "error", error: ending.error };
}

/** Restates an ending as an outcome. */
export function toOutcome(
  ending: Ending,
  { history, toolCalls, usage, partialText }: RunSummary,
): RunOutcome {
  const done = { history, toolCalls, usage };
  if (ending.status === "completed") return { ...ending, ...done };
  if (ending.status !== "failed") return { status: ending.status, partialText, ...done };
  return { status: "failed", error: ending.error, code: codeOf(ending.error), partialText, ...done };
}
