import type { ProviderFailure, RunErrorCode } from "../wire/records.js";
import { annotate, isError, notesOn } from "./errors.js";

/** The fields that the SDK's error classes add. */
interface SdkError extends Error {
  error?: SdkError;
  refusal?: unknown;
  result?: { guardrail?: unknown; output?: unknown };
}

/** A tool's guardrail arrives wrapped in one error for each agent that it passes through. */
const MAX_WRAPPERS = 10;
/** With these statuses a provider refuses what a request holds, so the same request would fail again. */
const REJECTED = new Set<unknown>([400, 413, 415, 422]);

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
export function refusalOf(error: SdkError): string | undefined {
  return "state" in error && typeof error.refusal === "string" ? error.refusal : undefined;
}

/** The fields that the OpenAI client's errors have, and those of the AI SDK's. */
interface ApiError extends Error {
  status?: unknown;
  statusCode?: unknown;
  code?: unknown;
  requestID?: unknown;
  lastError?: unknown;
  responseHeaders?: Record<string, string>;
  data?: { error?: { code?: unknown; type?: unknown } };
}

/** Returns what a provider's support asks for, if the error has any of it. */
export function providerFailureOf(error: ApiError): ProviderFailure | undefined {
  const { responseHeaders: headers, data } = error;
  if (!("status" in error || "statusCode" in error || "requestID" in error)) return notesOn(error).provider;
  const fields = Object.entries({
    status: error.status ?? error.statusCode,
    code: error.code ?? data?.error?.code ?? data?.error?.type,
    requestId: error.requestID ?? headers?.["x-request-id"] ?? headers?.["request-id"],
  }).filter(([, value]) => typeof value === "string" || typeof value === "number");
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

/**
 * Notes what the provider said of a failed model request, on the error that the run ends with. The AI SDK's retries
 * and a model of the user's may have wrapped the client's error.
 */
export function noteFailedRequest(error: Error): void {
  // The cause of an abort is the signal's reason, which may have a status too.
  if (codeOf(error) !== "run_failed") return;
  let [inner, provider]: [unknown, ProviderFailure?] = [error];
  for (let wrappers = 0; isError(inner) && !provider?.status && wrappers <= MAX_WRAPPERS; wrappers++) {
    provider = providerFailureOf(inner) ?? provider;
    inner = (inner as ApiError).lastError ?? inner.cause;
  }
  if (provider) annotate(error, { provider });
  if (REJECTED.has(provider?.status)) annotate(error, { code: "request_rejected" });
}

function isMaxTurns(error: Error): boolean {
  return (
    error.name === "MaxTurnsExceededError" ||
    ("state" in error && /^Max turns \(.*\) exceeded/.test(error.message))
  );
}

function isTripwire(error: SdkError | undefined, wrappers = 0): boolean {
  if (!error || typeof error !== "object" || wrappers > MAX_WRAPPERS) return false;
  if (/GuardrailTripwireTriggered$/.test(error.name)) return true;
  if (!("state" in error)) return false;
  return Boolean(error.result?.guardrail && error.result.output) || isTripwire(error.error, wrappers + 1);
}
