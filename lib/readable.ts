import { Readable } from "node:stream";
import { readRun } from "./events/to-run-output-events.js";
import type { RunOutputOptions, StreamedRun } from "./events/types.js";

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
  return toReadable(readRun(result, options, options.emitErrors ?? false));
}

/** Wraps a queue's generator. */
export function toReadable(events: AsyncIterable<unknown>): Readable {
  // Above a high-water mark of 1, an error would discard the events that were read ahead.
  const readable = Readable.from(events, { objectMode: true, highWaterMark: 1 });
  // destroy() finishes a pending read as "done". Pushed as the end, it would let a cut-off pipeline succeed.
  const push = readable.push.bind(readable);
  readable.push = (event) => !readable.destroyed && push(event);
  return readable;
}
