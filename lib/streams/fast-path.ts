// The only shortcuts in the pipe. Both are taken only where nothing is waiting and no code of the user's would see
// the difference. On Node 20 the SDK's async hooks make each promise and each tick costly, and these spare them.
import type { Readable } from "node:stream";
import { snapshot } from "../records/encode-value.js";
import type { EventQueue, OutputEvent } from "../run/event-queue.js";
import { toError } from "../sdk/errors.js";
import { isResponse, type Stream } from "./piping/destinations.js";
import { ownStreams } from "./piping/links.js";

/**
 * Returns the function that takes each event past the generator while the Readable flows into one destination.
 * Our own Transform is handed the event without a `write`.
 */
export function bypassGenerator(readable: Readable, queue: EventQueue): EventQueue["bypass"] {
  const own = ownStreams.get(readable);
  return (event, boundaries) => {
    const destination = own?.soleDestination;
    if (!destination || readable.listenerCount("data") !== 1) return event;
    const addLine = ownStreams.get(destination)?.addLine;
    const isClear = queue.isWaiting && isFlowing(readable) && isIdle(destination);

    // The event takes the usual way, through the queue and the generator.
    if (!isClear) return addLine ? withOutputCopied(event) : event;
    if (addLine) addLine(event, boundaries);
    else emitEvent(readable, queue.noteSource(event, boundaries));
    return undefined;
  };
}

/** Pushes text. A response that is the stream's only reader gets it as a string, which it writes faster than bytes. */
export function pushText(stream: Readable, text: string): void {
  const destination = ownStreams.get(stream)?.soleDestination;
  const isDirect = destination && isResponse(destination) && stream.listenerCount("data") === 1;
  if (isDirect && isFlowing(stream) && !stream.readableEncoding) stream.emit("data", text);
  else stream.push(text);
}

function emitEvent(readable: Readable, event: OutputEvent): void {
  try {
    readable.emit("data", event);
  } catch (thrown) {
    // `Readable.from` does the same when a destination throws.
    readable.destroy(toError(thrown));
  }
}

function isIdle(stream: Stream): boolean {
  return stream.writableLength === 0 && !stream.writableCorked && !stream.readableLength;
}

function isFlowing(stream: Readable): boolean {
  return stream.readableFlowing === true && stream.readableLength === 0;
}

/** A tool may change the object that it returned while the event waits for the Transform. */
function withOutputCopied<TEvent extends OutputEvent>(event: TEvent): TEvent {
  if (event.type === "tool_output") return { ...event, output: snapshot(event.output) };
  if (event.type === "tool_progress" && event.event)
    return { ...event, event: withOutputCopied(event.event) };
  return event;
}
