import { Readable } from "node:stream";
import { generateEvents } from "../run/to-run-output-events.js";
import type { RunOutputOptions, StreamedRun } from "../sdk/events.js";

/** Options of {@link toRunOutputReadable}. */
export interface RunOutputReadableOptions extends RunOutputOptions {
  /**
   * Ends a failed run normally, on `{ type: "error", error }`, so that later stages keep what they buffer.
   * @defaultValue false
   */
  emitErrors?: boolean;
}

/**
 * Returns a run's output events as an object-mode Readable.
 * The run's error destroys it, and destroying it cancels the run at once.
 *
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputReadable(result: StreamedRun, options: RunOutputReadableOptions = {}): Readable {
  const events = generateEvents(result, options, { emitErrors: options.emitErrors });
  // At a high-water mark of 1, the generator is read only when the buffer is empty, so its error discards nothing.
  return Readable.from(events, { objectMode: true, highWaterMark: 1 });
}
