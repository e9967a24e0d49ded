import { Transform, type TransformCallback } from "node:stream";
import { BATCH_LENGTH } from "../protocol/lines.js";
import { type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import { toError } from "../sdk/errors.js";
import type { RunErrorEvent, RunOutputEvent } from "../sdk/events.js";

type Event = RunOutputEvent | RunErrorEvent;

/**
 * Returns a Transform from output events to UTF-8 NDJSON. Every chunk holds whole lines.
 * An object of a type it does not know passes through as JSON. If `map` throws, the stream is destroyed.
 */
export function createNdjsonTransform(options: NdjsonOptions = {}): Transform {
  return new NdjsonTransform(wireEncoder(options));
}

/** Joins the lines of one burst into one chunk, to save on writes. */
class NdjsonTransform extends Transform {
  readonly #encode: (event: Event) => string | undefined;
  #lines = "";

  constructor(encode: (event: Event) => string | undefined) {
    super({ writableObjectMode: true });
    this.#encode = encode;
  }

  override _transform(event: Event, _encoding: string, done: TransformCallback): void {
    try {
      this.#add(event);
    } catch (thrown) {
      this.#release();
      done(toError(thrown));
      return;
    }
    // A Transform waits for its reader only after a push made during this call.
    if (this.#lines.length >= BATCH_LENGTH || this.readableLength >= this.readableHighWaterMark)
      this.#release();
    done();
  }

  override _flush(done: TransformCallback): void {
    this.#release();
    done();
  }

  #add(event: Event): void {
    if (typeof event !== "object" || ArrayBuffer.isView(event)) {
      throw new TypeError(
        "The NDJSON transform takes event objects, not text or bytes. Feed it toRunOutputReadable(result).",
      );
    }
    const line = this.#encode(event);
    if (line === undefined) return;
    if (!this.#lines) process.nextTick(this.#release);
    this.#lines += line;
  }

  readonly #release = (): void => {
    const lines = this.#lines;
    this.#lines = "";
    if (lines) this.push(lines);
  };
}
