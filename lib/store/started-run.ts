import { randomUUID } from "node:crypto";
import type { LineQueue } from "../lines/line-queue.js";
import { type DeliveryOptions, readLines } from "../lines/line-writer.js";
import type { Reading } from "../run/read-run.js";
import type { Run } from "../run/run.js";
import type { StreamedRun } from "../sdk/events.js";
import type { Owner, RunWriter } from "./backend.js";
import { deferred } from "./deferred.js";
import { errorLine, keepLines } from "./keep-lines.js";

type LineReading = Reading & { lines: LineQueue };

/** One call of a store's `start`. It can be cancelled or failed before it has its result, and then acts once it has. */
export class StartedRun implements Owner {
  readonly #done = deferred<unknown>();
  /** Resolves with `undefined` if there will be no result. */
  readonly #arrived = deferred<LineReading | undefined>();
  /** Resolves with whether all of the lines are stored. */
  readonly #stored = deferred<boolean>();
  #reading: LineReading | undefined;
  #isCancelled = false;
  #hasFailed = false;

  /** Resolves when the log, `onEnd` and the backend are done. It never rejects. */
  readonly done: Promise<void> = this.#done.promise.then(() => {});

  get hasResult(): boolean {
    return this.#reading !== undefined;
  }

  /** Starts to read the result. Its lines wait until `keep`. */
  read(result: StreamedRun, options: DeliveryOptions): void {
    this.#reading = readLines(result, options, true);
    this.#arrived.resolve(this.#reading);
  }

  /** Resolves with whether this call has stopped the run. */
  async abort(...why: Parameters<Run["abort"]>): Promise<boolean> {
    const reading = this.#reading ?? (await this.#arrived.promise);
    return reading?.run.abort(...why) ?? false;
  }

  async cancel(): Promise<boolean> {
    if (await this.abort("cancelled", "it was stopped through its store", { reason: "cancel" })) {
      this.#isCancelled = true;
    }
    return this.#isCancelled;
  }

  async fail(error: Error): Promise<void> {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    this.#stored.resolve(false);
    const reading = this.#reading ?? (await this.#arrived.promise);
    reading?.lines.close();
    reading?.fail(error);
  }

  /** Starts the log and the storing. Call it after `read`. */
  keep(writer: RunWriter): void {
    const reading = this.#reading as LineReading;
    const { run, lines } = reading;
    if (writer.checkLease) {
      run.listen(({ type }) => {
        if (type !== "text_delta") writer.checkLease?.();
      });
      writer.checkLease();
    }
    const onStored = () => this.#stored.resolve(true);
    keepLines(lines, writer, onStored, (error) => this.fail(error));
    run.handled = this.#finish(reading, writer);
    this.#done.resolve(run.handled);
  }

  /** Fails a run whose backend could not be reached. What it has done is still logged. */
  failUnstored(error: Error): void {
    void this.fail(error);
    void this.#reading?.finish();
  }

  /** Cancels a run that the store has refused. What it has done is still logged, but `onEnd` is not called. */
  refuse(runId: string, because: string): void {
    if (!this.#reading) return;
    const { lines, run, finish } = this.#reading;
    lines.close();
    run.abort("cancelled", because);
    // Under the same id, its records would mix with those of the run that has it.
    void finish({ runId: `${runId}:refused:${randomUUID()}`, onEnd: undefined });
  }

  /** Ends a start that has failed, and frees its id if it has taken one. */
  async giveUp(writer: RunWriter | undefined): Promise<void> {
    this.#arrived.resolve(undefined);
    await writer?.discard(errorLine("run_failed"));
    this.#done.resolve(this.#reading?.run.handled);
  }

  async #finish(reading: LineReading, writer: RunWriter): Promise<void> {
    await reading.finish();
    const isWhole = await this.#stored.promise;
    if (isWhole) return;
    const outcome = await reading.outcome();
    writer.abandon(errorLine(outcome.status === "failed" ? outcome.code : "run_failed"));
  }
}
