import type { LineQueue } from "../lines/line-queue.js";
import type { Lines } from "../lines/lines.js";
import { encodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import { toError } from "../sdk/errors.js";
import type { RunErrorCode } from "../wire/records.js";
import type { RunWriter } from "./backend.js";

/** Returns the one line of an error that says nothing but its code. */
export function errorLine(code: RunErrorCode): Lines {
  return { text: encodeRecord(maskedError(code)), count: 1 };
}

/** Moves a run's lines into the backend. Those that come during an append wait, and go together. */
export function keepLines(
  lines: LineQueue,
  writer: RunWriter,
  onStored: () => void,
  onFailure: (error: Error) => void,
): void {
  let isAppending = false;
  const fail = (thrown: unknown) => onFailure(toError(thrown));
  /* c8 ignore next 4: only Redis makes its appends wait, and its tests are in test:e2e */
  const resume = (): void => {
    isAppending = false;
    append();
  };

  function append(): void {
    try {
      while (!isAppending && !lines.closed && (lines.unread > 0 || lines.ended)) {
        const batch = lines.read() ?? { text: "", count: 0 };
        const isLast = lines.ended && lines.unread === 0;
        const appended = writer.append(batch, isLast);
        isAppending = appended !== undefined;
        if (isLast) lines.close();
        appended?.then(isLast ? onStored : resume, fail);
        if (isLast && !appended) onStored();
      }
    } catch (thrown) {
      fail(thrown);
    }
  }

  lines.onReadable = append;
  append();
}
