/** Characters to gather before lines are passed on without waiting for more. */
export const BATCH_LENGTH = 16_384;

/** Consecutive records as JSON, each ended by LF. */
export interface Lines {
  text: string;
  count: number;
}

/**
 * A run as a sequence of JSON lines with one ending. A live run makes one, a store keeps and replays one, and a
 * sender frames one. It calls back instead of returning promises, which the SDK's async hooks make costly.
 */
export interface LineSource {
  /** Takes the next lines, or `undefined` if there are none just now. */
  read(): Lines | undefined;
  /** No more lines will be added: once `read` gives none, the sequence is over. */
  readonly ended: boolean;
  /** Why the sequence ended short of the run's last record, if it did. */
  readonly error?: Error;
  /** Set by the reader. Called when there are new lines, or the end. */
  onReadable: () => void;
  /** Says that the reader has left. */
  close(): void;
}

/** Returns each record's JSON. */
export function splitLines({ text }: Lines): string[] {
  return text.split("\n").slice(0, -1);
}

/** Returns what is left after the first `count` lines. */
export function skipLines(lines: Lines, count: number): Lines {
  let start = 0;
  for (let skipped = 0; skipped < count; skipped++) start = lines.text.indexOf("\n", start) + 1;
  return count === 0 ? lines : { text: lines.text.slice(start), count: lines.count - count };
}

/** Joins consecutive batches into one. */
export function joinLines(batches: Lines[]): Lines {
  return {
    text: batches.map(({ text }) => text).join(""),
    count: batches.reduce((sum, { count }) => sum + count, 0),
  };
}
