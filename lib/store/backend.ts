import type { LineSource, Lines } from "../lines/lines.js";

/** How long a run can be followed after its end, by default. */
export const DEFAULT_KEEP_MS = 600_000;

/** Where a store keeps its runs' lines. All else is the same for every store. */
export interface Backend {
  /** Takes an id for a run that this process owns. Resolves with `undefined` if it is in use. */
  create(runId: string, owner: Owner): Promise<RunWriter | undefined>;
  find(runId: string): Promise<FoundRun | undefined>;
  /**
   * Only where processes share the backend. Reads a run as `find` would, but one that is lost ends with an `error`
   * in place of a last line.
   */
  openShared?(runId: string, after: number): Promise<LineSource | undefined>;
  status(runId: string): Promise<"running" | "ended" | undefined>;
  /** Has the run's owner cancel it, in whichever process. Resolves with the owner's answer. */
  cancel(runId: string): Promise<boolean>;
  close(): void;
}

/** What the backend can ask of the process that runs the agent. */
export interface Owner {
  /** Resolves with whether the run ends as cancelled. */
  cancel(): Promise<boolean>;
  /** Says that the run can no longer be stored. */
  fail(error: Error): void;
}

/** A run that can be followed. */
export interface FoundRun {
  /** How many records it has in all, if it has ended. */
  total?: number | undefined;
  /** Reads the records after the first `after`. */
  open(after: number): LineSource;
}

/** The owner's end of a run. */
export interface RunWriter extends FoundRun {
  /** Stores lines, or throws. The next call waits for the promise, if there is one. */
  append(lines: Lines, isLast: boolean): Promise<void> | undefined;
  /** Ends a run whose lines could not all be stored, if possible on this error line. */
  abandon(last: Lines): void;
  /** Frees the id of a run that never began, and ends any follower on this error line. */
  discard(last: Lines): Promise<void> | void;
  /** Fails the owner now if its lease has run out. A timer can be late, and a tool must not start meanwhile. */
  checkLease?(): void;
}
