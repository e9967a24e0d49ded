import { LineQueue } from "../lines/line-queue.js";
import { failSafe } from "../lines/line-writer.js";
import { withMap } from "../records/encoders.js";
import { isAudited, type Run } from "../run/run.js";
import { limitUnread } from "../run/selection.js";
import type { LogOutput } from "./log-output.js";
import {
  LOG_FORMAT,
  type LogHistory,
  lastLogEvent,
  logEncoder,
  type RunLogEvent,
  type RunLogRecord,
  timed,
} from "./log-records.js";

/** What a log does with each of its runs. */
export interface LogSettings {
  output: LogOutput;
  textDeltas: boolean;
  history: LogHistory;
  map: ((record: RunLogRecord, event: RunLogEvent) => object | undefined) | undefined;
  maxBufferedEvents: number;
}

/**
 * Writes one run from its first record to its last, and resolves once the destination has taken them all.
 * Rejects if the destination fails, or if `map` throws.
 */
export async function recordRun(
  run: Run,
  runId: string,
  meta: unknown,
  settings: LogSettings,
): Promise<void> {
  const { output, textDeltas, history, map, maxBufferedEvents } = settings;
  const lines = new LineQueue(maxBufferedEvents);
  const stamp = ({ time }: RunLogEvent) => ({ runId, time });
  const encode = failSafe<RunLogEvent>(withMap(logEncoder(runId, history), map, stamp), onMapError, stamp);
  const addLive = limitUnread(maxBufferedEvents, (error) => run.fail(error), add);
  let mapError: Error | undefined;

  function onMapError(error: Error): void {
    mapError = error;
    run.fail(error);
  }

  /** Returns how many lines are still to be written. */
  function add(event: RunLogEvent): number {
    const line = lines.closed ? undefined : encode(event);
    if (line !== undefined) lines.push(line);
    return lines.unread;
  }

  add(timed({ type: "started", format: LOG_FORMAT, meta }, run.startedAt));
  const written = output.write(lines);

  /** It is `undefined` until the first text, and `null` if that came at an unknown time. */
  let firstTextMs: number | null | undefined;
  run.listen((event, time) => {
    if (event.type === "text_delta") {
      if (firstTextMs === undefined) firstTextMs = Date.now() - run.startedAt;
      if (textDeltas) addLive(timed(event, time));
    } else if (isAudited(event)) {
      addLive(timed(event, time));
    }
  });
  // Text that `listen` has just replayed came before the log joined, at a time that nobody noted.
  if (firstTextMs !== undefined) firstTextMs = null;

  const ended = run.ended.then((ending) => {
    add(lastLogEvent(ending, run.summary, firstTextMs ?? null));
    lines.end();
  });
  await Promise.all([written, ended]);
  if (mapError) throw mapError;
}
