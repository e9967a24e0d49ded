import type { AgentInputItem } from "@openai/agents";
import { abortReasonOf, codeOf } from "../sdk/error-codes.js";
import type { AnyAgent, CompletedEvent, LastEvent } from "../sdk/events.js";
import type { RunSummary } from "../sdk/sdk-run.js";
import type { RunUsage } from "../wire/answer.js";
import type { AbortReason, RunErrorCode } from "../wire/records.js";
import type { ExtractedToolCall } from "../wire/tool-calls.js";

/** Why a run is stopped short, and the error that its last event holds. */
export interface EarlyEnding {
  status: "failed" | "disconnected" | "cancelled";
  error: Error;
}

/** How a run ended. Each run has exactly one. */
export type Ending = { status: "completed"; event: CompletedEvent } | EarlyEnding;

/**
 * How a delivered run ended, with what it had done by then. `"disconnected"` is a run that was cancelled because
 * its client had left; `"cancelled"` one that a store's `cancel`, a `close` or the option `signal` stopped.
 */
export type RunOutcome<TAgent extends AnyAgent = AnyAgent> = {
  /** The next turn's input, with every tool that has finished. After a tripped guardrail, do not save it. */
  history: AgentInputItem[];
  toolCalls: ExtractedToolCall[];
  /** The SDK's total for the run's context, which includes what came before a pause. */
  usage: RunUsage;
  /** What this run alone spent, for billing. */
  spent: RunUsage;
  /** Only where the run was given one, or is logged or stored. */
  runId?: string;
} & (
  | { status: "completed"; event: CompletedEvent<TAgent> }
  | { status: "failed"; error: Error; code: RunErrorCode; partialText: string }
  | { status: "disconnected"; partialText: string }
  | { status: "cancelled"; reason?: AbortReason; partialText: string }
);

/** Restates an ending as the run's last event. */
export function toLastEvent(ending: Ending, usage: RunUsage, emitUsage?: boolean): LastEvent {
  const event: LastEvent =
    ending.status === "completed" ? ending.event : { type: "error", error: ending.error, usage };
  return emitUsage ? { ...event, emitUsage: true } : event;
}

/** Restates an ending as an outcome. */
export function toOutcome(
  ending: Ending,
  { history, toolCalls, usage, spent, partialText }: RunSummary,
  runId: string | undefined,
): RunOutcome {
  const done = { history, toolCalls, usage, spent, ...(runId && { runId }) };
  if (ending.status === "completed") return { ...ending, ...done };
  const { status, error } = ending;
  if (status === "failed") return { status, error, code: codeOf(error), partialText, ...done };
  const reason = abortReasonOf(error);
  return { status, ...(reason && { reason }), partialText, ...done };
}
