import type { ExtractedToolCall } from "../wire/tool-calls.js";
import { codeOf, isMissingResponse, noteFailedRequest } from "./error-codes.js";
import { abortError, annotate, isTimeout, toError } from "./errors.js";
import type { AnyAgent, CompletedEvent, StreamedRun } from "./events.js";
import { repairHistory, withoutCommentary } from "./models/messages.js";
import type { LastResponse, ModelStream } from "./models/model-stream.js";
import type { ResponseFailure } from "./models/response.js";
import { abortReason, type FinalAnswer, finalAnswer } from "./private-members.js";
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
  if (result.cancelled) throw abortedBy(abortReason(result));
  const answer = finalAnswer(result);
  const { interruptions } = result;
  if (!answer && interruptions.length === 0) {
    throw abortError("The run stopped with no output and no call awaiting approval.");
  }

  const isFallback = answer?.source === "error_handler";
  const reason = isFallback ? "fallback" : model.last.ending;
  if (reason === "failed") throw providerError(model.last.failure);
  if (isFallback) {
    // The guardrails have read the fallback, and not the response that it replaces.
    hold.end(false);
    model.say(answer.text);
  }
  hold.end(true);

  const lastAgent = result.state.currentAgent;
  return {
    type: "completed",
    finalOutput: answer ? textOfAnswer(answer, model, lastAgent) : "",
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

/**
 * Returns the error for what the SDK's stream threw. The SDK's own often leaves out what the provider said.
 * @param wasInRequest the SDK was waiting for a model when it threw.
 */
export function explainFailure(thrown: unknown, model: ModelStream, wasInRequest: boolean): Error {
  const error = toError(thrown);
  const explained = explainByResponse(error, thrown, model.last);
  if (explained) return explained;
  // A gateway that loses its provider may close the stream cleanly. That is a lost connection all the same.
  if (model.isInResponse && isMissingResponse(error)) return annotate(error, { failureKind: "outage" });
  if (wasInRequest) noteFailedRequest(error);
  return error;
}

/** Returns the error for a response that was refused or blocked without a word. */
export function silentRefusal(): Error {
  const error = new Error("The model refused to answer, or its provider blocked the request.");
  return annotate(error, { code: "refused" });
}

/** Returns an error if a guardrail has tripped. After a cancel, the SDK may report only the abort. */
export function trippedGuardrail(result: StreamedRun): Error | undefined {
  const results = [...result.inputGuardrailResults, ...result.outputGuardrailResults];
  const tripped = results.find(({ output }) => output.tripwireTriggered);
  if (!tripped) return undefined;
  const error = new Error(`The guardrail ${tripped.guardrail.name} tripped as the run was being stopped.`);
  return annotate(error, { code: "guardrail_tripped" });
}

/** Returns the error to end on, if the way in which the provider ended its latest response is the cause. */
function explainByResponse(error: Error, thrown: unknown, last: LastResponse): Error | undefined {
  const code = codeOf(error);
  // The SDK asks again after an empty answer, until it runs out of turns.
  const isAboutResponse = (code === "run_failed" || code === "max_turns") && !last.hasCalls;
  if (!isAboutResponse) return undefined;

  switch (last.ending) {
    case "failed": {
      const hasProviderMessage = code === "run_failed" && error.message.includes(last.failure.message ?? "");
      if (hasProviderMessage) return noteFailure(error, last.failure);
      return providerError(last.failure, { cause: thrown });
    }
    case "length":
      return annotate(error, { code: "incomplete" });
    case "content_filter":
      return annotate(error, { code: last.hasText ? "incomplete" : "refused" });
    default:
      return undefined;
  }
}

/** Returns the SDK's final output with the text that the model really wrote, and with nothing but the answer. */
function textOfAnswer({ text, source }: FinalAnswer, model: ModelStream, agent: AnyAgent): string {
  const repaired = model.garbled.findLast(({ garbled }) => garbled === text);
  const written = model.withoutSummaries(repaired?.text ?? text);
  const isFromModel = source !== "tool_result" && source !== "error_handler";
  // A structured output has been parsed from this very text.
  return isFromModel && agent.outputType === "text"
    ? withoutCommentary(written, model.last.messages)
    : written;
}

function abortedBy(reason: unknown): Error {
  const message = isTimeout(reason)
    ? "The run was aborted because its signal timed out."
    : "The run was aborted.";
  return abortError(message, { cause: reason });
}

function providerError(failure: ResponseFailure, options?: ErrorOptions): Error {
  const message = failure.message ?? "The provider reported that its response failed.";
  return noteFailure(new Error(message, options), failure);
}

function noteFailure(error: Error, { code, body }: ResponseFailure): Error {
  if (code !== undefined) annotate(error, { provider: { code } });
  noteFailedRequest(error, body);
  return error;
}
