import { BATCH_LENGTH, type LineSource, type Lines } from "../protocol/lines.js";
import { EventQueue } from "../run/event-queue.js";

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
  readonly #batches = new EventQueue<Lines>();
  #latest: string[] = [];
  #latestLength = 0;
  #isScheduled = false;

  /** @param limit the reader is told at once when this many lines are unread, so that a burst is not held against it. */
  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Adds a record's JSON. */
  push(json: string): void {
    this.#latest.push(json);
    this.#latestLength += json.length;
    this.unread++;
    const isFull = this.#latestLength >= BATCH_LENGTH;
    if (isFull) this.#batches.push(this.#takeLatest());
    if (isFull || this.unread >= this.#limit) this.onReadable();
    else if (!this.#isScheduled) {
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
    const lines = this.#batches.size > 0 ? (this.#batches.shift() as Lines) : this.#takeLatest();
    this.unread -= lines.count;
    return lines;
  }

  close(): void {
    this.closed = true;
    this.onReadable = () => {};
    this.#batches.clear();
    this.#latest = [];
    this.unread = 0;
  }

  #takeLatest(): Lines {
    const latest = this.#latest;
    this.#latest = [];
    this.#latestLength = 0;
    return { text: `${latest.length === 1 ? latest[0] : latest.join("\n")}\n`, count: latest.length };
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
