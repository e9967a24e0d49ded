import { Readable } from "node:stream";
import { EventQueue } from "../run/event-queue.js";
import type { EventOf, RunEventOptions } from "../run/to-run-output-events.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { bypassGenerator } from "./fast-path.js";
import { readerLeftError } from "./piping/destroy.js";
import { makePipeSafe } from "./piping/make-pipe-safe.js";
import { whenWritten } from "./piping/when-written.js";
import type { RunOutputReadable } from "./readable-type.js";

export type { RunOutputReadable };

/** Options of {@link toRunOutputReadable}. */
export type RunOutputReadableOptions<TAgent extends AnyAgent = AnyAgent> = RunEventOptions<TAgent>;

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
  // This is the generator of `toRunOutputEvents`, but by default its text waits for guardrails.
  const queue = new EventQueue(result, options ?? {});
  const readable = Readable.from(queue.generator);

  // `Readable.from` would make the generator return, and then take that for a clean end.
  readable._destroy = (error, done) => {
    if (!readable.readableEnded) queue.close(error ?? readerLeftError());
    done(error);
  };

  // A destroyed stream drops what it holds, so the error waits for the streams that come after this one.
  queue.onFailure = async (error) => {
    await whenWritten(readable);
    await queue.whenOutletsWritten();
    if (!queue.ended) readable.destroy(error);
  };

  makePipeSafe(readable, { queue });
  queue.bypass = bypassGenerator(readable, queue);
  return readable as RunOutputReadable<EventOf<TAgent, TOptions>>;
}
