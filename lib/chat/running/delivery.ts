// What others see of a chat's run: one sequence of lines, one `onEnd` and each error once, however many tries it takes.
import { LineQueue } from "../../lines/line-queue.js";
import { type DeliveryOptions, failSafe } from "../../lines/line-writer.js";
import { type Encoder, wireEncoder } from "../../records/encoders.js";
import { type EarlyEnding, type Ending, type RunOutcome, toLastEvent } from "../../run/outcome.js";
import { readRun } from "../../run/read-run.js";
import type { Run } from "../../run/run.js";
import { collectErrors } from "../../run/run-errors.js";
import { callHandler } from "../../run/runs-in-flight.js";
import { codeOf } from "../../sdk/error-codes.js";
import { cancelledError, reportError, toError } from "../../sdk/errors.js";
import type { LastEvent, LiveEvent, StreamedRun } from "../../sdk/events.js";
import { bufferLimit } from "../../sdk/options.js";
import { addUsage, NO_USAGE, toUsage } from "../../sdk/usage.js";
import { deferred } from "../../store/deferred.js";
import type { RunUsage } from "../../wire/answer.js";
import type { AbortReason, Boundary } from "../../wire/records.js";
import { encodeLines, type Line, parseLine } from "../turns/turn-lines.js";
import type { Recorder } from "./recorder.js";

/** One run of the SDK. */
export interface Try {
  run: Run;
  recorder: Recorder;
  /** Resolves once the log has its last record, with the boundaries that no line has carried. */
  logged: Promise<Boundary[] | undefined>;
}

/** Delivers a chat's run. Call `read` for each try, and then `end`, or else `endWithoutRun`. */
export class Delivery {
  readonly lines: LineQueue;
  readonly #options: DeliveryOptions;
  readonly #encode: Encoder<LiveEvent | LastEvent>;
  /** Only the latest try is kept, since the SDK holds several copies of each try's input. */
  #try: Try | undefined;
  /** What the tries before the latest have spent. */
  #spentBefore: RunUsage = toUsage(NO_USAGE);
  /** The log's `close` waits for this, which resolves once the latest try is followed by another or by the end. */
  #handled = deferred<void>();
  readonly #errors = collectErrors((error) => {
    this.#try?.run.fail(error);
    reportError(error, this.#options.onError);
  });
  /** What the first call of `cancel` was given. */
  #cancellation: { because: string; reason: AbortReason } | undefined;
  /** Resolves with whether a call of `cancel` has come before the run's ending was decided. */
  readonly #endsAsCancelled = deferred<boolean>();
  /** Set once the run's lease is lost. */
  #leaseError: Error | undefined;

  constructor(options: DeliveryOptions) {
    this.#options = options;
    this.lines = new LineQueue(bufferLimit(options));
    this.#encode = failSafe<LiveEvent | LastEvent>(wireEncoder(options, true), (error) => this.fail(error));
  }

  /** No further try may start, since the run has been stopped or something other than its model has failed. */
  get isHalted(): boolean {
    return this.#cancellation !== undefined || this.#leaseError !== undefined || !this.#errors.isEmpty();
  }

  /** The try that was read last. */
  get latestTry(): Try {
    return this.#try as Try;
  }

  /** Reads a try, and writes it to the log. */
  read(result: StreamedRun, recorder: Recorder): void {
    if (this.#try) this.#spentBefore = this.#spentIncluding(this.#try.run);
    const logged = deferred<Boundary[] | undefined>();
    let ownError: Error | undefined;
    // The try's own error is reported only if the turn ends on it. Any other is the log's.
    const onError = (error: Error) => {
      if (error !== ownError) this.fail(error);
    };
    const reading = readRun(
      result,
      { ...this.#options, onEnd: undefined, onError },
      {
        add: (event, boundaries) => this.#add(recorder, event, boundaries),
        end: (_event, boundaries) => logged.resolve(boundaries),
      },
    );
    const { run } = reading;
    run.needsOutcome = true;
    void run.ended.then((ending) => {
      if (ending.status === "failed") ownError = ending.error;
    });
    this.#try = { run, recorder, logged: logged.promise };
    recorder.watch(run);
    void reading.finish();
    // The log's `close` need no longer wait for the try before. For this one it waits until `end` has called `onEnd`.
    this.#handled.resolve();
    this.#handled = deferred();
    run.handled = this.#handled.promise;
    // The run may have been cancelled, or have lost its lease, while the SDK was starting this try.
    this.#haltTry();
  }

  /**
   * Cancels the run, also before a try or between two. Resolves with whether it ends as cancelled.
   * @param because completes "The run was cancelled because …".
   */
  cancel(because: string, reason: AbortReason): Promise<boolean> {
    this.#cancellation ??= { because, reason };
    this.#haltTry();
    return this.#endsAsCancelled.promise;
  }

  /** Fails the run because its lease is lost. If it has ended already, the attempt to save its end reports that. */
  lose(error: Error): void {
    this.#leaseError = error;
    this.#haltTry();
  }

  /** Fails the run if it is still going, and makes its last event an error. `onError` hears of each error once. */
  fail(error: Error): void {
    this.#errors.add(error);
  }

  /** Ends a run that was cancelled or lost while no try was going, and returns that ending. Otherwise it does nothing. */
  haltBetweenTries(): EarlyEnding | undefined {
    if (this.#leaseError) return { status: "failed", error: this.#leaseError };
    if (!this.#cancellation) return undefined;
    const { because, reason } = this.#cancellation;
    this.#endsAsCancelled.resolve(true);
    return { status: "cancelled", error: cancelledError(because, { reason }) };
  }

  /**
   * Waits for the log, calls `onEnd`, and adds the last line once the turn's end is saved. It never rejects.
   * @param awaitSave waits for the write of the turn's end. If it rejects, the last line is an error.
   */
  async end(ending: Ending, awaitSave: (saving: Promise<void>) => Promise<void>): Promise<void> {
    const { onEnd, emitUsage } = this.#options;
    const { run, recorder, logged } = this.latestTry;
    this.#endsAsCancelled.resolve(false);
    if (ending.status === "failed") this.#errors.addOwn(ending.error);
    const boundaries = await logged;
    try {
      if (onEnd) await callHandler(() => onEnd(this.#outcome(run, ending)));
    } catch (thrown) {
      this.fail(toError(thrown));
    }

    const event = toLastEvent(this.#errors.applyTo(ending), run.sdk.usage, emitUsage);
    let line = this.#encode(event, boundaries);
    try {
      await awaitSave(recorder.commit(event, line));
    } catch (thrown) {
      const error = toError(thrown);
      this.fail(error);
      // A run that had failed already keeps its own error. One that was only stopped reports this one.
      const hasOwnError = event.type === "error" && codeOf(event.error) !== "run_aborted";
      if (!hasOwnError) {
        const failed = toLastEvent({ status: "failed", error }, run.sdk.usage, emitUsage);
        line = this.#encode(failed);
      }
    }
    if (line !== undefined) this.lines.push(line);
    this.#close();
  }

  /** Ends a run that had no try, on these lines. */
  endWithoutRun(lines: Line[]): void {
    this.#endsAsCancelled.resolve(false);
    for (const line of lines) this.lines.push(encodeLines([line]).text);
    this.#close();
  }

  #add(recorder: Recorder, event: LiveEvent, boundaries: Boundary[] | undefined): number {
    const line = this.#encode(event, boundaries);
    if (line === undefined) return 0;
    // Most lines are a text delta and nothing else, and those need not be parsed.
    const isPlainText = event.type === "text_delta" && !boundaries && !this.#options.map;
    recorder.addLine(isPlainText ? event.delta : parseLine(line), event);
    this.lines.push(line);
    return this.lines.unread;
  }

  #haltTry(): void {
    const run = this.#try?.run;
    if (this.#leaseError) run?.fail(this.#leaseError);
    if (!this.#cancellation) return;
    const { because, reason } = this.#cancellation;
    if (run?.abort("cancelled", because, { reason })) this.#endsAsCancelled.resolve(true);
  }

  #outcome(last: Run, ending: Ending): RunOutcome {
    const outcome = last.outcome(this.#errors.applyTo(ending), this.#options.runId);
    return { ...outcome, spent: this.#spentIncluding(last) };
  }

  #spentIncluding(run: Run): RunUsage {
    return addUsage(this.#spentBefore, run.summary.spent);
  }

  #close(): void {
    this.lines.end();
    this.#handled.resolve();
  }
}
