import { addUsage } from "../sdk/usage.js";
import type { FinishReason, RunUsage } from "../wire/answer.js";
import type { LiveRecord, RunErrorCode } from "../wire/records.js";
import type { RunLogRecord } from "./log-records.js";

/** How a logged run ended. An `"unfinished"` run has no last record: it is still going, or its process died. */
export type RunRowStatus = "completed" | "paused" | "failed" | "aborted" | "unfinished";

/** One run of a log. Every row has every field, with `null` for what does not apply or the log does not say. */
export interface RunRow<TMeta = unknown> {
  runId: string;
  meta: TMeta | null;
  /** In ISO 8601. */
  startedAt: string | null;
  status: RunRowStatus;
  finalOutput: string | null;
  finishReason: FinishReason | null;
  /** The agent's name. */
  lastAgent: string | null;
  /** The model of the run's last request. A sub-agent's requests do not count. */
  model: string | null;
  errorCode: RunErrorCode | null;
  errorMessage: string | null;
  /** The provider was busy, down, slow or out of reach, so the same request may pass later. */
  retryable: boolean | null;
  durationMs: number | null;
  /** The time from the run's start to the model's first text. */
  firstTextMs: number | null;
  /** The calls that the model made in this run, without handoffs or a sub-agent's own calls. */
  toolCalls: number | null;
  /** The calls that ended in this run with the status `"failed"`. */
  failedToolCalls: number | null;
  /** This and the tokens are what this run and its sub-agents spent, so they can be summed over rows. */
  requests: number | null;
  inputTokens: number | null;
  outputTokens: number | null;
  totalTokens: number | null;
  cachedTokens: number | null;
  reasoningTokens: number | null;
}

type LastRecord = Extract<RunLogRecord, { type: "completed" | "error" }>;

/** What a run's records have said before its last one. The log's `map` may have removed or replaced any field. */
export interface Tally {
  runId: string;
  /** How many records of the log came before the first of this run. */
  position: number;
  started: Extract<RunLogRecord, { type: "started" }> | undefined;
  firstTextTime: string | undefined;
  agent: string | undefined;
  model: string | undefined;
  toolCalls: number;
  failedToolCalls: number;
  /** Some `tool_output` does not say how its call ended, as in release 0.1. */
  lacksToolStatus: boolean;
  /** The usage of each request, for a run that never gets a last record with their sum. */
  requests: RunUsage[];
}

/** Returns the tally of a run of which nothing has been read. */
export function newTally(runId: string, position: number): Tally {
  return {
    runId,
    position,
    started: undefined,
    firstTextTime: undefined,
    agent: undefined,
    model: undefined,
    toolCalls: 0,
    failedToolCalls: 0,
    lacksToolStatus: false,
    requests: [],
  };
}

/** Adds a record that is not the run's last. */
export function addToTally(tally: Tally, record: RunLogRecord): void {
  switch (record.type) {
    case "started":
      tally.started = record;
      break;
    case "text_delta":
      tally.firstTextTime ??= record.time;
      break;
    case "agent_updated":
      tally.agent = record.agent?.name;
      break;
    case "model_request":
      tally.agent = record.agent?.name;
      tally.model = record.model;
      addRequest(tally, record);
      break;
    case "tool_progress":
      addRequest(tally, record);
      break;
    case "tool_call":
      tally.toolCalls++;
      break;
    case "tool_output":
      if (record.status === "failed") tally.failedToolCalls++;
      if (record.status === undefined) tally.lacksToolStatus = true;
      break;
  }
}

/** A sub-agent's record is the `event` of a `tool_progress`, and sub-agents can nest. */
function addRequest(tally: Tally, record: LiveRecord): void {
  let inner: LiveRecord | undefined = record;
  while (inner?.type === "tool_progress") inner = inner.event;
  if (inner?.type === "model_request" && inner.usage) tally.requests.push(inner.usage);
}

/** Returns a run's row. Without a last record, the run is unfinished. */
export function toRow(tally: Tally, last?: LastRecord): RunRow {
  const { started } = tally;
  const completed = last?.type === "completed" ? last : undefined;
  const error = last?.type === "error" ? last.error : undefined;
  const spent = last ? spentBy(last) : sumOf(tally.requests);
  return {
    runId: tally.runId,
    meta: started?.meta ?? null,
    startedAt: textOrNull(started?.time),
    status: statusOf(last),
    finalOutput: textOrNull(completed?.finalOutput),
    finishReason: textOrNull(completed?.finishReason),
    lastAgent: textOrNull(completed?.lastAgent?.name ?? tally.agent),
    model: textOrNull(tally.model),
    errorCode: textOrNull(error?.code),
    errorMessage: textOrNull(error?.message),
    retryable: isRetryable(last),
    durationMs: msBetween(started?.time, last?.time),
    firstTextMs: firstTextMsOf(tally, last),
    // Without `started`, some of the run's calls may be in another file.
    toolCalls: started ? tally.toolCalls : null,
    failedToolCalls: started && !tally.lacksToolStatus ? tally.failedToolCalls : null,
    requests: numberOrNull(spent?.requests),
    inputTokens: numberOrNull(spent?.inputTokens),
    outputTokens: numberOrNull(spent?.outputTokens),
    totalTokens: numberOrNull(spent?.totalTokens),
    cachedTokens: numberOrNull(spent?.cachedTokens),
    reasoningTokens: numberOrNull(spent?.reasoningTokens),
  };
}

function statusOf(last: LastRecord | undefined): RunRowStatus {
  if (!last) return "unfinished";
  if (last.type === "error") return last.error?.code === "run_aborted" ? "aborted" : "failed";
  return last.finishReason === "approval_required" ? "paused" : "completed";
}

function spentBy(last: LastRecord): RunUsage | undefined {
  if (last.spent) return last.spent;
  // Release 0.1 wrote only `usage`, which a resumed run counts again from the start.
  return statusOf(last) === "paused" ? undefined : last.usage;
}

function sumOf(requests: RunUsage[]): RunUsage | undefined {
  if (requests.length === 0) return undefined;
  return requests.reduce(addUsage);
}

/** Releases before 0.5 wrote neither `retryable` nor `firstTextMs`, and since then every last record has the latter. */
function isFromOldRelease(last: LastRecord): boolean {
  return last.firstTextMs === undefined;
}

function isRetryable(last: LastRecord | undefined): boolean | null {
  if (last?.type !== "error" || !last.error) return null;
  if (last.error.retryable === true) return true;
  return isFromOldRelease(last) ? null : false;
}

function firstTextMsOf(tally: Tally, last: LastRecord | undefined): number | null {
  if (last && !isFromOldRelease(last)) return numberOrNull(last.firstTextMs);
  return msBetween(tally.started?.time, tally.firstTextTime);
}

function msBetween(from: string | undefined, to: string | undefined): number | null {
  if (from === undefined || to === undefined) return null;
  return numberOrNull(Date.parse(to) - Date.parse(from));
}

function textOrNull<TText extends string>(value: TText | undefined): TText | null {
  return typeof value === "string" ? value : null;
}

function numberOrNull(value: unknown): number | null {
  return typeof value === "number" && Number.isFinite(value) ? value : null;
}
