import type { Readable } from "node:stream";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { type Event, type EventOf, openReadable, type RunEventOptions } from "./to-run-output-events.js";

/** Options of {@link toRunOutputReadable}. */
export type RunOutputReadableOptions<TAgent extends AnyAgent = AnyAgent> = RunEventOptions<TAgent>;

/** An object-mode Readable whose events are typed in a `for await`. */
export type RunOutputReadable<TEvent = Event> = {
  [Symbol.asyncIterator](): AsyncIterableIterator<TEvent>;
} & Readable;

/**
 * Returns a run's output events as an object-mode Readable. The run's error destroys it once every earlier event
 * has been delivered. Destroying it, or losing its last destination, cancels the run at once.
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputReadable<
  TAgent extends AnyAgent,
  const TOptions extends RunEventOptions<TAgent> = object,
>(
  result: StreamedRun<TAgent>,
  options?: TOptions & RunEventOptions<TAgent>,
): RunOutputReadable<EventOf<TAgent, TOptions>> {
  return openReadable(result, options ?? {});
}
