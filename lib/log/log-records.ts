import type { AgentInputItem } from "@openai/agents";
import { encodeRecord } from "../records/encode-record.js";
import { RecordMaker } from "../records/to-record.js";
import type { Ending } from "../run/outcome.js";
import type { CompletedEvent, LiveEvent, RunErrorEvent } from "../sdk/events.js";
import { scrubHistoryItem } from "../sdk/mcp-secrets.js";
import type { RunSummary } from "../sdk/sdk-run.js";
import type { RunUsage } from "../wire/answer.js";
import type { CompletedRecord, ErrorRecord, LiveRecord } from "../wire/records.js";
import type { ExtractedToolCall } from "../wire/tool-calls.js";

/** The format that this release writes, and the newest that it reads. */
export const LOG_FORMAT = 1;

/** How much of the conversation a run's last record holds. */
export type LogHistory = "full" | "turn" | "none";

/** The first record of a logged run. */
export interface StartedRecord {
  type: "started";
  format: typeof LOG_FORMAT;
  meta?: unknown;
}

/** What a run's last record says of its cost and its speed. A log that release 0.1 wrote has only a completed run's `usage`. */
export interface RunAccount {
  usage?: RunUsage;
  /** The usage of this logged run alone. */
  spent?: RunUsage;
  /** The time from the run's start to the model's first text. It is `null` if the log saw no text arrive. */
  firstTextMs?: number | null;
  lastResponseId?: string | undefined;
  traceId?: string | undefined;
}

/** One line of a run log. `time` is when the event happened, in ISO 8601. */
export type RunLogRecord = { runId: string; time: string } & (
  | StartedRecord
  | LiveRecord
  | (CompletedRecord & RunAccount)
  | (ErrorRecord & RunAccount & { partialText: string } & Pick<CompletedRecord, "toolCalls" | "history">)
);

/** The event behind a line of a run log. */
export type RunLogEvent = { time: string } & (
  | StartedRecord
  | LiveEvent
  | (CompletedEvent & RunAccount)
  | (RunErrorEvent &
      RunAccount & { partialText: string; toolCalls: ExtractedToolCall[]; history: AgentInputItem[] })
);

/** Dates an event, by default now. */
export function timed<TEvent extends object>(event: TEvent, time = Date.now()): TEvent & { time: string } {
  return { ...event, time: new Date(time).toISOString() };
}

/** Returns a run's last event, with its cost. An error also gains what the run had said and done by then. */
export function lastLogEvent(ending: Ending, summary: RunSummary, firstTextMs: number | null): RunLogEvent {
  if (ending.status !== "completed")
    return timed({ type: "error", error: ending.error, ...summary, firstTextMs });
  const { spent, lastResponseId, traceId } = summary;
  return timed({ ...ending.event, spent, firstTextMs, lastResponseId, traceId });
}

/** Returns the function from one run's events to their lines, at full detail. */
export function logEncoder(runId: string, history: LogHistory): (event: RunLogEvent) => string {
  const records = new RecordMaker("full");
  return (event) => {
    const stamped = { type: event.type, runId, time: event.time };
    if (event.type === "started") return encodeRecord({ ...stamped, ...event });
    const record = { ...stamped, ...records.toRecord(event) };
    if (event.type !== "completed" && event.type !== "error") return encodeRecord(record);

    if (event.type === "error") {
      Object.assign(record, { partialText: event.partialText, toolCalls: records.toCalls(event.toolCalls) });
    }
    const { usage, spent, firstTextMs, lastResponseId, traceId } = event;
    const items = historyToLog(event, history)?.map(scrubHistoryItem);
    return encodeRecord({ ...record, history: items, usage, spent, firstTextMs, lastResponseId, traceId });
  };
}

function historyToLog(
  last: { type: "completed" | "error"; history: AgentInputItem[] },
  option: LogHistory,
): AgentInputItem[] | undefined {
  if (option === "turn") {
    const userMessageAt = last.history.findLastIndex((item) => "role" in item && item.role === "user");
    return last.history.slice(Math.max(userMessageAt, 0));
  }
  // A `map` that redacts the history of `completed` does not know to look for one in `error`.
  return option === "full" && last.type === "completed" ? last.history : undefined;
}
