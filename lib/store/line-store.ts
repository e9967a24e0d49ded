// The part of a store that a chat uses. A chat keeps a lasting copy of each run's lines in its own database. The store
// then only makes following and cancelling faster, so nothing here waits for the backend, or fails with it.
import { type LineSource, NO_LINES, type OpenLines } from "../lines/lines.js";
import type { RunsInFlight } from "../run/runs-in-flight.js";
import type { Backend } from "./backend.js";
import { deferred } from "./deferred.js";
import { followBoth } from "./follow-both.js";
import { MemoryRun } from "./memory-run.js";
import { mirrorRun } from "./mirror.js";
import { storeClosed } from "./refusals.js";

/** Keeps the lines of runs that their owner starts, reads and cancels by itself. */
export interface LineStore {
  /** Says whether the store's `close` has been called. */
  isClosed(): boolean;
  /**
   * Takes a place for a run that is about to start. The store's `close` waits for it from now on, so either `keep`
   * or `release` must follow.
   * @param runId must be unique, as a UUID is.
   * @throws an error with the code `"store_closed"`.
   */
  reserve(runId: string, cancel: CancelRun): ReservedRun;
  /**
   * Returns the way to read a run of any process. It holds nothing open until it is called.
   * @param fallback reads the same run from the lasting copy, with the same numbers. It is used if the store does not
   * have the run, is down or has gone quiet, and it alone says that a run was lost.
   */
  follow(runId: string, fallback: OpenLines): OpenLines;
  /** Tells the run's owner to cancel it, if the store can reach that process. */
  cancel(runId: string): void;
}

/**
 * Cancels a run, also one that has yet to start. Gives whether it ends as cancelled.
 * @param because completes "The run was cancelled because …".
 */
export type CancelRun = (because: string, reason: "cancel" | "shutdown") => boolean | Promise<boolean>;

/** A run's place in a store. */
export interface ReservedRun {
  /** Reads the run's lines as they come, up to their end. End them only once the log and `onEnd` are done. */
  keep(lines: LineSource): void;
  /** Gives up the place of a run that did not start. */
  release(): void;
  /** Reads the lines from this process's memory, also after the run's end. */
  open: OpenLines;
  /** Resolves once the lines have ended or the place is given up. It never rejects. */
  done: Promise<void>;
}

/** Registered, because a bundler may give each route its own copy of this module, around one store. */
const LINE_STORE = Symbol.for("run-output-stream.lineStore");

/** Returns the `LineStore` of a `RunStore`, or `undefined` for anything else. */
export function lineStoreOf(store: unknown): LineStore | undefined {
  return (store as { [LINE_STORE]?: LineStore } | undefined)?.[LINE_STORE];
}

/** Returns `store` with a `LineStore` that {@link lineStoreOf} finds. */
export function withLineStore<TStore extends object>(store: TStore, lineStore: LineStore): TStore {
  return { ...store, [LINE_STORE]: lineStore };
}

/** Returns the `LineStore` of the store that has this backend and these runs. */
export function lineStoreOn(backend: Backend, inFlight: RunsInFlight, isClosed: () => boolean): LineStore {
  const running = new Map<string, MemoryRun>();

  function reserve(runId: string, cancel: CancelRun): ReservedRun {
    if (isClosed()) throw storeClosed("not started");
    const run = new MemoryRun();
    const done = deferred<void>();
    const mirror = mirrorRun(backend, runId, run, async () =>
      cancel("it was stopped through its store", "cancel"),
    );
    running.set(runId, run);
    inFlight.add(done.promise, (_status, because) => Boolean(cancel(because, "shutdown")));

    function finish(): void {
      running.delete(runId);
      done.resolve(mirror.settled());
    }

    return {
      keep: (lines) => copyLines(lines, run, finish),
      release() {
        mirror.discard();
        finish();
      },
      open: (after) => run.open(after),
      done: done.promise,
    };
  }

  function follow(runId: string, fallback: OpenLines): OpenLines {
    const run = running.get(runId);
    if (run) return (after) => run.open(after);
    const openShared = backend.openShared?.bind(backend);
    if (!openShared) return fallback;
    return (after) => followBoth(openShared(runId, after), fallback, after);
  }

  return {
    isClosed,
    reserve,
    follow,
    cancel(runId) {
      backend.cancel(runId).catch(() => {});
    },
  };
}

/** Moves lines into `run` as they come. It reads one batch ahead, so that the last batch is appended as the last. */
function copyLines(source: LineSource, run: MemoryRun, onEnd: () => void): void {
  source.onReadable = () => {
    let lines = source.read() ?? NO_LINES;
    for (let next = source.read(); next; next = source.read()) {
      run.append(lines, false);
      lines = next;
    }
    run.append(lines, source.ended);
    if (!source.ended) return;
    source.close();
    onEnd();
  };
  source.onReadable();
}
