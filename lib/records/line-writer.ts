import { type Subscriber, subscribe } from "../run/subscribe.js";
import type { WatchedRun } from "../run/watched-run.js";
import { codeOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type { LiveEvent } from "../sdk/events.js";
import { encodeRecord } from "./encode-record.js";
import type { Encoder } from "./encoders.js";
import { LineQueue } from "./line-queue.js";
import { maskedError } from "./to-record.js";

/** How one destination's lines are made. */
export interface LineOptions<TEvent> extends Pick<Subscriber, "limit"> {
  encode: Encoder<TEvent>;
  /** Hears what `encode` threw, which is to say the user's `map`. */
  onFault(error: Error): void;
  /** Gives the fields that every record of this destination has. */
  stamp?(event: TEvent): object;
}

/**
 * The one path from a run to the lines of a response, a store or a log. Each event is encoded as it happens.
 * Once `map` has thrown, nothing can be redacted, so only a masked error follows.
 */
export class LineWriter<TEvent> {
  readonly lines: LineQueue;
  readonly #options: LineOptions<TEvent>;
  #fault: Error | undefined;

  constructor(options: LineOptions<TEvent>) {
    this.#options = options;
    this.lines = new LineQueue(options.limit);
  }

  /** Writes the run's live events that pass `wants`, each as `prepare` restates it. */
  follow(
    run: WatchedRun,
    wants: Subscriber["wants"],
    prepare: (event: LiveEvent, time?: number) => TEvent,
  ): void {
    subscribe(run, {
      limit: this.#options.limit,
      wants,
      add: (event, time) => this.write(prepare(event, time)),
      unread: () => this.lines.unread,
    });
  }

  /** Writes one event. */
  write(event: TEvent): void {
    if (this.#fault || this.lines.closed) return;
    let json: string | undefined;
    try {
      json = this.#options.encode(event);
    } catch (thrown) {
      this.#fault = toError(thrown);
      this.#options.onFault(this.#fault);
    }
    if (json !== undefined) this.lines.push(json);
  }

  /** Writes the last event, and ends the lines. */
  end(event: TEvent): void {
    this.write(event);
    if (this.#fault && !this.lines.closed) {
      this.lines.push(encodeRecord({ ...maskedError(codeOf(this.#fault)), ...this.#options.stamp?.(event) }));
    }
    this.lines.end();
  }
}
