import { AsyncLocalStorage } from "node:async_hooks";
import type { Run } from "./run.js";

/** Options of a log's or a store's `close`. */
export interface CloseOptions {
  /** When it aborts, the runs in flight are cancelled. Each still gets its last record. */
  signal?: AbortSignal | undefined;
}

const insideHandler = new AsyncLocalStorage<{ isRunning: boolean }>();

/** Calls a run's `onEnd`, or its log's `write`, in such a way that a `close` inside it does not wait for itself. */
export async function callHandler(handler: () => unknown): Promise<void> {
  // A connection that the handler opens keeps this context after the handler is done.
  const call = { isRunning: true };
  try {
    await insideHandler.run(call, handler);
  } finally {
    call.isRunning = false;
  }
}

/** The runs that a log or a store waits for when it closes. */
export interface RunsInFlight {
  /** Waits for `work` too. Until it is done, the signal of `close` calls `abort`. */
  add(work: Promise<unknown>, abort: Run["abort"]): void;
  /**
   * Waits for the runs, and for `closing`, which may wait for them too.
   * @param because completes "The run was cancelled because …".
   */
  close(options: CloseOptions, because: string, closing?: Promise<void>): Promise<void>;
}

/** Returns an empty set of runs in flight. */
export function runsInFlight(): RunsInFlight {
  const runs = new Map<Promise<unknown>, Run["abort"]>();
  return {
    add(work, abort) {
      const forget = () => runs.delete(work);
      runs.set(work, abort);
      work.then(forget, forget);
    },
    async close({ signal }, because, closing) {
      const cancel = () => {
        for (const abort of runs.values()) abort("cancelled", because, { reason: "shutdown" });
      };
      if (signal?.aborted) cancel();
      signal?.addEventListener("abort", cancel);
      // A `close` inside a run's handler would wait for that very run.
      const awaited = insideHandler.getStore()?.isRunning ? [] : [...runs.keys()];
      await Promise.allSettled([closing, ...awaited]);
      signal?.removeEventListener("abort", cancel);
      return closing;
    },
  };
}
