import { LineQueue } from "../lines/line-queue.js";
import { failSafe } from "../lines/line-writer.js";
import { withMap } from "../records/encoders.js";
import type { RunOutcome } from "../run/outcome.js";
import { type RunLogEntry, runIdOf } from "../run/read-run.js";
import { isAudited, Run } from "../run/run.js";
import { type CloseOptions, runsInFlight } from "../run/runs-in-flight.js";
import { limitUnread } from "../run/selection.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, LiveEvent, RunEvent, RunOutputOptions, StreamedRun } from "../sdk/events.js";
import { bufferLimit, checkCallbacks, checkDelays, DEFAULT_STALL_MS } from "../sdk/options.js";
import { LogOutput } from "./log-output.js";
import {
  LOG_FORMAT,
  type LogHistory,
  lastLogEvent,
  logEncoder,
  type RunLogEvent,
  type RunLogRecord,
  timed,
} from "./log-records.js";

/** Options of {@link openRunLog}. */
export interface RunLogOptions extends Pick<RunOutputOptions, "maxBufferedEvents"> {
  /** Also writes each text delta. @defaultValue false */
  textDeltas?: boolean;
  /** `"turn"` keeps the items from the last user message on, in `error` records too. @defaultValue "full" */
  history?: LogHistory;
  /** The log has failed once its destination takes nothing for this long; 0 turns it off. @defaultValue 60,000 */
  stallTimeoutMs?: number;
  /** How long the last record of a cancelled run waits for the tools still running. @defaultValue 10,000 */
  toolGraceMs?: number;
  /** Replaces a record, or drops it by returning `undefined`. The record is a plain JSON copy, safe to change. */
  map?: (record: RunLogRecord, event: RunLogEvent) => object | undefined;
}

/** An audit log that any number of runs write to at once. Your own wrapper around one is a log, too. */
export interface RunLog {
  /** Rejects if the path cannot be opened. Nobody has to await it. */
  readonly ready: Promise<void>;
  /**
   * Writes a run, and resolves once the destination has taken its last record. A failed run is a record, too.
   * If the run cannot be written, it is cancelled, and this rejects with the cause.
   */
  write<TAgent extends AnyAgent>(
    result: StreamedRun<TAgent>,
    entry?: RunLogEntry,
  ): Promise<RunOutcome<TAgent>>;
  /** Waits for the runs in flight and their `onEnd`, and ends the destination. Rejects if that has failed. */
  close(options?: CloseOptions): Promise<void>;
  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** Opens a log of runs at full detail. A path is appended to, and created with mode 0600. */
export function openRunLog(
  destination: string | URL | NodeJS.WritableStream,
  options: RunLogOptions = {},
): RunLog {
  const { textDeltas, map, history = "full", stallTimeoutMs = DEFAULT_STALL_MS, toolGraceMs } = options;
  checkCallbacks({ map });
  checkDelays({ stallTimeoutMs, toolGraceMs });
  if (!["full", "turn", "none"].includes(history)) {
    throw new TypeError(`history must be "full", "turn" or "none", not ${String(history)}.`);
  }
  const limit = bufferLimit(options);
  const output = new LogOutput(destination, stallTimeoutMs);
  const inFlight = runsInFlight();
  let closing: Promise<void> | undefined;

  async function record(run: Run, runId: string, meta: unknown): Promise<void> {
    const stamp = ({ time }: RunLogEvent) => ({ runId, time });
    let fault: Error | undefined;
    const onFault = (error: Error): void => {
      fault = error;
      run.fail(error);
    };
    const encode = failSafe<RunLogEvent>(withMap(logEncoder(runId, history), map, stamp), onFault, stamp);
    const lines = new LineQueue(limit);
    const add = (event: RunLogEvent): number => {
      const line = lines.closed ? undefined : encode(event);
      if (line !== undefined) lines.push(line);
      return lines.unread;
    };
    const addLive = limitUnread(limit, (error) => run.fail(error), add);

    add(timed({ type: "started", format: LOG_FORMAT, meta }, run.startedAt));
    const written = output.write(lines);
    run.listen((event, time) => {
      if (isAudited(event) || (textDeltas && (event as RunEvent).type === "text_delta"))
        addLive(timed(event as LiveEvent, time));
    });
    const ended = run.ended.then((ending) => {
      add(lastLogEvent(ending, run.summary));
      lines.end();
    });
    await Promise.all([written, ended]);
    if (fault) throw fault;
  }

  async function write<TAgent extends AnyAgent>(result: StreamedRun<TAgent>, entry: RunLogEntry = {}) {
    const runId = cancelIfRefused(result, () => runIdOf(entry));
    const run = Run.join(result);
    run.toolGraceMs ??= toolGraceMs;
    run.needsOutcome = true;
    try {
      if (closing) throw new Error("The run log is closed, so this run was cancelled. Write before close().");
      const recording = record(run, runId, entry.meta);
      const handled = () => run.handled;
      inFlight.add(recording.then(handled, handled), (...why) => run.abort(...why));
      await recording;
    } catch (error) {
      run.fail(error as Error);
      throw error;
    }
    return run.outcome(await run.ended, runId) as RunOutcome<TAgent>;
  }

  function close(closeOptions: CloseOptions = {}): Promise<void> {
    closing ??= output.close();
    return inFlight.close(closeOptions, "its log was closed", closing);
  }

  return { ready: output.ready, write, close, [Symbol.asyncDispose]: () => close() };
}
