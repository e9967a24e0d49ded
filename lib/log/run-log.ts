import { randomUUID } from "node:crypto";
import { withMap } from "../records/encoders.js";
import { LineWriter } from "../records/line-writer.js";
import { bufferLimit, checkCallbacks, checkDelays, DEFAULT_STALL_MS } from "../run/options.js";
import { type RunOutcome, toOutcome } from "../run/outcome.js";
import { type CloseOptions, RunsInFlight } from "../run/runs-in-flight.js";
import { WatchedRun } from "../run/watched-run.js";
import { cancelIfRefused } from "../sdk/claim.js";
import type { AnyAgent, RunOutputOptions, StreamedRun } from "../sdk/events.js";
import { LogOutput } from "./log-output.js";
import {
  isLogged,
  LOG_FORMAT,
  type LogHistory,
  lastLogEvent,
  logEncoder,
  type RunLogEntry,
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
}

const ownWrites = new WeakSet<object>();

/** Tells a log that takes up a run within the call to `write`, from a wrapper, which may do so later. */
export function writesAtOnce(log: Pick<RunLog, "write">): boolean {
  return ownWrites.has(log.write);
}

/** Returns the `runId` that was given, or a UUID. @throws TypeError if it is not a string, or is empty. */
export function runIdOf({ runId = randomUUID() }: RunLogEntry): string {
  if (typeof runId === "string" && runId) return runId;
  throw new TypeError("runId must be a string that is not empty.");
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
  const inFlight = new RunsInFlight();
  let closing: Promise<void> | undefined;

  async function record(run: WatchedRun, runId: string, meta: unknown): Promise<void> {
    const stamp = ({ time }: RunLogEvent) => ({ runId, time });
    let fault: Error | undefined;
    const writer = new LineWriter<RunLogEvent>({
      limit,
      wants: (event) => (event.type === "text_delta" ? Boolean(textDeltas) : isLogged(event)),
      prepare: timed,
      encode: withMap(logEncoder(runId, history), map, stamp),
      stamp,
      onFault(error) {
        fault = error;
        run.fail(error);
      },
    });
    writer.write(timed({ type: "started", format: LOG_FORMAT, meta }, run.startedAt));
    const written = output.write(writer.lines);
    run.listen(writer);
    await Promise.all([written, run.ended.then((ending) => writer.end(lastLogEvent(ending, run.summary)))]);
    if (fault) throw fault;
  }

  async function write<TAgent extends AnyAgent>(result: StreamedRun<TAgent>, entry: RunLogEntry = {}) {
    const runId = cancelIfRefused(result, () => runIdOf(entry));
    const run = WatchedRun.of(result, toolGraceMs);
    try {
      if (closing) throw new Error("The run log is closed, so this run was cancelled. Write before close().");
      const recording = record(run, runId, entry.meta);
      inFlight.add(run, recording);
      await recording;
    } catch (error) {
      run.fail(error as Error);
      throw error;
    }
    return toOutcome(await run.ended, run.summary) as RunOutcome<TAgent>;
  }
  ownWrites.add(write);

  return {
    ready: output.ready,
    write,
    close(closeOptions = {}) {
      closing ??= output.close();
      return inFlight.close(closeOptions, "its log was closed", closing);
    },
  };
}
