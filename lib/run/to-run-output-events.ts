import type { AnyAgent, Enabled, RunErrorEvent, RunOutputEvent, StreamedRun } from "../sdk/events.js";
import { EventQueue } from "./event-queue.js";
import type { RunOptions } from "./read-run.js";

/** Options of `toRunOutputEvents` and `toRunOutputReadable`. */
export interface RunEventOptions<TAgent extends AnyAgent = AnyAgent> extends RunOptions<TAgent> {
  /** Ends a failed run normally, on `{ type: "error", error }`, in place of a throw. @defaultValue false */
  emitErrors?: boolean | undefined;
}

/** The events that `TOptions` lets through, with the error event where it asks for that. */
export type EventOf<TAgent extends AnyAgent, TOptions> =
  RunOutputEvent<TAgent, TOptions> | Enabled<TOptions, "emitErrors", RunErrorEvent>;

/**
 * Turns a streamed run into text deltas, the live events that `options` asks for, and one `completed`.
 *
 * A failed run throws its error after every earlier event, and an aborted one throws an `AbortError`.
 * Leaving the loop cancels the run at once. Call this straight after `run`: it starts reading right away.
 * Its text does not wait for guardrails. Set `holdText: true` if you pass that text on to a user.
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputEvents<
  TAgent extends AnyAgent,
  const TOptions extends RunEventOptions<TAgent> = object,
>(
  result: StreamedRun<TAgent>,
  options?: TOptions & RunEventOptions<TAgent>,
): AsyncGenerator<EventOf<TAgent, TOptions>, void> {
  // A loop is the server's own code, so by default its text does not wait for guardrails.
  const holdText = options?.holdText ?? false;
  const queue = new EventQueue(result, { ...options, holdText });
  return queue.generator as AsyncGenerator<EventOf<TAgent, TOptions>, void>;
}
