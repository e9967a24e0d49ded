/** The longest delay that `setTimeout` takes. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

const FIRST_PAUSE_MS = 100;

/** What to try, and how to wait between the tries. */
export interface Attempts<T> {
  /** Resolves with `undefined` to be tried again. */
  tryOnce(): Promise<T | undefined>;
  /** Waits before the next try, for about `ms`. It can reject, to end the tries. */
  pause(ms: number): Promise<void>;
  longestPauseMs: number;
  /** How many tries have failed already. @defaultValue 0 */
  failures?: number;
}

/** Tries until there is a result or an error, with ever longer pauses. All of the client's retries go through this. */
export async function keepTrying<T>(tries: Attempts<T>): Promise<T> {
  let result: T | undefined;
  for (let failures = tries.failures ?? 0; result === undefined; failures++) {
    if (failures > 0) await tries.pause(pauseAfter(failures, tries.longestPauseMs));
    result = await tries.tryOnce();
  }
  return result;
}

/**
 * Returns how long to wait after this many failures in a row. The pause doubles each time, and is partly random, so
 * that a server's clients do not all return together.
 */
export function pauseAfter(failures: number, longestMs: number): number {
  const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), longestMs);
  return pauseMs * (0.5 + Math.random() / 2);
}

/** Resolves after `ms`, or rejects with the signal's reason as soon as it aborts. */
export function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const timer = setTimeout(() => {
      signal.removeEventListener("abort", onAbort);
      resolve();
    }, ms);
    function onAbort(): void {
      clearTimeout(timer);
      reject(signal.reason);
    }
    signal.addEventListener("abort", onAbort, { once: true });
  });
}
