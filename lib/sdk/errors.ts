import { types } from "node:util";
import type { AbortReason, ProviderFailure, RunErrorCode } from "../wire/records.js";

/**
 * Why a model request failed.
 * - `"outage"`: the provider was busy, down, slow or out of reach.
 * - `"account"`: the key, the quota, the credit or the region.
 * - `"either"`: an error of the provider's server, such as a 500. It may be an outage, or the request's fault.
 * - `"request"`: the provider refused the request's content, its length or one of its settings.
 * - `"unknown"`: nothing says which, as for a 403 or for an error with no status and no known code.
 */
export type FailureKind = "outage" | "account" | "either" | "request" | "unknown";

/** What we know of an error beyond its own fields. */
export interface ErrorNotes {
  code?: RunErrorCode;
  reason?: AbortReason | undefined;
  provider?: ProviderFailure;
  /** Only for the error of a failed model request. */
  failureKind?: FailureKind;
}

/** A chain of causes can be a circle, or have no end. */
const MAX_CAUSES = 12;

const notes = new WeakMap<Error, ErrorNotes>();

/** Notes facts about an error, and returns it. The error itself is not changed, since it may not be ours. */
export function annotate(error: Error, facts: ErrorNotes): Error {
  notes.set(error, { ...notes.get(error), ...facts });
  return error;
}

/** Returns what {@link annotate} has noted. */
export function notesOn(error: Error): ErrorNotes {
  return notes.get(error) ?? {};
}

/**
 * Lists an error and its causes, outermost first. A cause need not be an Error: Claude's failures come as plain JSON.
 * @param causeOf by default reads `cause`, or the `lastError` that the AI SDK's retries leave.
 */
export function causesOf(error: Error, causeOf: (error: object) => unknown = directCause): object[] {
  const causes: object[] = [];
  let cause: unknown = error;
  while (typeof cause === "object" && cause !== null && causes.length < MAX_CAUSES) {
    causes.push(cause);
    cause = causeOf(cause);
  }
  return causes;
}

function directCause({ lastError, cause }: { lastError?: unknown; cause?: unknown }): unknown {
  return lastError ?? cause;
}

/** Prints an error. `console.error(error)` would print an SDK error's `state`, with the run's context and input. */
export function printStack(thrown: unknown): void {
  const error = toError(thrown);
  console.error(error.stack ?? String(error));
}

/** Recognises an Error, also one from another `vm` context, as under Jest, where `instanceof` fails. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Returns an Error as it is, and wraps anything else: streams take a falsy error for a clean end. */
export function toError(thrown: unknown): Error {
  return isError(thrown) ? thrown : new Error("A value that is not an Error was thrown.", { cause: thrown });
}

/** Recognises the reason of a signal that has timed out, as that of `AbortSignal.timeout`. */
export function isTimeout(reason: unknown): boolean {
  return (reason as Error | null | undefined)?.name === "TimeoutError";
}

/** The error of a run that was stopped before its end. */
export function abortError(message: string, options?: ErrorOptions): Error {
  return Object.assign(new Error(message, options), { name: "AbortError" });
}

/** What is known of why a run was cancelled. */
export interface CancelOptions extends ErrorOptions {
  reason?: AbortReason;
}

/** The error of a run that we have cancelled. @param because completes "The run was cancelled because …". */
export function cancelledError(because: string, { reason, ...options }: CancelOptions = {}): Error {
  const error = abortError(`The run was cancelled because ${because}.`, options);
  return annotate(error, { reason });
}

/** The error of a run whose consumer fell more than `limit` events behind. */
export function tooSlowError(limit: number): Error {
  const message = `The run was cancelled because its consumer is too slow: more than ${limit} events were unread. Read faster, or raise maxBufferedEvents.`;
  return Object.assign(new Error(message), { name: "ConsumerTooSlowError" });
}

/** Passes an error to the user's `onError`, or prints it. What that throws or rejects with is printed too. */
export function reportError(error: Error, onError?: (error: Error) => unknown): void {
  Promise.resolve(error)
    .then(onError ?? printStack)
    .catch(printStack);
}
