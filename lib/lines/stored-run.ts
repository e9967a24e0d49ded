import { decodeRecord } from "../records/encode-record.js";
import { iterate } from "../run/source.js";
import type { RunOutputRecord } from "../wire/records.js";
import { type LineSource, mapSource, splitLines, withoutBoundaries } from "./lines.js";

/** A run in a store, as its records after a given number, live up to the last one. Every sender takes it. */
export interface StoredRun extends AsyncIterable<RunOutputRecord> {
  readonly runId: string;
}

/** How a sender reads a stored run. */
export interface StoredLines {
  /** How many records to leave out. */
  after: number;
  /** How many records there are in all, if they are known to have ended. */
  total?: number | undefined;
  /** Names the sequence, if that spans several runs. */
  turnId?: string;
  open(after: number): LineSource;
  /** Only on a run that `start` has just returned, until it is first read. */
  cancel?: (() => void) | undefined;
  /** Stops this very run, on whichever instance, and does nothing once it has ended. */
  stop?(): Promise<unknown>;
}

/** Registered, because a bundler may give each route its own copy of this module, around one store. */
const LINES = Symbol.for("run-output-stream.storedLines");

/** Returns a `StoredRun`. It holds nothing open until it is read. */
export function toStoredRun(runId: string, stored: StoredLines): StoredRun {
  const run = { runId, [Symbol.asyncIterator]: () => readRecords(stored.open(stored.after)) };
  return Object.defineProperty(run, LINES, { value: stored });
}

/** Returns the lines behind a `StoredRun`; `undefined` for anything else. */
export function storedLinesOf(run: unknown): StoredLines | undefined {
  return (run as { [LINES]?: StoredLines } | undefined)?.[LINES];
}

/** Reads the option `after`. @throws RangeError unless it is empty, a count of records, or its decimal text. */
export function parseAfter(after: unknown): number {
  if (after === undefined || after === null) return 0;
  const isDecimal = typeof after === "string" && /^\d*$/.test(after);
  const count = isDecimal ? Number(after) : after;
  if (typeof count === "number" && Number.isSafeInteger(count) && count >= 0) return count;
  const message = `after must be a count of records, or its decimal text, not ${JSON.stringify(after)}.`;
  throw Object.assign(new RangeError(message), { status: 400, code: "invalid_request", expose: true });
}

function readRecords(source: LineSource): AsyncGenerator<RunOutputRecord, void> {
  /** The rest of the current batch, last first. */
  let batch: string[] = [];
  const read = () => {
    if (batch.length === 0) {
      const lines = source.read();
      if (lines) batch = splitLines(withoutBoundaries(lines)).reverse();
    }
    const line = batch.pop();
    return line === undefined ? undefined : decodeRecord<RunOutputRecord>(line);
  };
  return iterate(mapSource(source, read));
}
