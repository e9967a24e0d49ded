import { Transform, type TransformCallback } from "node:stream";
import { toError } from "../events/errors.js";

/** Characters to gather before a chunk leaves early. */
const CHUNK_LENGTH = 16_384;
/** Valid in JSON strings, but line breaks to some readers. */
const LINE_BREAKS = /[\u0085\u2028\u2029]/g;

/** Writes each object as one line, and joins the lines of one burst into one chunk, to save on writes. */
export class LineTransform<TEvent> extends Transform {
  readonly #toJson: (event: TEvent) => string | undefined;
  #lines = "";

  /** @param toJson returns an event's JSON, or `undefined` to drop it. What it throws destroys the stream. */
  constructor(toJson: (event: TEvent) => string | undefined) {
    super({ writableObjectMode: true });
    this.#toJson = toJson;
  }

  override _transform(event: TEvent, _encoding: string, done: TransformCallback): void {
    try {
      const json = this.#toJson(event);
      if (json !== undefined) this.#add(json);
    } catch (thrown) {
      this.#release();
      done(toError(thrown));
      return;
    }
    // A Transform waits for its reader only after a push made during this call.
    if (this.#lines.length >= CHUNK_LENGTH || this.readableLength >= this.readableHighWaterMark)
      this.#release();
    done();
  }

  override _flush(done: TransformCallback): void {
    this.#release();
    done();
  }

  #add(json: string): void {
    if (!this.#lines) process.nextTick(this.#release);
    this.#lines += `${json}\n`;
  }

  readonly #release = (): void => {
    const lines = this.#lines;
    this.#lines = "";
    if (lines) this.push(lines.replace(LINE_BREAKS, escapeCharacter));
  };
}

function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
