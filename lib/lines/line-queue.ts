import { Queue } from "../run/queue.js";
import { BATCH_LENGTH, type LineSource, type Lines } from "./lines.js";

/** The queues whose readers have yet to hear of new lines. One `setImmediate` serves them all. */
let due: LineQueue[] = [];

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
  /** The lines after the backlog, which are not a full batch yet. */
  #latest = "";
  #latestCount = 0;
  #isScheduled = false;

  /** @param limit the reader is notified at once when this many lines are unread, so that a burst is not held against it. */
  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Adds one line. */
  push(line: string): void {
    // A large line is a batch of its own, so that followers can share it.
    if (line.length >= BATCH_LENGTH && this.#latestCount > 0) this.#moveLatestToBacklog();
    this.#latest += line;
    this.#latestCount++;
    this.unread++;
    if (this.#latest.length >= BATCH_LENGTH || this.unread >= this.#limit) {
      this.onReadable();
      if (this.#latest.length >= BATCH_LENGTH) this.#moveLatestToBacklog();
    } else if (!this.#isScheduled) {
      this.#isScheduled = true;
      due.push(this);
      if (due.length === 1) setImmediate(LineQueue.#notifyReaders);
    }
  }

  /** Says that there will be no more lines. */
  end(): void {
    this.ended = true;
    this.onReadable();
  }

  read(): Lines | undefined {
    if (this.unread === 0) return undefined;
    const hasBacklog = this.unread > this.#latestCount;
    const full = hasBacklog ? this.#backlog.shift() : undefined;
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

  #moveLatestToBacklog(): void {
    const { text, count } = this.#takeLatest();
    this.#backlog.push({ bytes: Buffer.from(text), count });
  }

  static #notifyReaders(): void {
    const queues = due;
    due = [];
    for (const queue of queues) {
      queue.#isScheduled = false;
      if (queue.unread > 0) queue.onReadable();
    }
  }
}
