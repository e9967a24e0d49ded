import type { RunWatcher } from "../events/run-watcher.js";
import type { ExtractedToolCall } from "../events/terms.js";
import type { CompletedEvent, LiveEvent, RunErrorEvent } from "../events/types.js";
import type { CompletedRecord, ErrorRecord, RunOutputRecord } from "../ndjson/records.js";
import { toCallRecords, toRecord } from "../ndjson/to-record.js";

/** Names and describes one run in a log. */
export interface RunLogEntry {
  /** Set on each of the run's records. @defaultValue a UUID */
  runId?: string;
  /** Your own data, written on the `started` record. */
  meta?: unknown;
}

/** The first record of a logged run. */
export interface StartedRecord {
  type: "started";
  format: 1;
  meta?: unknown;
}

/** One line of a run log. `time` is when the event happened, in ISO 8601. */
export type RunLogRecord = { runId: string; time: string } & (
  | StartedRecord
  | Exclude<RunOutputRecord, ErrorRecord>
  | (ErrorRecord & { partialText: string; toolCalls: CompletedRecord["toolCalls"] })
);

/** The event behind a line of a run log. */
export type RunLogEvent = { time: string } & (
  | StartedRecord
  | LiveEvent
  | CompletedEvent
  | (RunErrorEvent & { partialText: string; toolCalls: ExtractedToolCall[] })
);

/** Dates an event now, and not when a slow destination gets to it. */
export function timed<TEvent extends object>(event: TEvent): TEvent & { time: string } {
  return { ...event, time: new Date().toISOString() };
}

/** Resolves with a run's last event. An error gains what the run had said and done by then. */
export async function lastLogEvent(run: RunWatcher): Promise<RunLogEvent> {
  let partialText = "";
  run.listen((event) => {
    if (event.type === "text_delta") partialText += event.delta;
  });
  const last = await run.ended;
  return timed(last.type === "error" ? { ...last, partialText, toolCalls: run.tools.toolCalls() } : last);
}

/** Builds a record at full detail. */
export function toLogRecord(event: RunLogEvent, runId: string): object {
  return {
    ...{ type: event.type, runId, time: event.time },
    ...(event.type === "started" ? event : toRecord(event, "full")),
    ...(event.type === "error" && {
      partialText: event.partialText,
      toolCalls: toCallRecords(event.toolCalls, "full"),
    }),
  };
}
