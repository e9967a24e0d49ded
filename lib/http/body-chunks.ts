import { BATCH_LENGTH, type LineSource } from "../lines/lines.js";
import { type SharedText, shareText } from "../lines/shared-text.js";
import type { Encoding } from "../protocols/encoding.js";
import { toError } from "../sdk/errors.js";

/** A large text as bytes, which all responses that send it share for as long as they hold `shared`. */
interface LargeText {
  shared: SharedText;
  unsent: Buffer;
}

/** Encodes a source's lines as the chunks of one response's body. */
export class BodyChunks {
  /** What the protocol threw. No chunk is encoded after that. */
  fault: Error | undefined;
  readonly #source: LineSource;
  readonly #encoding: Encoding;
  readonly #onFault: (error: Error) => void;
  /** Encoded and not yet taken. */
  #waiting: string | LargeText | undefined;
  /** What follows the last line has been encoded. */
  #isFinished = false;

  constructor(source: LineSource, encoding: Encoding, onFault: (error: Error) => void) {
    this.#source = source;
    this.#encoding = encoding;
    this.#onFault = onFault;
    this.#waiting = encoding.opening || undefined;
  }

  /** Nothing is encoded and waiting to be taken. */
  get isEmpty(): boolean {
    return this.#waiting === undefined;
  }

  /** Encodes more lines if no chunk is waiting. Returns whether there is one to take. */
  prepare(): boolean {
    try {
      this.#waiting ??= this.#encodeNext();
    } catch (thrown) {
      this.fault = toError(thrown);
      this.#onFault(this.fault);
    }
    return !this.isEmpty;
  }

  /** Makes a heartbeat the next chunk, unless another is waiting. */
  offer(heartbeat: string): void {
    this.#waiting ??= heartbeat;
  }

  /** Takes the waiting chunk. A large line comes in slices, so that a slow client shows progress within it. */
  take(): string | Buffer {
    const waiting = this.#waiting ?? "";
    this.clear();
    if (typeof waiting === "string") return waiting;
    const { shared, unsent } = waiting;
    if (unsent.length > BATCH_LENGTH) this.#waiting = { shared, unsent: unsent.subarray(BATCH_LENGTH) };
    return unsent.subarray(0, BATCH_LENGTH);
  }

  /** Drops the waiting chunk. */
  clear(): void {
    this.#waiting = undefined;
  }

  #encodeNext(): string | LargeText | undefined {
    const text = this.fault || this.#isFinished ? "" : this.#nextText();
    if (text === "") return undefined;
    if (text.length <= 2 * BATCH_LENGTH) return text;
    const shared = shareText(text);
    shared.bytes ??= Buffer.from(text);
    return { shared, unsent: shared.bytes };
  }

  #nextText(): string {
    const source = this.#source;
    for (let lines = source.read(); lines; lines = source.read()) {
      // A protocol may have no message for some lines.
      const text = this.#encoding.encode(lines);
      if (text) return text;
    }
    if (!source.ended || source.error) return "";
    this.#isFinished = true;
    return this.#encoding.finish?.() ?? "";
  }
}
