import type { LineQueue } from "../lines/line-queue.js";
import { type Lines, NO_LINES } from "../lines/lines.js";
import { encodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import { toError } from "../sdk/errors.js";
import type { RunErrorCode } from "../wire/records.js";
import type { RunWriter } from "./backend.js";

/** Returns the one line of an error that says nothing but its code. */
export function errorLine(code: RunErrorCode): Lines {
  return { text: encodeRecord(maskedError(code)), count: 1 };
}

/** Lines that wait to be stored. Their count tells the last batch from the others. */
export type UnstoredLines = Pick<LineQueue, "read" | "unread" | "ended" | "closed" | "close" | "onReadable">;

/** Moves a run's lines into the backend. Those that come during an append wait, and go together. */
export function keepLines(
  lines: UnstoredLines,
  writer: RunWriter,
  onStored: () => void,
  onFailure: (error: Error) => void,
): void {
  let isAppending = false;
  const fail = (thrown: unknown) => onFailure(toError(thrown));
  const hasWork = () => !lines.closed && (lines.unread > 0 || lines.ended);

  function appendAll(): void {
    try {
      while (!isAppending && hasWork()) appendBatch();
    } catch (thrown) {
      fail(thrown);
    }
  }

  function appendBatch(): void {
    const batch = lines.read() ?? NO_LINES;
    const isLast = lines.ended && lines.unread === 0;
    const appended = writer.append(batch, isLast);
    if (isLast) lines.close();
    if (appended) {
      isAppending = true;
      appended.then(isLast ? onStored : resume, fail);
    } else if (isLast) {
      onStored();
    }
  }

  function resume(): void {
    isAppending = false;
    appendAll();
  }

  lines.onReadable = appendAll;
  appendAll();
}
