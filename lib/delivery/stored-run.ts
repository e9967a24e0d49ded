import { onLeave } from "../client/on-leave.js";
import { type LineSource, splitLines } from "../protocol/lines.js";
import type { RunOutputRecord } from "../protocol/records.js";

/** A run in a store, as its records after a given number, live up to the last one. Every sender takes it. */
export interface StoredRun extends AsyncIterable<RunOutputRecord> {
  readonly runId: string;
}

/** How a sender reads a stored run. */
export interface StoredLines {
  /** How many records to leave out. */
  after: number;
  /** How many records the run has in all, if it is known to have ended. */
  total?: number;
  open(after: number): LineSource;
  /** Only on a run that `start` has just returned, until it is first read. */
  cancel?(): void;
}

/** Registered, because a bundler may give each route its own copy of this module, around one store. */
const LINES = Symbol.for("run-output-stream.storedLines");

/** Returns a `StoredRun`. It holds nothing open until it is read. */
export function toStoredRun(runId: string, stored: StoredLines): StoredRun {
  const run = { runId, [Symbol.asyncIterator]: () => readRecords(stored.open(stored.after)) };
  return Object.defineProperty(run, LINES, { value: stored });
}

/** Returns the lines behind a `StoredRun`; `undefined` for anything else. */
export function linesOf(run: unknown): StoredLines | undefined {
  return (run as { [LINES]?: StoredLines } | undefined)?.[LINES];
}

/** Reads a count of records, or its decimal text; `undefined` for anything else. */
export function parseCount(value: unknown): number | undefined {
  const count = typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value;
  return Number.isSafeInteger(count) && (count as number) >= 0 ? (count as number) : undefined;
}

function readRecords(source: LineSource): AsyncGenerator<RunOutputRecord, void> {
  let hasLeft = false;
  let wake = (): void => {};
  source.onReadable = () => wake();

  async function* records(): AsyncGenerator<RunOutputRecord, void> {
    while (!hasLeft) {
      const lines = source.read();
      if (lines) for (const json of splitLines(lines)) yield JSON.parse(json);
      else if (source.ended) break;
      else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
    source.close();
    if (source.error && !hasLeft) throw source.error;
  }

  return onLeave(records(), () => {
    hasLeft = true;
    source.close();
    wake();
  });
}
