import { abortError } from "./errors.js";
import type { ExtractedToolCall, FinishReason } from "./terms.js";
import type { CompletedEvent, StreamedRun } from "./types.js";

/**
 * Builds the `completed` event of a run whose stream has closed. An abort closes the stream just as
 * success does, so this throws an `AbortError` unless the run has an output or awaits approval.
 */
export function toCompleted(
  result: StreamedRun,
  toolCalls: ExtractedToolCall[],
  finishReason: FinishReason,
): CompletedEvent {
  if (result.cancelled) throw abortError("The run was aborted.");

  // `finalOutput` logs a warning when unset and has lost the JSON text; the step behind it does neither.
  const step = result.state._currentStep;
  const text = step?.type === "next_step_final_output" ? step.output : undefined;
  const { interruptions } = result;
  if (text === undefined && interruptions.length === 0) {
    throw abortError("The run stopped with no output and no call awaiting approval.");
  }

  const lastAgent = result.state._currentAgent;
  const { requests, inputTokens, outputTokens, totalTokens } = result.state.usage;
  return {
    type: "completed",
    finalOutput: text ?? "",
    history: [...result.history],
    lastAgent,
    toolCalls,
    ...(text !== undefined && lastAgent.outputType !== "text" && { structuredOutput: result.finalOutput }),
    finishReason: text === undefined ? "approval_required" : finishReason,
    interruptions,
    usage: { requests, inputTokens, outputTokens, totalTokens },
  };
}
