import type { Transform } from "node:stream";
import type { RunErrorEvent, RunOutputEvent } from "../events/types.js";
import { encode, encodeDelta } from "./encode.js";
import { LineTransform } from "./line-transform.js";
import type { RunOutputRecord } from "./records.js";
import { type Detail, toRecord } from "./to-record.js";

/** Options of {@link createNdjsonTransform}. */
export interface NdjsonOptions {
  /** `"full"` adds history, usage, each call's data and the error's own message. @defaultValue "public" */
  detail?: Detail;
  /** Replaces a record, or drops it by returning `undefined`. The record is a plain JSON copy, safe to change. */
  map?: (record: RunOutputRecord, event: RunOutputEvent | RunErrorEvent) => object | undefined;
}

/**
 * Returns a Transform from output events to UTF-8 NDJSON. Every chunk holds whole lines.
 * An object of a type it does not know passes through as JSON. If `map` throws, the stream is destroyed.
 */
export function createNdjsonTransform(options: NdjsonOptions = {}): Transform {
  return new LineTransform(eventEncoder(options));
}

/** Checks the options, and returns the function from an event to its JSON. */
export function eventEncoder({
  detail = "public",
  map,
}: NdjsonOptions): (event: RunOutputEvent | RunErrorEvent) => string | undefined {
  if (detail !== "public" && detail !== "full") {
    throw new TypeError(`detail must be "public" or "full", not ${String(detail)}.`);
  }
  checkCallbacks({ map });
  return (event) => {
    if (typeof event !== "object" || ArrayBuffer.isView(event)) {
      throw new TypeError(
        "The NDJSON transform takes event objects, not text or bytes. Feed it toRunOutputReadable(result).",
      );
    }
    const json =
      event.type === "text_delta" && typeof event.delta === "string"
        ? encodeDelta(event.delta)
        : encode(toRecord(event, detail));
    if (!map) return json;
    const mapped = applyMap(map, json, event);
    return mapped && encode(mapped);
  };
}

/** Calls `map` on a copy: redacting in place must not reach the run's history or another destination. */
export function applyMap<TRecord, TEvent>(
  map: (record: TRecord, event: TEvent) => object | undefined,
  json: string,
  event: TEvent,
): object | undefined {
  const mapped = map(JSON.parse(json), event);
  if (
    mapped === undefined ||
    (typeof mapped === "object" && mapped !== null && !(mapped instanceof Promise))
  ) {
    return mapped;
  }
  throw new TypeError("map must return an object, or undefined to drop the record. It cannot be async.");
}

/** Refuses an option that is set but is not a function. */
export function checkCallbacks(callbacks: Record<string, unknown>): void {
  for (const [name, callback] of Object.entries(callbacks)) {
    if (callback !== undefined && typeof callback !== "function")
      throw new TypeError(`${name} must be a function.`);
  }
}
