import type { RunErrorEvent, RunOutputEvent } from "../sdk/events.js";
import { checkCallbacks } from "../sdk/options.js";
import type { Boundary, RunOutputRecord } from "../wire/records.js";
import { encodeDelta, encodeRecord } from "./encode-record.js";
import { type Detail, RecordMaker } from "./to-record.js";

/** Options of `createNdjsonTransform`. */
export interface NdjsonOptions {
  /** `"full"` adds history, usage, each call's data and the error's own message. @defaultValue "public" */
  detail?: Detail | undefined;
  /** Replaces a record, or drops it by returning `undefined`. The record is a plain JSON copy, safe to change. */
  map?: ((record: RunOutputRecord, event: RunOutputEvent | RunErrorEvent) => object | undefined) | undefined;
}

/** Returns an event's line, or `undefined` to drop it. It throws only what the user's `map` causes. */
export type Encoder<TEvent> = (event: TEvent, boundaries?: Boundary[]) => string | undefined;

/**
 * Checks the options, and returns the encoder of the wire format for one destination.
 * @param hasBoundaries writes the boundaries too, before their record on its line.
 */
export function wireEncoder(
  { detail = "public", map }: NdjsonOptions,
  hasBoundaries: boolean,
): Encoder<RunOutputEvent | RunErrorEvent> {
  if (detail !== "public" && detail !== "full") {
    throw new TypeError(`detail must be "public" or "full", not ${String(detail)}.`);
  }
  checkCallbacks({ map });
  const records = new RecordMaker(detail);
  const encode = (event: RunOutputEvent | RunErrorEvent) => {
    if (event.type === "text_delta" && typeof event.delta === "string") return encodeDelta(event.delta);
    return encodeRecord(records.toRecord(event));
  };
  const encodeMapped = withMap(encode, map);
  return hasBoundaries ? withBoundaries(encodeMapped, Boolean(map)) : encodeMapped;
}

/** Writes each boundary before the next record that is not dropped, on that record's line. A CR ends each one. */
function withBoundaries<TEvent>(encode: Encoder<TEvent>, hidesArguments: boolean): Encoder<TEvent> {
  /** The boundaries since the last record that `map` let through. */
  let prefix = "";
  return (event, boundaries) => {
    for (const boundary of boundaries ?? []) prefix += `${encodeBoundary(boundary, hidesArguments)}\r`;
    const line = encode(event);
    if (line === undefined || !prefix) return line;
    const whole = prefix + line;
    prefix = "";
    return whole;
  };
}

/** @param hidesArguments there is a `map`, which may hide a call's arguments but is not shown a boundary. */
function encodeBoundary(boundary: Boundary, hidesArguments: boolean): string {
  if (boundary.type !== "resumed") return JSON.stringify(boundary);
  let { interruptions } = boundary;
  if (hidesArguments) interruptions = interruptions.map((call) => ({ ...call, arguments: undefined }));
  return encodeRecord({ ...boundary, interruptions }).trimEnd();
}

/**
 * Puts the user's `map` behind an encoder. It gets a copy, so that redacting in place reaches neither the run's
 * history nor another destination.
 *
 * @param stamp gives the fields that are put back on whatever `map` returns.
 */
export function withMap<TEvent, TRecord>(
  encode: (event: TEvent) => string,
  map: ((record: TRecord, event: TEvent) => object | undefined) | undefined,
  stamp?: (event: TEvent) => object,
): Encoder<TEvent> {
  if (!map) return encode;
  return (event) => {
    const mapped = map(JSON.parse(encode(event)), event);
    if (mapped === undefined) return undefined;
    if (typeof mapped !== "object" || mapped === null || mapped instanceof Promise) {
      throw new TypeError("map must return an object, or undefined to drop the record. It cannot be async.");
    }
    return encodeRecord(stamp ? { ...mapped, ...stamp(event) } : mapped);
  };
}
