import { type Selection, Subscriber } from "../run/subscriber.js";
import { codeOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type { LiveEvent } from "../sdk/events.js";
import { encodeRecord } from "./encode-record.js";
import type { Encoder } from "./encoders.js";
import { LineQueue } from "./line-queue.js";
import { maskedError } from "./to-record.js";

/** How one destination's lines are made. */
export interface LineOptions<TEvent> {
  /** The most unread lines to hold. */
  limit: number;
  wants: Selection;
  /** Restates a live event, where the destination's own differ from them. */
  prepare?(event: LiveEvent, time?: number): TEvent;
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
export class LineWriter<TEvent extends { type: string; error?: Error }> extends Subscriber {
  readonly lines: LineQueue;
  readonly #options: LineOptions<TEvent>;
  #fault: Error | undefined;

  constructor(options: LineOptions<TEvent>) {
    super(options.limit, options.wants);
    this.#options = options;
    this.lines = new LineQueue(options.limit);
  }

  /** Writes one event. */
  write(event: TEvent): void {
    if (this.#fault || this.lines.closed) return;
    let line: string | undefined;
    try {
      line = this.#options.encode(event);
    } catch (thrown) {
      this.#fault = toError(thrown);
      this.#options.onFault(this.#fault);
    }
    if (line !== undefined) this.lines.push(line);
  }

  /** Writes the last event, and ends the lines. */
  end(event: TEvent): void {
    this.write(event);
    if (this.#fault && !this.lines.closed) {
      // The run's own code still has to get through: it may withdraw the text.
      this.lines.push(
        encodeRecord({ ...maskedError(codeOf(event.error ?? this.#fault)), ...this.#options.stamp?.(event) }),
      );
    }
    this.lines.end();
  }

  protected add(event: LiveEvent, time?: number): number {
    this.write(this.#options.prepare?.(event, time) ?? (event as TEvent));
    return this.lines.unread;
  }
}
