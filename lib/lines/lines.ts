import type { Source } from "../run/source.js";

/** Characters to gather before lines are passed on without waiting for more. */
export const BATCH_LENGTH = 16_384;

/**
 * Consecutive records as JSON, each ended by LF. Where a protocol may read them, a line can begin with boundaries,
 * each ended by CR. Those have no number of their own.
 */
export interface Lines {
  text: string;
  count: number;
}

/** An empty batch, with which a run can end after its last line has gone. */
export const NO_LINES: Lines = { text: "", count: 0 };

/** A run as numbered lines with one ending. A live run makes one, a store replays one, and a sender sends one. */
export type LineSource = Source<Lines>;

/** Starts to read a run's lines, leaving out the first `after`. */
export type OpenLines = (after: number) => LineSource;

/** Returns each line, without its LF. */
export function splitLines({ text, count }: Lines): string[] {
  return count === 1 ? [text.slice(0, -1)] : text.split("\n", count);
}

/** Returns the records alone, without the boundaries before them. */
export function withoutBoundaries(lines: Lines): Lines {
  if (!lines.text.includes("\r")) return lines;
  const records = splitLines(lines).map((line) => `${recordIn(line)}\n`);
  return { text: records.join(""), count: lines.count };
}

/** Returns what is left after the first `count` lines. */
export function skipLines(lines: Lines, count: number): Lines {
  if (count === 0) return lines;
  let start = 0;
  for (let skipped = 0; skipped < count; skipped++) start = lines.text.indexOf("\n", start) + 1;
  return { text: lines.text.slice(start), count: lines.count - count };
}

/** Joins consecutive batches into one. */
export function joinLines(batches: Lines[]): Lines {
  return {
    text: batches.map(({ text }) => text).join(""),
    count: batches.reduce((sum, { count }) => sum + count, 0),
  };
}

/** Returns a source that reads `source` through `read`, and ends and closes with it. */
export function mapSource<TFrom, TTo>(source: Source<TFrom>, read: () => TTo | undefined): Source<TTo> {
  const mapped: Source<TTo> = {
    read,
    get ended() {
      return source.ended;
    },
    get error() {
      return source.error;
    },
    onReadable() {},
    close: () => source.close(),
  };
  source.onReadable = () => mapped.onReadable();
  return mapped;
}

/** Returns the JSON of a line's record, without the boundaries that precede it. */
function recordIn(line: string): string {
  return line.slice(line.lastIndexOf("\r") + 1);
}
