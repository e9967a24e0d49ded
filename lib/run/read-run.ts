import { randomUUID } from "node:crypto";
import { cancelIfRefused } from "../sdk/claim.js";
import { reportError, toError } from "../sdk/errors.js";
import type { AnyAgent, LastEvent, LiveEvent, RunOutputOptions, StreamedRun } from "../sdk/events.js";
import { bufferLimit, checkCallbacks, checkDelays, checkSignal } from "../sdk/options.js";
import type { Boundary } from "../wire/records.js";
import { type RunOutcome, toLastEvent } from "./outcome.js";
import { Run } from "./run.js";
import { collectErrors } from "./run-errors.js";
import { callHandler } from "./runs-in-flight.js";
import { limitUnread, selectEvents } from "./selection.js";

/** Names and describes one run in a log. */
export interface RunLogEntry {
  /** Set on each of the run's records in a log, and on its outcome. @defaultValue a UUID */
  runId?: string | undefined;
  /** Your own data, written on the `started` record. */
  meta?: unknown;
}

/** The options of a run, whatever reads it. */
export interface RunOptions<TAgent extends AnyAgent = AnyAgent> extends RunOutputOptions, RunLogEntry {
  /** Cancels the run when it aborts. */
  signal?: AbortSignal | undefined;
  /** Called once, and awaited before the last event. If it throws, the last event is an error. */
  onEnd?: Handler<RunOutcome<TAgent>> | undefined;
  /** Called for a failed run, and with the error of `onEnd`, `map`, `log` or a store. By default it prints the stack. */
  onError?: Handler<Error> | undefined;
  /** Also writes the run to this log, with the log's own events and `map`. */
  log?: { write(result: StreamedRun, entry?: RunLogEntry): Promise<unknown> } | undefined;
  /** How long the log and `onEnd` of a cancelled run wait for the tools still running. @defaultValue 10,000 */
  toolGraceMs?: number | undefined;
}

/** Declared as a method, so that options for one agent can be passed where those for any agent are expected. */
type Handler<TArgument> = { handle(argument: TArgument): unknown }["handle"];

/** Takes the events of a run that its options select. Each comes with the boundaries that precede it. */
export interface Reader {
  /** Returns how many events are unread. */
  add(event: LiveEvent, boundaries?: Boundary[]): number;
  end(event: LastEvent, boundaries?: Boundary[]): void | Promise<void>;
}

/** What `readRun` returns. The run is being read already, but it gets its log and its last event only after `finish`. */
export interface Reading {
  readonly run: Run;
  /** Fails the run if it is still going, and makes its last event an error. `onError` hears of each error once. */
  fail(error: Error): void;
  /** Starts the log. Resolves once the log, `onEnd` and the reader have had the ending, and never rejects. */
  finish(overrides?: Pick<RunOptions, "runId" | "onEnd">): Promise<void>;
  /** Resolves once the run has ended. */
  outcome(): Promise<RunOutcome>;
}

/** Returns the `runId` that was given, or a UUID. @throws TypeError if it is not a string, or is empty. */
export function runIdOf({ runId = randomUUID() }: RunLogEntry): string {
  if (typeof runId === "string" && runId) return runId;
  throw new TypeError("runId must be a string that is not empty.");
}

/** Refuses a bad option of a run. */
export function checkRunOptions(options: RunOptions): void {
  const { onEnd, onError, log, toolGraceMs, signal, holdText } = options;
  bufferLimit(options);
  checkCallbacks({ onEnd, onError });
  checkDelays({ toolGraceMs });
  if (options.runId !== undefined) runIdOf(options);
  if (log && typeof log.write !== "function") {
    throw new TypeError("log must be what openRunLog returned, or a wrapper with its write method.");
  }
  checkSignal(signal);
  if (holdText !== undefined && typeof holdText !== "boolean") {
    throw new TypeError("holdText must be true or false.");
  }
}

/** Checks the options and gives a run its one reader. If it throws for an option, the run has been cancelled. */
export function readRun(result: StreamedRun, givenOptions: RunOptions, reader: Reader): Reading {
  // The caller may reuse its object for another run.
  const options = { ...givenOptions };
  cancelIfRefused(result, () => checkRunOptions(options));
  const errors = collectErrors((error) => {
    run.fail(error);
    reportError(error, options.onError);
  });
  let runId: string | undefined;

  const add = limitUnread(bufferLimit(options), (error) => run.fail(error), reader.add);
  const selection = selectEvents(options, add);
  const run: Run = new Run(result, selection.take, options.holdText);
  run.toolGraceMs = options.toolGraceMs;
  run.needsOutcome = Boolean(options.onEnd || options.log);
  run.cancelOn(options.signal);

  async function finish(settings: RunOptions): Promise<void> {
    const { log, meta, onEnd } = settings;
    runId = log ? runIdOf(settings) : settings.runId;
    const logging = log && writeToLog(run, log, { runId, meta });
    const ending = await run.ended;
    if (ending.status === "failed") errors.addOwn(ending.error);
    const logError = logging && (await logging);
    if (logError) errors.add(logError);
    try {
      if (onEnd) await callHandler(() => onEnd(run.outcome(errors.applyTo(ending), runId)));
    } catch (thrown) {
      errors.add(toError(thrown));
    }
    const last = toLastEvent(errors.applyTo(ending), run.sdk.usage, options.emitUsage);
    await reader.end(last, selection.pendingBoundaries());
  }

  return {
    run,
    fail: errors.add,
    finish(overrides) {
      const handled = finish({ ...options, ...overrides });
      run.handled = handled;
      return handled;
    },
    async outcome() {
      const ending = await run.ended;
      return run.outcome(errors.applyTo(ending), runId);
    },
  };
}

/** Resolves once the log has the run's last record. If the log fails, it stops the run and resolves with the error. */
async function writeToLog(
  run: Run,
  log: NonNullable<RunOptions["log"]>,
  entry: RunLogEntry,
): Promise<Error | undefined> {
  try {
    await callHandler(() => log.write(run.result, entry));
    return undefined;
  } catch (thrown) {
    const error = toError(thrown);
    run.fail(error);
    return error;
  }
}
