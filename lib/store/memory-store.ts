import type { Lines } from "../protocol/lines.js";
import { checkDelays } from "../run/options.js";
import { MemoryRun } from "./memory-run.js";
import { type RunStore, storeOn } from "./run-store.js";
import { DEFAULT_KEEP_MS, type RunWriter, type Storage } from "./storage.js";

/** Options of {@link createRunStore}. */
export interface MemoryStoreOptions {
  /** How long a run can be followed after its end. @defaultValue 600,000 */
  keepMs?: number;
  /** Past this, the oldest ended runs are dropped, and then the run that is writing fails. @defaultValue 256 MiB */
  maxBytes?: number;
}

/** Returns a store that keeps runs in this process's memory. */
export function createRunStore({
  keepMs = DEFAULT_KEEP_MS,
  maxBytes = 256 * 2 ** 20,
}: MemoryStoreOptions = {}): RunStore {
  checkDelays({ keepMs });
  if (typeof maxBytes !== "number" || !(maxBytes >= 1)) {
    throw new RangeError(`maxBytes must be a number of at least 1, not ${String(maxBytes)}.`);
  }
  return storeOn(new MemoryStorage(keepMs, maxBytes));
}

class MemoryStorage implements Storage {
  readonly #keepMs: number;
  readonly #maxBytes: number;
  readonly #runs = new Map<string, MemoryRun>();
  /** The ended runs, oldest first, each with the timer that drops it. */
  readonly #ended = new Map<string, NodeJS.Timeout>();
  #bytes = 0;
  #endedBytes = 0;

  constructor(keepMs: number, maxBytes: number) {
    this.#keepMs = keepMs;
    this.#maxBytes = maxBytes;
  }

  async create(runId: string): Promise<RunWriter | undefined> {
    if (this.#runs.has(runId)) return undefined;
    const run = new MemoryRun();
    this.#runs.set(runId, run);
    return {
      open: (after) => run.open(after),
      append: (lines, isLast) => {
        const bytes = Buffer.byteLength(lines.text);
        this.#makeRoom(bytes);
        this.#add(runId, run, lines, bytes, isLast);
      },
      // Followers must get an ending, so this one short line is taken even without room.
      abandon: (last) => this.#add(runId, run, last, last.text.length, true),
    };
  }

  async find(runId: string): Promise<MemoryRun | undefined> {
    return this.#runs.get(runId);
  }

  /** No other process has runs here. */
  async cancel(): Promise<boolean> {
    return false;
  }

  /** Ended runs can still be followed, and their timers keep no process alive. */
  close(): void {}

  #makeRoom(bytes: number): void {
    if (this.#bytes + bytes <= this.#maxBytes) return;
    if (this.#bytes - this.#endedBytes + bytes > this.#maxBytes) {
      throw new Error(`The run was cancelled because its store is full: maxBytes is ${this.#maxBytes}.`);
    }
    const oldest = this.#ended.keys();
    while (this.#bytes + bytes > this.#maxBytes) this.#drop(oldest.next().value as string);
  }

  #add(runId: string, run: MemoryRun, lines: Lines, bytes: number, isLast: boolean): void {
    run.bytes += bytes;
    this.#bytes += bytes;
    if (isLast) {
      this.#endedBytes += run.bytes;
      this.#ended.set(runId, this.#dropLater(runId));
    }
    run.append(lines, isLast);
  }

  /** A method of its own, so that the timer's closure holds nothing but the id. */
  #dropLater(runId: string): NodeJS.Timeout {
    return setTimeout(() => this.#drop(runId), this.#keepMs).unref();
  }

  #drop(runId: string): void {
    const { bytes } = this.#runs.get(runId) as MemoryRun;
    this.#bytes -= bytes;
    this.#endedBytes -= bytes;
    clearTimeout(this.#ended.get(runId));
    this.#ended.delete(runId);
    this.#runs.delete(runId);
  }
}
