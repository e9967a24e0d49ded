import type { AnyAgent, CompletedEvent, LastEvent } from "../events/types.js";

/** How a delivered run ended. `"disconnected"` is a run that was cancelled because its client had left. */
export type RunOutcome<TAgent extends AnyAgent = AnyAgent> =
  | { status: "completed"; event: CompletedEvent<TAgent> }
  | { status: "failed"; error: Error }
  | { status: "disconnected" };

/** Restates a run's last event as an outcome. */
export function toOutcome(last: LastEvent): RunOutcome {
  return last.type === "completed"
    ? { status: "completed", event: last }
    : { status: "failed", error: last.error };
}
