import type { AbortReason, ProviderFailure, RunErrorCode } from "../wire/records.js";
import { annotate, causesOf, type FailureKind, isTimeout, notesOn } from "./errors.js";
import { findProviderFailure, readProviderFailure, sortFailure } from "./provider-failures.js";

/** The fields that the SDK's error classes add. Each of them has a `state`. */
interface SdkError {
  name?: unknown;
  /** What a tool or a guardrail threw. */
  error?: unknown;
  refusal?: unknown;
  result?: { guardrail?: unknown; output?: unknown };
}

/** With these statuses a provider refuses a request as it stands, so the same request would fail again. */
const REJECTED_STATUSES = new Set<unknown>([400, 413, 415, 422]);

/**
 * Returns an error's code on the wire. It goes by an error's shape, since a minifier erases the names of the
 * SDK's classes, and `instanceof` fails between its ESM and CommonJS builds.
 */
export function codeOf(error: Error): RunErrorCode {
  const { code } = notesOn(error);
  if (code) return code;
  if (error.name === "AbortError") return "run_aborted";
  if (error.name === "ConsumerTooSlowError") return "consumer_too_slow";
  if (refusalOf(error) !== undefined) return "refused";
  if (isMaxTurns(error)) return "max_turns";
  return isTripwire(error) ? "guardrail_tripped" : "run_failed";
}

/** Returns the model's own words, if the error is the SDK's for a refusal. */
export function refusalOf(error: Error & SdkError): string | undefined {
  return "state" in error && typeof error.refusal === "string" ? error.refusal : undefined;
}

/** Returns what stopped an aborted run, if that is known. */
export function abortReasonOf(error: Error): AbortReason | undefined {
  const { reason } = notesOn(error);
  if (reason || codeOf(error) !== "run_aborted") return reason;
  return causesOf(error).some(isTimeout) ? "timeout" : undefined;
}

/** Returns what a provider's support asks for, if the error has any of it. */
export function providerFailureOf(error: Error): ProviderFailure | undefined {
  return readProviderFailure(error) ?? notesOn(error).provider;
}

/**
 * Returns why a model request failed, for the error that a run ended with. It is `undefined` for every other
 * error: a tool's, a hook's, a guardrail's, a refusal or an abort.
 */
export function failureKindOf(error: Error): FailureKind | undefined {
  return notesOn(error).failureKind;
}

/** Returns whether a run failed on a model request that may pass later as it is. */
export function isRetryable(error: Error): boolean {
  const kind = failureKindOf(error);
  return kind === "outage" || kind === "either";
}

/**
 * Notes what the provider said of a failed model request, on the error that the run ends with.
 * @param said the provider's own JSON for the failure, where it came inside the stream and is not in the error.
 */
export function noteFailedRequest(error: Error, said?: object): void {
  // The cause of an abort is the signal's reason, which may have a status too.
  if (codeOf(error) !== "run_failed") return;
  // An input guardrail runs beside the request, and the SDK wraps what it throws.
  if (wrappedBySdk(error) !== undefined) return;
  const failureKind = sortFailure(said ? new Error(error.message, { cause: said }) : error);
  annotate(error, { failureKind });
  const provider = findProviderFailure(error);
  if (provider) annotate(error, { provider });
  // Inside a 200 stream there is no status, and only the code shows that the request was refused.
  const isRejected = provider?.status ? REJECTED_STATUSES.has(provider.status) : failureKind === "request";
  if (isRejected) annotate(error, { code: "request_rejected" });
}

/** Recognises the SDK's error for a model's stream that ended before `response_done`. Only its sentence marks it. */
export function isMissingResponse(error: Error): boolean {
  return "state" in error && error.message === "Model did not produce a final response!";
}

function isMaxTurns(error: Error): boolean {
  if (error.name === "MaxTurnsExceededError") return true;
  return "state" in error && /^Max turns \(.*\) exceeded/.test(error.message);
}

/** A tool's guardrail arrives wrapped in one error for each agent that it passes through. */
function isTripwire(error: Error): boolean {
  return causesOf(error, wrappedBySdk).some((cause: SdkError) => {
    if (String(cause.name).endsWith("GuardrailTripwireTriggered")) return true;
    return "state" in cause && Boolean(cause.result?.guardrail && cause.result.output);
  });
}

function wrappedBySdk(error: SdkError): unknown {
  return "state" in error ? error.error : undefined;
}
