import { BATCH_LENGTH, joinLines, type Lines } from "../lines/lines.js";
import type { Backend, RunWriter } from "./backend.js";
import { deferred } from "./deferred.js";
import { errorLine } from "./keep-lines.js";
import type { MemoryRun } from "./memory-run.js";

/** The copying of one run into a backend. */
export interface Mirror {
  /** Takes a run that did not start out of the backend. */
  discard(): void;
  /** Call it once the run has ended. Resolves when the backend has all of it, has failed, or is too slow to wait for. */
  settled(): Promise<void>;
}

/** A backend that is down must not hold up a shutdown. */
const LONGEST_WAIT_MS = 500;

/** Copies a run into a backend at the backend's own pace. If the backend fails, the copying stops and the run goes on. */
export function mirrorRun(
  backend: Backend,
  runId: string,
  run: MemoryRun,
  cancel: () => Promise<boolean>,
): Mirror {
  const source = run.open(0);
  const over = deferred<void>();
  let writer: RunWriter | undefined;
  let isOver = false;
  let isAppending = false;
  let count = 0;

  const created = backend.create(runId, { cancel, fail }).then((given) => {
    writer = given;
    if (!writer) return stop();
    source.onReadable = append;
    append();
  }, stop);

  function stop(): void {
    isOver = true;
    source.close();
    over.resolve();
  }

  function fail(): void {
    if (!isOver) writer?.abandon(errorLine("run_lost"));
    stop();
  }

  function append(): void {
    while (!isOver && !isAppending && (count < run.count || source.ended)) {
      const lines = readBatch();
      count += lines.count;
      const isLast = count === run.total;
      try {
        const appended = writer?.append(lines, isLast);
        isAppending = appended !== undefined;
        if (appended) appended.then(isLast ? stop : resume, fail);
        else if (isLast) stop();
      } catch {
        fail();
      }
    }
  }

  function resume(): void {
    isAppending = false;
    append();
  }

  /** Joins the lines that came during the append before, so that they take one round trip. */
  function readBatch(): Lines {
    const batches: Lines[] = [];
    let length = 0;
    while (length < BATCH_LENGTH) {
      const lines = source.read();
      if (!lines) break;
      batches.push(lines);
      length += lines.text.length;
    }
    return joinLines(batches);
  }

  return {
    discard() {
      isOver = true;
      void created.then(() => writer?.discard(errorLine("run_failed"))).then(stop);
    },
    async settled() {
      const timer = setTimeout(over.resolve, LONGEST_WAIT_MS);
      await over.promise;
      clearTimeout(timer);
    },
  };
}
