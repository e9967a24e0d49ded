import { tooSlowError } from "./errors.js";
import type { RunWatcher } from "./run-watcher.js";
import type { LiveEvent, RunOutputOptions } from "./types.js";

const BATCH_SIZE = 64;

/** Returns `maxBufferedEvents` or its default. @throws RangeError unless it is a number of at least 1. */
export function bufferLimit({ maxBufferedEvents: limit = 1_000_000 }: RunOutputOptions): number {
  if (typeof limit === "number" && limit >= 1) return limit;
  throw new RangeError(`maxBufferedEvents must be a number of at least 1, not ${String(limit)}.`);
}

/** One consumer's unread events. The SDK never slows the model, so they have to wait somewhere. */
export class EventQueue<TEvent> {
  readonly #limit: number;
  #batches: TEvent[][] = [];
  #unread = 0;
  /** Up to this many unread events, the consumer is woken only when the current burst is over. */
  #gather = 0;
  #ending: { error?: Error } | undefined;
  #overflowed = false;
  #left = false;
  #onLeave: (() => void) | undefined;
  #waiting: (() => void) | undefined;

  /** @param limit the most unread events to hold. */
  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Queues what `select` makes of each live event, and cancels the run once too many are unread. */
  follow(run: RunWatcher, select: (event: LiveEvent) => TEvent | undefined): void {
    run.listen((live) => {
      const event = this.#left || this.#overflowed ? undefined : select(live);
      if (event === undefined) return;
      this.push(event);
      this.#overflowed = this.#unread > this.#limit;
      if (this.#overflowed) run.cancel(tooSlowError(this.#limit));
    });
  }

  /** Adds an event. */
  push(event: TEvent): void {
    const batch = this.#batches.at(-1);
    if (batch && batch.length < BATCH_SIZE) batch.push(event);
    else this.#batches.push([event]);

    if (++this.#unread > this.#gather) this.#wake();
    else if (this.#unread === 1) process.nextTick(this.#wake);
  }

  /** Lets the consumer finish after the queued events, by throwing `error` if there is one. */
  end(error?: Error): void {
    this.#ending = { error };
    this.#wake();
  }

  /** Sets the function that hears, at once, when the consumer returns or throws. */
  onLeave(listener: () => void): void {
    this.#onLeave = listener;
  }

  /** Reads the events one by one, each as soon as it comes. */
  events(): AsyncGenerator<TEvent, void> {
    return this.#interruptible(this.#oneByOne());
  }

  /** Reads a burst of events at a time, which saves four promises an event. */
  batches(): AsyncGenerator<TEvent[], void> {
    this.#gather = Math.min(BATCH_SIZE, this.#limit / 2);
    return this.#interruptible(this.#drain());
  }

  async *#oneByOne(): AsyncGenerator<TEvent, void> {
    for await (const batch of this.#drain()) {
      this.#unread += batch.length;
      for (const event of batch) {
        this.#unread--;
        yield event;
      }
    }
  }

  async *#drain(): AsyncGenerator<TEvent[], void> {
    while (!this.#left) {
      const batch = this.#batches.shift();
      if (batch) {
        this.#unread -= batch.length;
        yield batch;
      } else if (this.#ending) {
        if (this.#ending.error) throw this.#ending.error;
        return;
      } else {
        await new Promise<void>((resolve) => {
          this.#waiting = resolve;
        });
      }
    }
  }

  /** A generator's own return() and throw() wait behind a pending next(), and skip one not yet started. */
  #interruptible<T>(generator: AsyncGenerator<T, void>): AsyncGenerator<T, void> {
    for (const method of ["return", "throw"] as const) {
      const finish = generator[method].bind(generator);
      generator[method] = (value: never) => {
        this.#left = true;
        this.#batches = [];
        this.#wake();
        this.#onLeave?.();
        return finish(value);
      };
    }
    return generator;
  }

  readonly #wake = (): void => {
    this.#waiting?.();
    this.#waiting = undefined;
  };
}
