import type { Ending } from "./outcome.js";

/** The errors of a run, and of its log, its `map` and its `onEnd`. The run's last event reports the first of them. */
export interface RunErrors {
  isEmpty(): boolean;
  add(error: Error): void;
  /**
   * Adds the error of a run that has failed, as the first. Another may have come while the run's tools were awaited,
   * but only this one can tell the client to withdraw the text.
   */
  addOwn(error: Error): void;
  /** Returns a failure with the first error, or `ending` if there is none. */
  applyTo(ending: Ending): Ending;
}

/** Returns an empty list of errors. @param onNew hears of each error once, however often it is added. */
export function collectErrors(onNew: (error: Error) => void): RunErrors {
  const errors: Error[] = [];

  function add(error: Error): void {
    if (errors.includes(error)) return;
    errors.push(error);
    onNew(error);
  }

  return {
    isEmpty: () => errors.length === 0,
    add,
    addOwn(error) {
      add(error);
      errors.unshift(error);
    },
    applyTo(ending) {
      const [error] = errors;
      return error ? { status: "failed", error } : ending;
    },
  };
}
