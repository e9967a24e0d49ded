import type { LineSource, Lines } from "../protocol/lines.js";

/** How long a run can be followed after its end, by default. */
export const DEFAULT_KEEP_MS = 600_000;

/** Where a store keeps its runs' lines. All else is the same for every store. */
export interface Storage {
  /** Makes room for a run that this process owns. Resolves with `undefined` if the id is in use. */
  create(runId: string, owner: Owner): Promise<RunWriter | undefined>;
  find(runId: string): Promise<FoundRun | undefined>;
  /** Asks another process to cancel its run. Resolves with whether that was still going. */
  cancel(runId: string): Promise<boolean>;
  close(): void;
}

/** What the storage can tell the process that runs the agent. */
export interface Owner {
  cancel(): void;
  /** The run can no longer be stored. */
  fail(error: Error): void;
}

/** A run that can be followed. */
export interface FoundRun {
  /** How many records it has in all, if it has ended. */
  total?: number;
  /** Reads the records after the first `after`. */
  open(after: number): LineSource;
}

/** The owner's end of a run. */
export interface RunWriter extends FoundRun {
  /** Stores lines, or throws. The next call waits for the promise, if there is one. */
  append(lines: Lines, isLast: boolean): Promise<void> | undefined;
  /** Ends a run whose lines could not all be stored, if possible on this error line. */
  abandon(last: Lines): void;
}
