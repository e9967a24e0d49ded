import type { RunOutcome } from "../run/outcome.js";
import { type RunLogEntry, runIdOf } from "../run/read-run.js";
import { Run } from "../run/run.js";
import { type CloseOptions, runsInFlight } from "../run/runs-in-flight.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, RunOutputOptions, StreamedRun } from "../sdk/events.js";
import { bufferLimit, checkCallbacks, checkDelays, checkSignal, DEFAULT_STALL_MS } from "../sdk/options.js";
import { LogOutput } from "./log-output.js";
import type { LogHistory, RunLogEvent, RunLogRecord } from "./log-records.js";
import { recordRun } from "./record-run.js";

/** Options of {@link openRunLog}. */
export interface RunLogOptions extends Pick<RunOutputOptions, "maxBufferedEvents"> {
  /** Also writes each text delta. @defaultValue false */
  textDeltas?: boolean | undefined;
  /** `"turn"` keeps the items from the last user message on, in `error` records too. @defaultValue "full" */
  history?: LogHistory | undefined;
  /** The log has failed once its destination takes nothing for this long; 0 turns it off. @defaultValue 60,000 */
  stallTimeoutMs?: number | undefined;
  /** How long the last record of a cancelled run waits for the tools still running. @defaultValue 10,000 */
  toolGraceMs?: number | undefined;
  /** Replaces a record, or drops it by returning `undefined`. The record is a plain JSON copy, safe to change. */
  map?: ((record: RunLogRecord, event: RunLogEvent) => object | undefined) | undefined;
}

/** Options of a log's `write`. */
export interface LogWriteOptions extends RunLogEntry {
  /** Cancels the run when it aborts. The run still gets its last record, with the code `run_aborted`. */
  signal?: AbortSignal | undefined;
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
    options?: LogWriteOptions,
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
  const {
    textDeltas = false,
    map,
    history = "full",
    stallTimeoutMs = DEFAULT_STALL_MS,
    toolGraceMs,
  } = options;
  checkCallbacks({ map });
  checkDelays({ stallTimeoutMs, toolGraceMs });
  if (!["full", "turn", "none"].includes(history)) {
    throw new TypeError(`history must be "full", "turn" or "none", not ${String(history)}.`);
  }
  const maxBufferedEvents = bufferLimit(options);
  const output = new LogOutput(destination, stallTimeoutMs);
  const settings = { output, textDeltas, history, map, maxBufferedEvents };
  const inFlight = runsInFlight();
  let closing: Promise<void> | undefined;

  async function write<TAgent extends AnyAgent>(result: StreamedRun<TAgent>, entry: LogWriteOptions = {}) {
    const runId = cancelIfRefused(result, () => {
      checkSignal(entry.signal);
      return runIdOf(entry);
    });
    const run = Run.join(result);
    run.toolGraceMs ??= toolGraceMs;
    run.needsOutcome = true;
    try {
      if (closing) throw new Error("The run log is closed, so this run was cancelled. Write before close().");
      run.cancelOn(entry.signal);
      const recording = recordRun(run, runId, entry.meta, settings);
      // However the recording ends, `close` also waits for the run's `onEnd`.
      const handled = () => run.handled;
      inFlight.add(recording.then(handled, handled), run.abort.bind(run));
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
