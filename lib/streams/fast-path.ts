// The only shortcuts in the pipe. On Node 20 the SDK's async hooks make each promise and each tick costly, and a
// stream that flows with an empty buffer would spend those only to emit the chunk that it was just given.
import type { Readable } from "node:stream";
import { snapshot } from "../records/encode-value.js";
import type { Event, EventQueue } from "../run/event-queue.js";
import { toError } from "../sdk/errors.js";
import { isResponse, type Stream } from "./piping/destinations.js";
import { ownStreams } from "./piping/links.js";

/** Returns the function that takes each event from the run straight to our Transform, whenever nothing is waiting. */
export function bypassGenerator(readable: Readable, queue: EventQueue): (event: Event) => Event | undefined {
  const own = ownStreams.get(readable);
  return (event) => {
    const destination = own?.soleDestination;
    if (!destination || readable.listenerCount("data") !== 1) return event;
    if (!queue.isWaiting || !isFlowing(readable) || destination.writableLength > 0) {
      return ownStreams.get(destination)?.encodesEvents ? withOutputCopied(event) : event;
    }
    try {
      readable.emit("data", event);
    } catch (thrown) {
      // `Readable.from` does the same when a destination throws.
      readable.destroy(toError(thrown));
    }
    return undefined;
  };
}

/** Pushes text. A response that is the stream's only reader gets it as a string, which it writes faster than bytes. */
export function pushText(stream: Readable, text: string): void {
  const destination = ownStreams.get(stream)?.soleDestination as Stream | undefined;
  const isDirect = destination && isResponse(destination) && stream.listenerCount("data") === 1;
  if (isDirect && isFlowing(stream) && !stream.readableEncoding) stream.emit("data", text);
  else stream.push(text);
}

function isFlowing(stream: Readable): boolean {
  return stream.readableFlowing === true && stream.readableLength === 0;
}

/** A tool may change the object that it returned while the event waits for the Transform. */
function withOutputCopied<TEvent extends Event>(event: TEvent): TEvent {
  if (event.type === "tool_output") return { ...event, output: snapshot(event.output) };
  if (event.type === "tool_progress" && event.event)
    return { ...event, event: withOutputCopied(event.event) };
  return event;
}
