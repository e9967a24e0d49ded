import type { ExtractedToolCall } from "../wire/tool-calls.js";
import { codeOf, failureKindOf, noteFailedRequest } from "./error-codes.js";
import { abortError, annotate, toError } from "./errors.js";
import type { CompletedEvent, StreamedRun } from "./events.js";
import { repairHistory } from "./models/messages.js";
import type { LastResponse } from "./models/model-stream.js";
import { abortReason, finalAnswer } from "./private-members.js";
import type { RunTranslator } from "./run-translator.js";
import { toUsage } from "./usage.js";

/**
 * Builds the `completed` event of a run whose stream has closed. The SDK closes it just the same after an abort,
 * and after a response that the provider calls failed; for those, this throws.
 */
export function toCompleted(
  result: StreamedRun,
  { model, hold }: RunTranslator,
  toolCalls: ExtractedToolCall[],
): CompletedEvent {
  if (result.cancelled) throw abortError("The run was aborted.", { cause: abortReason(result) });
  const answer = finalAnswer(result);
  const { interruptions } = result;
  if (!answer && interruptions.length === 0) {
    throw abortError("The run stopped with no output and no call awaiting approval.");
  }

  const isFallback = answer?.source === "error_handler";
  const reason = isFallback ? "fallback" : model.last.ending;
  if (reason === "failed") throw providerError(model.last);
  if (isFallback) {
    // The guardrails have read the fallback, and not the response that it replaces.
    hold.end(false);
    model.say(answer.text);
  }
  hold.end(true);

  const lastAgent = result.state.currentAgent;
  const repaired = model.garbled.findLast(({ garbled }) => garbled === answer?.text);
  return {
    type: "completed",
    finalOutput: model.withoutSummaries(repaired?.text ?? answer?.text ?? ""),
    ...(answer?.source === "tool_result" && { answeredByTool: true }),
    history: repairHistory(result.history, model.garbled),
    lastAgent,
    toolCalls,
    ...(answer && lastAgent.outputType !== "text" && { structuredOutput: result.finalOutput }),
    finishReason: answer ? reason : "approval_required",
    interruptions,
    usage: toUsage(result.state.usage),
  };
}

/** Returns the error for what the SDK's stream threw. The SDK's own often leaves out what the provider said. */
export function explainFailure(thrown: unknown, last: LastResponse, isRequestOpen: boolean): Error {
  const error = explainByResponse(thrown, last);
  if (isRequestOpen && !failureKindOf(error)) noteFailedRequest(error);
  return error;
}

function explainByResponse(thrown: unknown, last: LastResponse): Error {
  const error = toError(thrown);
  const code = codeOf(error);
  // The SDK asks again after an empty answer, until it runs out of turns.
  const isAboutResponse = (code === "run_failed" || code === "max_turns") && !last.hasCalls;
  if (!isAboutResponse) return error;
  if (last.ending === "failed") {
    const saysIt = code === "run_failed" && error.message.includes(last.failure ?? "");
    return providerError(last, saysIt ? error : undefined, { cause: thrown });
  }
  if (last.ending === "content_filter")
    return annotate(error, { code: last.hasText ? "incomplete" : "refused" });
  return last.ending === "length" ? annotate(error, { code: "incomplete" }) : error;
}

/** Returns an error if a guardrail has tripped. After a cancel, the SDK may report only the abort. */
export function trippedGuardrail({
  inputGuardrailResults,
  outputGuardrailResults,
}: StreamedRun): Error | undefined {
  const tripped = [...inputGuardrailResults, ...outputGuardrailResults].find(
    ({ output }) => output.tripwireTriggered,
  );
  const message = `The guardrail ${tripped?.guardrail.name} tripped as the run was being stopped.`;
  return tripped && annotate(new Error(message), { code: "guardrail_tripped" });
}

/** @param known an error that has the provider's message already. */
function providerError(
  { failure, failureCode: code, failureBody }: LastResponse,
  known?: Error,
  options?: ErrorOptions,
): Error {
  const error = known ?? new Error(failure ?? "The provider reported that its response failed.", options);
  if (code !== undefined) annotate(error, { provider: { code } });
  noteFailedRequest(error, failureBody);
  return error;
}
