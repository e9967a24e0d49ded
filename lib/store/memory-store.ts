import { AsyncResource } from "node:async_hooks";
import type { Lines } from "../lines/lines.js";
import { checkDelays } from "../sdk/options.js";
import { type Backend, DEFAULT_KEEP_MS, type Owner, type RunWriter } from "./backend.js";
import { MemoryRun } from "./memory-run.js";
import { type RunStore, storeOn } from "./run-store.js";

/** Options of {@link createRunStore}. */
export interface MemoryStoreOptions {
  /** How long a run can be followed after its end. @defaultValue 600,000 */
  keepMs?: number | undefined;
  /** Past this, the oldest ended runs are dropped, and then the run that is writing fails. @defaultValue 256 MiB */
  maxBytes?: number | undefined;
}

/** Returns a store that keeps runs in this process's memory. */
export function createRunStore(options: MemoryStoreOptions = {}): RunStore {
  const { keepMs = DEFAULT_KEEP_MS, maxBytes = 256 * 2 ** 20 } = options;
  checkDelays({ keepMs });
  if (typeof maxBytes !== "number" || !(maxBytes >= 1)) {
    throw new RangeError(`maxBytes must be a number of at least 1, not ${String(maxBytes)}.`);
  }
  return storeOn(new MemoryBackend(keepMs, maxBytes));
}

/** About what a run's own bookkeeping takes, however short its lines. */
const LEAST_RUN_BYTES = 1024;

interface KeptRun {
  runId: string;
  lines: MemoryRun;
  /** The size of the id and the lines as UTF-8. */
  textBytes: number;
  /** What counts against `maxBytes`. */
  chargedBytes: number;
  /** Unset once the run has ended. */
  owner: Owner | undefined;
}

class MemoryBackend implements Backend {
  readonly #keepMs: number;
  readonly #maxBytes: number;
  readonly #runs = new Map<string, KeptRun>();
  /** The ended runs, oldest first, each with the time at which it is dropped. */
  readonly #expiries = new Map<KeptRun, number>();
  #runningBytes = 0;
  #endedBytes = 0;
  #timer: NodeJS.Timeout | undefined;
  /** A timer holds the `AsyncLocalStorage` values of whoever sets it, so it is set as the store's creator. */
  readonly #sweep = AsyncResource.bind(() => this.#dropExpired());

  constructor(keepMs: number, maxBytes: number) {
    this.#keepMs = keepMs;
    this.#maxBytes = maxBytes;
  }

  async create(runId: string, owner: Owner): Promise<RunWriter | undefined> {
    if (this.#runs.has(runId)) return undefined;
    const lines = new MemoryRun();
    const run = { runId, lines, textBytes: Buffer.byteLength(runId), chargedBytes: 0, owner };
    this.#runs.set(runId, run);
    return this.#writerOf(run);
  }

  async find(runId: string): Promise<MemoryRun | undefined> {
    return this.#runs.get(runId)?.lines;
  }

  async status(runId: string): Promise<"running" | "ended" | undefined> {
    const run = this.#runs.get(runId);
    if (!run) return undefined;
    return run.owner ? "running" : "ended";
  }

  async cancel(runId: string): Promise<boolean> {
    return this.#runs.get(runId)?.owner?.cancel() ?? false;
  }

  /** Ended runs can still be followed, and the timer keeps no process alive. */
  close(): void {}

  #writerOf(run: KeptRun): RunWriter {
    return {
      open: (after) => run.lines.open(after),
      append: (lines, isLast) => {
        const bytes = Buffer.byteLength(lines.text);
        this.#makeRoom(this.#chargeWith(run, bytes) - run.chargedBytes);
        this.#add(run, lines, bytes, isLast);
      },
      // Followers must get this short line even if there is no room.
      abandon: (last) => this.#add(run, last, Buffer.byteLength(last.text), true),
      discard: (last) => {
        this.#runs.delete(run.runId);
        run.lines.append(last, true);
      },
    };
  }

  /** Returns what a run counts against `maxBytes` once it has this many more bytes of text. */
  #chargeWith(run: KeptRun, bytes: number): number {
    return Math.max(run.textBytes + bytes, Math.min(LEAST_RUN_BYTES, this.#maxBytes));
  }

  /** Drops the oldest ended runs until this many more bytes fit. @throws if the running ones leave no room. */
  #makeRoom(bytes: number): void {
    const roomForEnded = this.#maxBytes - this.#runningBytes - bytes;
    if (roomForEnded < 0) {
      throw new Error(`The run was cancelled because its store is full: maxBytes is ${this.#maxBytes}.`);
    }
    while (this.#endedBytes > roomForEnded) {
      const [oldest] = this.#expiries.keys();
      this.#drop(oldest as KeptRun);
    }
  }

  #add(run: KeptRun, lines: Lines, bytes: number, isLast: boolean): void {
    const charge = this.#chargeWith(run, bytes);
    this.#runningBytes += charge - run.chargedBytes;
    run.chargedBytes = charge;
    run.textBytes += bytes;
    if (isLast) this.#markEnded(run);
    run.lines.append(lines, isLast);
  }

  #markEnded(run: KeptRun): void {
    run.owner = undefined;
    this.#runningBytes -= run.chargedBytes;
    this.#endedBytes += run.chargedBytes;
    this.#expiries.set(run, performance.now() + this.#keepMs);
    if (!this.#timer) this.#sweep();
  }

  #dropExpired(): void {
    this.#timer = undefined;
    for (const [run, expiry] of this.#expiries) {
      const leftMs = expiry - performance.now();
      if (leftMs > 0) {
        this.#timer = setTimeout(this.#sweep, Math.ceil(leftMs)).unref();
        return;
      }
      this.#drop(run);
    }
  }

  #drop(run: KeptRun): void {
    this.#endedBytes -= run.chargedBytes;
    this.#expiries.delete(run);
    this.#runs.delete(run.runId);
  }
}
