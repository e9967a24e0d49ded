import { tooSlowError } from "./errors.js";
import type { RunWatcher } from "./run-watcher.js";
import type { LiveEvent, RunOutputOptions } from "./types.js";

/** Returns `maxBufferedEvents` or its default. @throws RangeError unless it is a number of at least 1. */
export function bufferLimit({ maxBufferedEvents: limit = 1_000_000 }: RunOutputOptions): number {
  if (typeof limit === "number" && limit >= 1) return limit;
  throw new RangeError(`maxBufferedEvents must be a number of at least 1, not ${String(limit)}.`);
}

/** One consumer's unread events. The SDK never slows the model, so they have to wait somewhere. */
export class EventQueue<TEvent> {
  readonly #limit: number;
  #events: TEvent[] = [];
  #unread = 0;
  #ending: { error?: Error } | undefined;
  #overflowed = false;
  #closed = false;
  #wake: (() => void) | undefined;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Queues what `select` makes of each live event, and cancels the run once too many are unread. */
  follow(run: RunWatcher, select: (event: LiveEvent) => TEvent | undefined): void {
    run.listen((live) => {
      const event = this.#closed || this.#overflowed ? undefined : select(live);
      if (event === undefined) return;
      this.push(event);
      this.#overflowed = this.#unread > this.#limit;
      if (this.#overflowed) run.cancel(tooSlowError(this.#limit));
    });
  }

  /** Adds an event. */
  push(event: TEvent): void {
    this.#events.push(event);
    this.#unread++;
    this.#notify();
  }

  /** Lets the consumer finish after the queued events, by throwing `error` if there is one. */
  end(error?: Error): void {
    this.#ending = { error };
    this.#notify();
  }

  /** Returns the events as a generator. `onLeave` hears at once when its consumer returns or throws. */
  read(onLeave?: () => void): AsyncGenerator<TEvent, void> {
    const generator = this.#drain();
    // A generator's own return() and throw() wait behind a pending next(), and skip one not yet started.
    for (const method of ["return", "throw"] as const) {
      const finish = generator[method].bind(generator);
      generator[method] = (value: never) => {
        this.#closed = true;
        this.#events = [];
        this.#notify();
        onLeave?.();
        return finish(value);
      };
    }
    return generator;
  }

  async *#drain(): AsyncGenerator<TEvent, void> {
    while (!this.#closed) {
      const batch = this.#events;
      if (batch.length > 0) {
        this.#events = [];
        for (const event of batch) {
          this.#unread--;
          yield event;
        }
      } else if (this.#ending) {
        if (this.#ending.error) throw this.#ending.error;
        return;
      } else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
  }

  #notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }
}
