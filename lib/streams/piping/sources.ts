// Links a Transform to the runs that feed it where no pipe leads to it from our Readable: behind a loop, a generator
// stage, or the user's own `Readable.from`. It knows such a run by its events.
import { errorMonitor } from "node:events";
import { type EventQueue, isRunError, type Outlet, queueOf } from "../../run/event-queue.js";
import type { Stream } from "./destinations.js";
import { ignoreNextError, readerLeftError } from "./destroy.js";
import { hasErrorListener, linksFrom, type OwnStream, ownStreams } from "./links.js";
import { noteClosed } from "./watch.js";
import { readablesBefore, readablesOnlyFor } from "./watchers.js";
import { whenWritten } from "./when-written.js";

/** What feeds a Transform. */
export interface Sources {
  /** A stream has been piped into it. */
  isPiped: boolean;
  /** Joins the run that an event came from. */
  noteRunOf(event: object): void;
  /** Fails the runs that feed nothing but this Transform. */
  failRuns(error: Error): void;
}

/** Keeps track of what feeds one of our Transforms. */
export function followSources(own: OwnStream): Sources {
  const { stream } = own;
  const outlet: Outlet = { whenWritten: () => whenWritten(stream, { isHeard: true }) };
  /** The runs that are still going, and that no pipe leads from. */
  const joined = new Set<EventQueue>();
  const seen = new WeakSet<EventQueue>();
  const sources: Sources = { isPiped: false, noteRunOf, failRuns };

  stream.on("pipe", (source: Stream) => {
    sources.isPiped = true;
    own.sources.add(source);
    if (!ownStreams.has(source)) source.on(errorMonitor, onSourceError);
  });
  stream.on("unpipe", (source: Stream) => {
    own.sources.delete(source);
    source.removeListener(errorMonitor, onSourceError);
  });
  stream.on("close", () => {
    for (const source of own.sources) source.removeListener(errorMonitor, onSourceError);
    for (const queue of joined) leave(queue);
  });
  const { end } = stream;
  stream.end = (...args: unknown[]) => {
    for (const source of own.sources) unpipeIfStillGoing(source);
    return Reflect.apply(end, stream, args);
  };
  return sources;

  /** Ending the Transform by hand stops its run, whose next event would otherwise be a write after the end. */
  function unpipeIfStillGoing(source: Stream): void {
    if (source.readableEnded || !ownStreams.has(source)) return;
    noteClosed(stream);
    source.unpipe(stream);
  }

  function noteRunOf(event: object): void {
    const queue = queueOf(event);
    if (!queue || seen.has(queue)) return;
    seen.add(queue);
    if (readablesBefore(stream).some((readable) => readable.queue === queue)) return;
    joined.add(queue);
    queue.outlets.add(outlet);
    void queue.run.ended.then(() => joined.delete(queue));
  }

  function failRuns(error: Error): void {
    for (const { queue } of readablesOnlyFor(stream)) queue?.run.fail(error);
    for (const queue of joined) if (queue.outlets.size === 1) queue.run.fail(error);
  }

  /** Cancels a run that fed no other Transform. One that was ended on purpose cancels nothing. */
  function leave(queue: EventQueue): void {
    queue.outlets.delete(outlet);
    if (queue.outlets.size > 0 || stream.writableEnded) return;
    // A loop must not seem to have reached the end. A stream of the user's might have no listener for an error.
    queue.close(sources.isPiped ? undefined : (stream.errored ?? readerLeftError()));
  }

  /** Takes over a run's error from a stream of the user's, which would pass it to nobody. */
  function onSourceError(this: Stream, error: Error): void {
    const endsThis = linksFrom(this).some(({ to, kind }) => to === stream && kind === "pipe");
    if (!endsThis || !isRunError(error)) return;
    if (hasErrorListener(this, [])) ignoreNextError(stream);
    else ignoreNextError(this);
    void whenWritten(stream).then(() => stream.destroy(error));
  }
}
