import type { RunErrorCode } from "../protocol/records.js";

/** The fields that the SDK's error classes add. */
interface SdkError extends Error {
  error?: SdkError;
  refusal?: unknown;
  result?: { guardrail?: unknown; output?: unknown };
}

/** A tool's guardrail arrives wrapped in one error for each agent that it passes through. */
const MAX_WRAPPERS = 10;

const assigned = new WeakMap<Error, RunErrorCode>();

/** Gives an error a code that only the run's last response could tell. The error itself is not changed. */
export function withCode(error: Error, code: RunErrorCode): Error {
  assigned.set(error, code);
  return error;
}

/**
 * Returns an error's code on the wire. It goes by an error's shape, since a minifier erases the names of the
 * SDK's classes, and `instanceof` fails between its ESM and CommonJS builds.
 */
export function codeOf(error: Error): RunErrorCode {
  const code = assigned.get(error);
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
