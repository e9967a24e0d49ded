import { BATCH_LENGTH, joinLines, type Lines } from "../lines/lines.js";
import type { Backend, RunWriter } from "./backend.js";
import { deferred } from "./deferred.js";
import { errorLine, keepLines, type UnstoredLines } from "./keep-lines.js";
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
  const lines = new UncopiedLines(run);
  const over = deferred<void>();
  let writer: RunWriter | undefined;

  const created = backend.create(runId, { cancel, fail }).then((given) => {
    writer = given;
    if (writer) keepLines(lines, writer, over.resolve, fail);
    else fail();
  }, fail);

  function fail(): void {
    if (!lines.closed) writer?.abandon(errorLine("run_lost"));
    lines.close();
    over.resolve();
  }

  return {
    async discard() {
      lines.close();
      await created;
      await writer?.discard(errorLine("run_failed"));
      over.resolve();
    },
    async settled() {
      const timer = setTimeout(over.resolve, LONGEST_WAIT_MS);
      await over.promise;
      clearTimeout(timer);
    },
  };
}

/** Reads a run in memory. The lines that have come since the last read are joined, so that they take one round trip. */
class UncopiedLines implements UnstoredLines {
  closed = false;
  onReadable = (): void => {};
  readonly #run: MemoryRun;
  #position = 0;

  constructor(run: MemoryRun) {
    this.#run = run;
    run.open(0).onReadable = () => this.onReadable();
  }

  get unread(): number {
    return this.#run.count - this.#position;
  }

  get ended(): boolean {
    return this.#run.total !== undefined;
  }

  read(): Lines {
    const batches: Lines[] = [];
    let length = 0;
    while (this.unread > 0 && length < BATCH_LENGTH) {
      const lines = this.#run.linesAfter(this.#position) as Lines;
      batches.push(lines);
      length += lines.text.length;
      this.#position += lines.count;
    }
    return joinLines(batches);
  }

  close(): void {
    this.closed = true;
    this.onReadable = () => {};
  }
}
