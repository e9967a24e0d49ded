import { Readable } from "node:stream";
import type { EventQueue } from "./events/event-queue.js";
import { queueRun } from "./events/to-run-output-events.js";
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
  return toReadable(queueRun(result, options, options.emitErrors ?? false));
}

/** Wraps a queue's generator in a Readable of single events. */
export function toReadable<TEvent>(queue: EventQueue<TEvent>): Readable {
  // At a high-water mark of 1, the generator is read only when the buffer is empty, so its error discards nothing.
  const readable = Readable.from(queue.batches(), { objectMode: true, highWaterMark: 1 });
  const push = readable.push.bind(readable);
  readable.push = (batch) => {
    let wantsMore = false;
    for (const event of Array.isArray(batch) ? batch : [batch]) {
      // destroy() finishes a pending read as "done". Pushed as the end, it would let a cut-off pipeline succeed.
      wantsMore = !readable.destroyed && push(event);
    }
    return wantsMore;
  };
  return readable;
}
