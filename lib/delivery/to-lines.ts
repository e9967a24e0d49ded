import type { Readable } from "node:stream";
import { toError } from "../events/errors.js";
import type { EventQueue } from "../events/event-queue.js";
import { encode } from "../ndjson/encode.js";
import { LineTransform } from "../ndjson/line-transform.js";
import { toRecord } from "../ndjson/to-record.js";
import { toReadable } from "../readable.js";

interface LineOptions<TEvent> {
  toJson(event: TEvent): string | undefined;
  /** Hears what `toJson` threw, which is to say the user's `map`. */
  onFault(error: Error): void;
  /** Fields that every record of this destination has. */
  stamp?(event: TEvent): object;
}

/**
 * The path from a queue to the lines of one response or one logged run. It never errors, because an error
 * would discard buffered lines. Once `map` has thrown, nothing can be redacted, so only a masked error follows.
 */
export function toLines<TEvent extends { type: string }>(
  queue: EventQueue<TEvent>,
  { toJson, onFault, stamp }: LineOptions<TEvent>,
): Readable {
  let fault: Error | undefined;
  const lines = new LineTransform((event: TEvent) => {
    try {
      if (!fault) return toJson(event);
    } catch (thrown) {
      fault = toError(thrown);
      onFault(fault);
    }
    if (event.type !== "completed" && event.type !== "error") return undefined;
    return encode({ ...toRecord({ type: "error", error: fault }, "public"), ...stamp?.(event) });
  });
  const events = toReadable(queue);
  return events.pipe(lines).on("close", () => events.destroy());
}
