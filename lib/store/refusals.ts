/** What became of a run that a store has refused. One that was given as a result had begun already. */
export type Fate = "cancelled" | "not started";

/** Returns the error for a run that came after the store's `close`. */
export function storeClosed(fate: Fate): Error {
  const error = new Error(`The run store is closed, so this run was ${fate}.`);
  return Object.assign(error, { code: "store_closed", status: 503, expose: true });
}

/** Returns the error for a run whose id another run has. */
export function runExists(runId: string, fate: Fate): Error {
  const error = new Error(`The runId ${JSON.stringify(runId)} is in use, so this run was ${fate}.`);
  return Object.assign(error, { code: "run_exists", status: 409, expose: true });
}
