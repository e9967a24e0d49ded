// What others see of a chat's run: one sequence of lines, one `onEnd` and each error once, however many tries it takes.
import { LineQueue } from "../../lines/line-queue.js";
import { type DeliveryOptions, failSafe } from "../../lines/line-writer.js";
import { type Encoder, wireEncoder } from "../../records/encoders.js";
import { type Ending, type RunOutcome, type Stop, toLastEvent } from "../../run/outcome.js";
import { readRun } from "../../run/read-run.js";
import type { Run } from "../../run/run.js";
import { callHandler } from "../../run/runs-in-flight.js";
import { codeOf } from "../../sdk/error-codes.js";
import { abortError, annotate, reportError, toError } from "../../sdk/errors.js";
import type { LastEvent, LiveEvent, StreamedRun } from "../../sdk/events.js";
import { bufferLimit } from "../../sdk/options.js";
import { combineUsage, NO_USAGE, toUsage } from "../../sdk/usage.js";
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
  #spentBefore: RunUsage = toUsage(NO_USAGE);
  /** The log's `close` waits for this, which resolves once the latest try is followed by another or by the end. */
  #handled = deferred<void>();
  /** The last event reports the first of these. */
  readonly #errors: Error[] = [];
  #stop: { because: string; reason: AbortReason } | undefined;
  /** Resolves with whether `#stop` has come in time. */
  readonly #isStopped = deferred<boolean>();
  #lost: Error | undefined;

  constructor(options: DeliveryOptions) {
    this.#options = options;
    this.lines = new LineQueue(bufferLimit(options));
    this.#encode = failSafe<LiveEvent | LastEvent>(wireEncoder(options, true), (error) => this.fail(error));
  }

  /** No further try may start, since the run has been stopped or something other than its model has failed. */
  get isHalted(): boolean {
    return this.#stop !== undefined || this.#lost !== undefined || this.#errors.length > 0;
  }

  /** The try that was read last. */
  get latestTry(): Try {
    return this.#try as Try;
  }

  /** Reads a try, and writes it to the log. */
  read(result: StreamedRun, recorder: Recorder): void {
    if (this.#try) this.#spentBefore = this.#spentWith(this.#try.run);
    const logged = deferred<Boundary[] | undefined>();
    let ownError: Error | undefined;
    // The try's own error is reported only if the turn ends on it. Any other is the log's.
    const onError = (error: Error) => error === ownError || this.fail(error);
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
    this.#handled.resolve();
    this.#handled = deferred();
    run.handled = this.#handled.promise;
    this.#haltTry();
  }

  /**
   * Cancels the run, also before a try or between two. Resolves with whether it ends as cancelled.
   * @param because completes "The run was cancelled because …".
   */
  cancel(because: string, reason: AbortReason): Promise<boolean> {
    this.#stop ??= { because, reason };
    this.#haltTry();
    return this.#isStopped.promise;
  }

  /** Fails the run because its lease is lost. If it has ended already, the attempt to save its end reports that. */
  lose(error: Error): void {
    this.#lost = error;
    this.#haltTry();
  }

  /** Fails the run if it is still going, and makes its last event an error. `onError` hears of each error once. */
  fail(error: Error): void {
    if (this.#errors.includes(error)) return;
    this.#errors.push(error);
    this.#try?.run.fail(error);
    reportError(error, this.#options.onError);
  }

  /** Ends a run that was cancelled or lost while no try was going, and returns that ending. Otherwise it does nothing. */
  haltBetweenTries(): Stop | undefined {
    if (this.#lost) return { status: "failed", error: this.#lost };
    if (!this.#stop) return undefined;
    const { because, reason } = this.#stop;
    this.#isStopped.resolve(true);
    const error = annotate(abortError(`The run was cancelled because ${because}.`), { reason });
    return { status: "cancelled", error };
  }

  /**
   * Waits for the log, calls `onEnd`, and adds the last line once the turn's end is saved. It never rejects.
   * @param whenSaved is given the saving of that end. The last line is an error if what it returns rejects.
   */
  async end(ending: Ending, whenSaved: (saving: Promise<void>) => Promise<void>): Promise<void> {
    const { onEnd, emitUsage } = this.#options;
    const { run, recorder, logged } = this.latestTry;
    this.#isStopped.resolve(false);
    if (ending.status === "failed") {
      // The run's own error leads, even if another came while its tools were awaited: it may withdraw the text.
      this.fail(ending.error);
      this.#errors.unshift(ending.error);
    }
    const boundaries = await logged;
    try {
      if (onEnd) await callHandler(() => onEnd(this.#outcome(run, ending)));
    } catch (thrown) {
      this.fail(toError(thrown));
    }

    const toEvent = (last: Ending): LastEvent => ({
      ...toLastEvent(last, run.sdk.usage),
      ...(emitUsage && { emitUsage }),
    });
    const event = toEvent(this.#withErrors(ending));
    let line = this.#encode(event, boundaries);
    try {
      await whenSaved(recorder.commit(event, line));
    } catch (thrown) {
      const error = toError(thrown);
      this.fail(error);
      const hasOwnError = event.type === "error" && codeOf(event.error) !== "run_aborted";
      if (!hasOwnError) line = this.#encode(toEvent({ status: "failed", error }));
    }
    if (line !== undefined) this.lines.push(line);
    this.#close();
  }

  /** Ends a run that had no try, on these lines. */
  endWithoutRun(lines: Line[]): void {
    this.#isStopped.resolve(false);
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
    if (this.#lost) run?.fail(this.#lost);
    if (!this.#stop) return;
    const { because, reason } = this.#stop;
    if (run?.abort("cancelled", because, { reason })) this.#isStopped.resolve(true);
  }

  #withErrors(ending: Ending): Ending {
    const [error] = this.#errors;
    return error ? { status: "failed", error } : ending;
  }

  #outcome(last: Run, ending: Ending): RunOutcome {
    return { ...last.outcome(this.#withErrors(ending), this.#options.runId), spent: this.#spentWith(last) };
  }

  #spentWith(run: Run): RunUsage {
    return combineUsage(this.#spentBefore, run.summary.spent, (a, b) => a + b);
  }

  #close(): void {
    this.lines.end();
    this.#handled.resolve();
  }
}
