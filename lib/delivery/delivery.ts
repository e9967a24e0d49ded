import type { RunLogEntry } from "../log/log-records.js";
import { type RunLog, runIdOf, writesAtOnce } from "../log/run-log.js";
import { type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import type { LineQueue } from "../records/line-queue.js";
import { LineWriter } from "../records/line-writer.js";
import { bufferLimit, checkCallbacks, checkDelays } from "../run/options.js";
import { type Ending, type RunOutcome, toLastEvent, toOutcome } from "../run/outcome.js";
import { callHandler } from "../run/runs-in-flight.js";
import { selectEvents } from "../run/subscriber.js";
import { WatchedRun } from "../run/watched-run.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { toError } from "../sdk/errors.js";
import type { AnyAgent, LastEvent, LiveEvent, RunOutputOptions, StreamedRun } from "../sdk/events.js";

/** The options that concern a run and its records, whether it is sent or stored. */
export interface DeliveryOptions<TAgent extends AnyAgent = AnyAgent>
  extends RunOutputOptions,
    NdjsonOptions,
    RunLogEntry {
  /** Called once, and awaited before the last line. If it throws, the last line is an error. */
  onEnd?(outcome: RunOutcome<TAgent>): unknown;
  /** Called for a failed run, and with the error of `onEnd`, `map`, `log` or a store. By default it prints the stack. */
  onError?(error: Error): unknown;
  /** Also writes the run to this log, with the log's own events and `map`. */
  log?: Pick<RunLog, "write">;
  /** How long the log and `onEnd` of a cancelled run wait for the tools still running. @defaultValue 10,000 */
  toolGraceMs?: number;
}

/** One run on its way to a client or a store: its lines, its log, and its `onEnd` and `onError`. */
export class Delivery {
  readonly run: WatchedRun;
  /** Ends on one `completed` or `error`, after the log and `onEnd`. */
  readonly lines: LineQueue;
  readonly #runId: string | undefined;
  readonly #result: StreamedRun;
  readonly #options: DeliveryOptions;
  readonly #writer: LineWriter<LiveEvent | LastEvent>;
  /** Everything that went wrong, each told to `onError` once. The last line tells of the first. */
  readonly #errors: Error[] = [];

  /** Checks the options and claims the run. If it throws for an option, the run has been cancelled. */
  constructor(result: StreamedRun, options: DeliveryOptions) {
    const { onEnd, onError, log, toolGraceMs } = options;
    [this.#writer, this.#runId] = cancelIfRefused(result, () => {
      checkCallbacks({ onEnd, onError });
      checkDelays({ toolGraceMs });
      if (log && typeof log.write !== "function") {
        throw new TypeError("log must be what openRunLog returned, or a wrapper with its write method.");
      }
      const lineOptions = {
        limit: bufferLimit(options),
        wants: selectEvents(options),
        encode: wireEncoder(options),
        onFault: this.fail,
      };
      return [new LineWriter<LiveEvent | LastEvent>(lineOptions), log && runIdOf(options)] as const;
    });
    this.#result = result;
    this.#options = options;
    this.lines = this.#writer.lines;
    this.run = WatchedRun.of(result, toolGraceMs);
  }

  /** Starts the lines and the log. Resolves once the last line is made, and never rejects. */
  start(): Promise<void> {
    const handled = this.#finish(this.#log());
    this.run.handled = handled;
    this.run.listen(this.#writer);
    return handled;
  }

  /** Fails the delivery, and the run if it is still going. */
  readonly fail = (error: Error): void => {
    if (this.#errors.includes(error)) return;
    this.#errors.push(error);
    this.run.fail(error);
    Promise.resolve(error)
      .then(this.#options.onError ?? printStack)
      .catch(printStack);
  };

  /** Resolves with the outcome as it stands once the run has ended. */
  async outcome(): Promise<RunOutcome> {
    return toOutcome(this.#withErrors(await this.run.ended), this.run.summary);
  }

  /** Resolves with the log's error, if it has one. */
  async #log(): Promise<Error | undefined> {
    const { log, meta } = this.#options;
    if (!log) return undefined;
    const endOffer = this.run.share();
    const write = async () => log.write(this.#result, { runId: this.#runId, meta });
    const isAtOnce = writesAtOnce(log);
    const written = isAtOnce ? write() : callHandler(write).finally(endOffer);
    if (isAtOnce) endOffer();
    const error = await written.then(() => undefined, toError);
    if (error) this.run.fail(error);
    return error;
  }

  async #finish(logged: Promise<Error | undefined>): Promise<void> {
    const ending = await this.run.ended;
    if (ending.status === "failed") this.#failFirst(ending.error);
    const logError = await logged;
    if (logError) this.fail(logError);
    const { onEnd } = this.#options;
    try {
      const outcome = onEnd && (await this.outcome());
      if (outcome) await callHandler(() => onEnd(outcome));
    } catch (thrown) {
      this.fail(toError(thrown));
    }
    this.#writer.end(toLastEvent(this.#withErrors(ending)));
  }

  /** The run's own error leads, even if another came while its tools were awaited: it may withdraw the text. */
  #failFirst(error: Error): void {
    this.fail(error);
    this.#errors.unshift(error);
  }

  #withErrors(ending: Ending): Ending {
    return this.#errors[0] ? { status: "failed", error: this.#errors[0] } : ending;
  }
}

/** `console.error(error)` would print an SDK error's `state`, with the run's context and input. */
function printStack(thrown: unknown): void {
  const error = toError(thrown);
  console.error(error.stack ?? String(error));
}
