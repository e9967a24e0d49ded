import { AsyncLocalStorage } from "node:async_hooks";
import type { WatchedRun } from "./watched-run.js";

/** Options of a log's or a store's `close`. */
export interface CloseOptions {
  /** When it aborts, the runs in flight are cancelled. Each still gets its last record. */
  signal?: AbortSignal;
}

const insideHandler = new AsyncLocalStorage<{ isRunning: boolean }>();
let handlersRunning = 0;

/** Calls a run's `onEnd`, or a wrapper's `write`, in such a way that a `close` inside it does not wait for itself. */
export async function callHandler(handler: () => unknown): Promise<void> {
  // A connection that the handler opens keeps this context after the handler is done.
  const call = { isRunning: true };
  handlersRunning++;
  try {
    await insideHandler.run(call, handler);
  } finally {
    call.isRunning = false;
    // On Node 20, a storage that is enabled costs every promise in the process.
    if (--handlersRunning === 0) insideHandler.disable();
  }
}

/** The runs that a log or a store waits for when it closes. */
export class RunsInFlight {
  readonly #runs = new Map<WatchedRun, Promise<unknown>>();

  /** Holds a run until both `work` and the run's `onEnd` are done. */
  add(run: WatchedRun, work: Promise<unknown>): void {
    const done = Promise.allSettled([work])
      .then(() => run.handled)
      .then(() => this.#runs.delete(run));
    this.#runs.set(run, done);
  }

  /**
   * Waits for the runs, and for `closing`, which may wait for them too.
   * @param because completes "The run was cancelled because …".
   */
  async close({ signal }: CloseOptions, because: string, closing?: Promise<void>): Promise<void> {
    const cancel = () => {
      for (const run of this.#runs.keys()) run.abort("cancelled", because);
    };
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    await Promise.allSettled([closing, ...(insideHandler.getStore()?.isRunning ? [] : this.#runs.values())]);
    signal?.removeEventListener("abort", cancel);
    return closing;
  }
}
