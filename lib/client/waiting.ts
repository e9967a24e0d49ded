/** The longest delay that `setTimeout` takes. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

const FIRST_PAUSE_MS = 100;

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
