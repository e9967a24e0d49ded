import { BATCH_LENGTH, type LineSource, type Lines } from "../protocol/lines.js";
import { Queue } from "../run/queue.js";

/** The queues with lines that their readers have not been told of. One `setImmediate` serves them all. */
let untold: LineQueue[] = [];

/** A live run's unread lines. Those of one turn of the event loop are read together, as one write. */
export class LineQueue implements LineSource {
  ended = false;
  onReadable = (): void => {};
  /** How many lines are unread. */
  unread = 0;
  /** The reader has left. */
  closed = false;
  readonly #limit: number;
  /** Full batches, as bytes: text that has grown by `+=` takes several times its size. */
  #backlog = new Queue<{ bytes: Buffer; count: number }>();
  #latest = "";
  #latestCount = 0;
  #isScheduled = false;

  /** @param limit the reader is told at once when this many lines are unread, so that a burst is not held against it. */
  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Adds one line. */
  push(line: string): void {
    this.#latest += line;
    this.#latestCount++;
    this.unread++;
    if (this.#latest.length >= BATCH_LENGTH || this.unread >= this.#limit) {
      this.onReadable();
      if (this.#latest.length < BATCH_LENGTH) return;
      const { text, count } = this.#takeLatest();
      this.#backlog.push({ bytes: Buffer.from(text), count });
    } else if (!this.#isScheduled) {
      this.#isScheduled = true;
      if (untold.push(this) === 1) setImmediate(LineQueue.#tellReaders);
    }
  }

  /** Says that there will be no more lines. */
  end(): void {
    this.ended = true;
    this.onReadable();
  }

  read(): Lines | undefined {
    if (this.unread === 0) return undefined;
    const full = this.unread > this.#latestCount ? this.#backlog.shift() : undefined;
    const lines = full ? { text: full.bytes.toString(), count: full.count } : this.#takeLatest();
    this.unread -= lines.count;
    return lines;
  }

  close(): void {
    this.closed = true;
    this.onReadable = () => {};
    this.#backlog = new Queue();
    this.#takeLatest();
    this.unread = 0;
  }

  #takeLatest(): Lines {
    const lines = { text: this.#latest, count: this.#latestCount };
    this.#latest = "";
    this.#latestCount = 0;
    return lines;
  }

  static #tellReaders(): void {
    const queues = untold;
    untold = [];
    for (const queue of queues) {
      queue.#isScheduled = false;
      if (queue.unread > 0) queue.onReadable();
    }
  }
}
