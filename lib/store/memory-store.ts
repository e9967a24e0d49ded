import { AsyncResource } from "node:async_hooks";
import type { Lines } from "../lines/lines.js";
import { checkDelays } from "../sdk/options.js";
import { type Backend, DEFAULT_KEEP_MS, type Owner } from "./backend.js";
import { MemoryRun } from "./memory-run.js";
import { type RunStore, storeOn } from "./run-store.js";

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
  return storeOn(memoryBackend(keepMs, maxBytes));
}

/** About what a run's own bookkeeping takes, however short its lines. */
const LEAST_RUN_BYTES = 1024;

interface Entry {
  run: MemoryRun;
  /** The size of the id and the lines as UTF-8. */
  size: number;
  /** What counts against `maxBytes`. */
  bytes: number;
  /** Unset once the run has ended. */
  owner: Owner | undefined;
}

function memoryBackend(keepMs: number, maxBytes: number): Backend {
  const entries = new Map<string, Entry>();
  /** The ended runs, oldest first, each with the time at which it is dropped. */
  const ended = new Map<string, number>();
  let bytes = 0;
  let endedBytes = 0;
  let timer: NodeJS.Timeout | undefined;

  // A timer holds the `AsyncLocalStorage` values of whoever sets it, so it is set as the store's creator.
  const dropExpired = AsyncResource.bind((): void => {
    timer = undefined;
    for (const [runId, expiry] of ended) {
      const left = expiry - performance.now();
      if (left > 0) {
        timer = setTimeout(dropExpired, Math.ceil(left)).unref();
        return;
      }
      drop(runId);
    }
  });

  function drop(runId: string): void {
    const entry = entries.get(runId) as Entry;
    bytes -= entry.bytes;
    endedBytes -= entry.bytes;
    ended.delete(runId);
    entries.delete(runId);
  }

  /** @param mustFit is false for the short error line that followers must get even without room. */
  function add(runId: string, entry: Entry, lines: Lines, isLast: boolean, mustFit: boolean): undefined {
    const size = entry.size + Buffer.byteLength(lines.text);
    const growth = Math.max(size, Math.min(LEAST_RUN_BYTES, maxBytes)) - entry.bytes;
    if (mustFit && bytes - endedBytes + growth > maxBytes) {
      throw new Error(`The run was cancelled because its store is full: maxBytes is ${maxBytes}.`);
    }
    bytes += growth;
    while (mustFit && bytes > maxBytes) drop(ended.keys().next().value as string);
    entry.size = size;
    entry.bytes += growth;
    if (isLast) {
      entry.owner = undefined;
      endedBytes += entry.bytes;
      ended.set(runId, performance.now() + keepMs);
      if (!timer) dropExpired();
    }
    entry.run.append(lines, isLast);
  }

  return {
    async create(runId, owner) {
      if (entries.has(runId)) return undefined;
      const run = new MemoryRun();
      const entry = { run, size: Buffer.byteLength(runId), bytes: 0, owner };
      entries.set(runId, entry);
      return {
        open: (after) => run.open(after),
        append: (lines, isLast) => add(runId, entry, lines, isLast, true),
        abandon: (last) => add(runId, entry, last, true, false),
        discard(last) {
          entries.delete(runId);
          run.append(last, true);
        },
      };
    },
    find: async (runId) => entries.get(runId)?.run,
    async status(runId) {
      const entry = entries.get(runId);
      return entry && (entry.owner ? "running" : "ended");
    },
    cancel: async (runId) => entries.get(runId)?.owner?.cancel() ?? false,
    // Ended runs can still be followed, and the timer keeps no process alive.
    close() {},
  };
}
