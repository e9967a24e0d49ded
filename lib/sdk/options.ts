import type { RunOutputOptions } from "./events.js";

/** The default of `stallTimeoutMs`, for a client and for a log. */
export const DEFAULT_STALL_MS = 60_000;
/** Above this, Node's timers fire at once. */
export const MAX_DELAY = 2 ** 31 - 1;

/** Returns `maxBufferedEvents` or its default. @throws RangeError unless it is a number of at least 1. */
export function bufferLimit({ maxBufferedEvents: limit = 1_000_000 }: RunOutputOptions): number {
  if (typeof limit === "number" && limit >= 1) return limit;
  throw new RangeError(`maxBufferedEvents must be a number of at least 1, not ${String(limit)}.`);
}

/** Refuses an option that is set but is not a time that a timer can wait. */
export function checkDelays(delays: Record<string, unknown>, least = 0): void {
  for (const [name, delay] of Object.entries(delays)) {
    if (delay === undefined) continue;
    if (typeof delay === "number" && delay >= least && delay <= MAX_DELAY) continue;
    throw new RangeError(`${name} must be a number from ${least} to ${MAX_DELAY}, not ${String(delay)}.`);
  }
}

/** Refuses an option that is set but is not a function. */
export function checkCallbacks(callbacks: Record<string, unknown>): void {
  for (const [name, callback] of Object.entries(callbacks)) {
    if (callback !== undefined && typeof callback !== "function") {
      throw new TypeError(`${name} must be a function.`);
    }
  }
}

/** Refuses a `signal` that is set but is not an AbortSignal. */
export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal && typeof signal.addEventListener !== "function") {
    throw new TypeError("signal must be an AbortSignal.");
  }
}
