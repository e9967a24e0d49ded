import type { Delivery } from "../delivery/delivery.js";
import { encodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import { toError } from "../sdk/errors.js";
import type { Owner, RunWriter } from "./storage.js";

/** Moves the lines of a run that this process owns into the storage. */
export class RunKeeper implements Owner {
  readonly #delivery: Delivery;
  #isAppending = false;
  /** Says whether all of the lines were stored. */
  #finish: (isWhole: boolean) => void = () => {};

  constructor(delivery: Delivery) {
    this.#delivery = delivery;
  }

  /** Ends the run on `run_aborted`, and returns whether it was still going. */
  cancel(): boolean {
    return this.#delivery.run.abort("cancelled", "it was stopped through its store");
  }

  fail(error: Error): void {
    this.#delivery.lines.close();
    this.#delivery.fail(error);
    this.#finish(false);
  }

  /** Starts the delivery. Resolves once its last line is stored or given up, and never rejects. */
  async keep(writer: RunWriter): Promise<void> {
    const stored = new Promise<boolean>((resolve) => {
      this.#finish = resolve;
    });
    this.#delivery.lines.onReadable = () => this.#append(writer);
    const [, isWhole] = await Promise.all([this.#delivery.start(), stored]);
    if (isWhole) return;
    const outcome = await this.#delivery.outcome();
    const record = maskedError(outcome.status === "failed" ? outcome.code : "run_failed");
    writer.abandon({ text: encodeRecord(record), count: 1 });
  }

  #append(writer: RunWriter): void {
    const { lines } = this.#delivery;
    try {
      while (!this.#isAppending && !lines.closed && (lines.unread > 0 || lines.ended)) {
        const batch = lines.read() ?? { text: "", count: 0 };
        const isLast = lines.ended && lines.unread === 0;
        const appended = writer.append(batch, isLast);
        if (isLast) lines.close();
        if (appended) this.#await(appended, () => (isLast ? this.#finish(true) : this.#append(writer)));
        else if (isLast) this.#finish(true);
      }
    } catch (thrown) {
      this.fail(toError(thrown));
    }
  }

  /* c8 ignore start: only Redis makes its appends wait, and its tests are in test:e2e */
  /** Lines that come meanwhile wait, and go together. */
  #await(appended: Promise<void>, next: () => void): void {
    this.#isAppending = true;
    appended.then(
      () => {
        this.#isAppending = false;
        next();
      },
      (thrown) => this.fail(toError(thrown)),
    );
  }
  /* c8 ignore stop */
}
