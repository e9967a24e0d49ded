import type { RunLogRecord } from "./log-records.js";
import { type LogSource, type ReadLogOptions, type RecordGroups, readRecordGroups } from "./read-run-log.js";
import { addToTally, newTally, type RunRow, type Tally, toRow } from "./run-row.js";

/**
 * Yields one row for each run of a log, as that run ends. Runs with no last record come at the end, in the order
 * in which they began. An id that is used again gives another row. Only the open runs are held in memory.
 *
 * It takes what `readRunLog` takes, and treats a line that is not a record in the same way.
 *
 * @example
 * for await (const row of readRuns("runs.ndjson")) console.log(row.runId, row.status, row.totalTokens);
 */
export function readRuns<TMeta = unknown>(
  source: LogSource,
  options?: ReadLogOptions,
): AsyncGenerator<RunRow<TMeta>, void> {
  return toRows(readRecordGroups("readRuns", source, options)) as AsyncGenerator<RunRow<TMeta>, void>;
}

/** The open runs of each id, oldest first. An id has several if a process was killed and its run started again. */
type OpenRuns = Map<string, Tally[]>;

async function* toRows(groups: RecordGroups): AsyncGenerator<RunRow, void> {
  const open: OpenRuns = new Map();
  let position = 0;
  for await (const records of groups) {
    for (const record of records) {
      const row = take(open, record, position++);
      if (row) yield row;
    }
  }
  const unfinished = [...open.values()].flat().sort((a, b) => a.position - b.position);
  for (const tally of unfinished) yield toRow(tally);
}

/** Gives a record to the latest open run with its id. Returns that run's row if the record is its last. */
function take(open: OpenRuns, record: RunLogRecord, position: number): RunRow | undefined {
  const { runId, type } = record;
  const sameId = open.get(runId) ?? [];
  let tally = sameId.at(-1);
  // A run's first record is not `started` if the log was rotated while the run was going.
  if (!tally || type === "started") {
    tally = newTally(runId, position);
    sameId.push(tally);
    open.set(runId, sameId);
  }

  if (type !== "completed" && type !== "error") {
    addToTally(tally, record);
    return undefined;
  }
  sameId.pop();
  if (sameId.length === 0) open.delete(runId);
  return toRow(tally, record);
}
