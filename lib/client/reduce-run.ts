import type { TextDeltaEvent } from "../wire/answer.js";
import type { RunOutputRecord } from "../wire/records.js";
import type { RunView } from "../wire/view.js";
import { addRecord } from "./add-record.js";
import { draftOf } from "./draft.js";
import { beginRun, endRun, isLastRecord, runningView } from "./end-run.js";

export { beginRun, failRun } from "./end-run.js";

/**
 * Returns the view that follows from one more record. Start from `undefined`.
 * It is pure, and returns the same view for a record that it does not know.
 */
export function reduceRun<TOutput = unknown>(
  view: RunView<TOutput> | undefined,
  record: RunOutputRecord | { type: string },
): RunView<TOutput> {
  return applyRecords(view, [record as RunOutputRecord]) as RunView<TOutput>;
}

/** Applies several records, and copies the parts only once for all of them. */
export function applyRecords(given: RunView | undefined, records: RunOutputRecord[]): RunView {
  let view = given ?? beginRun(given);
  let draft = draftOf(beginRun(view));
  for (const record of joinTextDeltas(records)) {
    if (!isLastRecord(record)) {
      addRecord(draft, record);
      continue;
    }
    const ended = endRun(draft, record).view;
    const next = beginRun(ended);
    // A turn has `paused` only where it has gone on already.
    view = record.type === "paused" ? next : ended;
    draft = draftOf(next);
  }
  return draft.isChanged ? runningView(draft.parts, draft.earlier) : view;
}

/** Makes one record of each series of text deltas, so that their part is copied once. */
function joinTextDeltas(records: RunOutputRecord[]): RunOutputRecord[] {
  if (records.length < 2) return records;
  const joined: RunOutputRecord[] = [];
  let series: TextDeltaEvent | undefined;
  for (const record of records) {
    if (record?.type !== "text_delta" || typeof record.delta !== "string") {
      series = undefined;
      joined.push(record);
    } else if (series) {
      series.delta += record.delta;
    } else {
      series = { type: "text_delta", delta: record.delta };
      joined.push(series);
    }
  }
  return joined;
}
