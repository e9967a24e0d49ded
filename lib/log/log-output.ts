import type { LineSource } from "../lines/lines.js";
import { toError } from "../sdk/errors.js";
import { type LogDestination, streamDestination } from "./destination.js";
import { PathDestination } from "./path-destination.js";

/** Merges the lines of a log's runs into its destination, one write at a time. */
export class LogOutput {
  /** Settles once the destination has been opened for the first time. */
  readonly ready: Promise<void>;
  readonly #destination: LogDestination;
  readonly #stallTimeoutMs: number;
  /** The runs in flight, each with the means to settle its `write`. */
  readonly #runs = new Map<LineSource, { resolve(): void; reject(error: Error): void }>();
  readonly #writes = new Set<Promise<void>>();
  /** The runs that may have lines waiting. */
  readonly #readable = new Set<LineSource>();
  #isWriting = false;
  /** Why the latest attempt on the destination failed, if it did. */
  #failure: Error | undefined;
  /** A write has passed `stallTimeoutMs`, and the destination has still not taken it. */
  #isStalled = false;

  constructor(target: string | URL | NodeJS.WritableStream, stallTimeoutMs: number) {
    const isPath = typeof target === "string" || target instanceof URL;
    if (!isPath && typeof target?.write !== "function") {
      throw new TypeError("openRunLog takes a file path or a Writable.");
    }
    this.#stallTimeoutMs = stallTimeoutMs;
    this.#destination = isPath ? new PathDestination(target) : streamDestination(target, this.#fail);
    this.ready = this.#destination.open();
    this.ready.catch((error) => {
      this.#failure = error;
    });
  }

  /** Resolves once the destination has taken all of a run's lines; rejects if it fails before. */
  write(lines: LineSource): Promise<void> {
    const written = new Promise<void>((resolve, reject) => {
      this.#runs.set(lines, { resolve, reject });
      lines.onReadable = () => {
        this.#readable.add(lines);
        if (!this.#isWriting) void this.#drain();
      };
      if (this.#isStalled) this.#fail(this.#failure);
      else lines.onReadable();
    });
    this.#writes.add(written);
    return written.finally(() => this.#writes.delete(written));
  }

  /** Ends the destination, once every `write` has settled. Rejects if it is in a failed state. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#writes);
    if (!this.#failure) await this.#endDestination();
    if (!this.#failure) return;
    this.#destination.abandon();
    throw this.#failure;
  }

  /** Resolves once the destination has ended, has failed or has stalled. */
  #endDestination(): Promise<void> {
    return new Promise((resolve) => {
      const ended = this.#withStallLimit(() => this.#destination.close(), resolve);
      ended.then(resolve);
    });
  }

  async #drain(): Promise<void> {
    this.#isWriting = true;
    while (this.#readable.size > 0) {
      const chunks = [...this.#readable].flatMap((lines) => this.#take(lines) ?? []);
      if (chunks.length === 0) continue;
      const chunk = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      await this.#withStallLimit((onProgress) => this.#destination.write(chunk, onProgress));
    }
    this.#isWriting = false;
  }

  /** Takes a run's next lines. If it has ended and has none left, the write before this one took its last. */
  #take(lines: LineSource): Buffer | undefined {
    const next = lines.read();
    if (next) return Buffer.from(next.text);
    this.#readable.delete(lines);
    if (lines.ended) {
      this.#runs.get(lines)?.resolve();
      this.#runs.delete(lines);
    }
    return undefined;
  }

  /** Runs one operation on the destination, and fails the runs in flight if it fails or stands still. */
  async #withStallLimit(
    operation: (onProgress: () => void) => Promise<void>,
    onStall?: () => void,
  ): Promise<void> {
    const limit = this.#stallTimeoutMs;
    const stall = () => {
      this.#isStalled = true;
      this.#fail(new Error(`The run log's destination has taken nothing for ${limit} ms (stallTimeoutMs).`));
      onStall?.();
    };
    const timer = limit > 0 ? setTimeout(stall, limit) : undefined;
    try {
      await operation(() => timer?.refresh());
      this.#failure = undefined;
    } catch (thrown) {
      this.#fail(thrown);
    }
    clearTimeout(timer);
    this.#isStalled = false;
  }

  readonly #fail = (thrown: unknown): void => {
    this.#failure = toError(thrown);
    for (const [lines, { reject }] of this.#runs) {
      lines.close();
      reject(this.#failure);
    }
    this.#runs.clear();
    this.#readable.clear();
  };
}
