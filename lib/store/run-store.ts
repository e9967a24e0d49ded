import { checkDeliveryOptions, type DeliveryOptions } from "../lines/line-writer.js";
import { parseAfter, type StoredLines, type StoredRun, toStoredRun } from "../lines/stored-run.js";
import { runIdOf } from "../run/read-run.js";
import { type CloseOptions, runsInFlight } from "../run/runs-in-flight.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { toError } from "../sdk/errors.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { checkCallbacks } from "../sdk/options.js";
import type { Backend, RunWriter } from "./backend.js";
import { lineStoreOn, withLineStore } from "./line-store.js";
import { runExists, storeClosed } from "./refusals.js";
import { StartedRun } from "./started-run.js";

/** Options of {@link RunStore.start}. */
export interface StartOptions<TAgent extends AnyAgent = AnyAgent> extends DeliveryOptions<TAgent> {
  /** Gets a promise that settles when the log, `onEnd` and the store are done, such as for Next.js's `after`. */
  waitUntil?: ((promise: Promise<void>) => unknown) | undefined;
}

/** Options of {@link RunStore.follow}. */
export interface FollowOptions {
  /** How many records to leave out: a count, or its decimal text. @defaultValue 0 */
  after?: number | string | null | undefined;
}

/** Runs that outlive their connections. Whoever knows a run's id can follow or cancel it: check that first. */
export interface RunStore {
  /**
   * Takes the id, calls `begin`, and resolves once the run can be followed. From then on, only `cancel`, `close` or
   * `signal` stops it. A `runId` in use rejects with the code `"run_exists"`, and `begin` is not called.
   *
   * A result is accepted in place of `begin`, but it runs while the id is being taken. If it is refused, it is
   * cancelled and logged, but not given to `onEnd`.
   */
  start<TAgent extends AnyAgent>(
    begin: (() => StreamedRun<TAgent> | Promise<StreamedRun<TAgent>>) | StreamedRun<TAgent>,
    options?: StartOptions<TAgent>,
  ): Promise<StoredRun>;
  /** Resolves with a run's records, or with `undefined` if it is unknown or has expired. */
  follow(runId: string, options?: FollowOptions): Promise<StoredRun | undefined>;
  /** Resolves with `undefined` if the run is unknown or has expired. A lost run has ended. */
  status(runId: string): Promise<"running" | "ended" | undefined>;
  /**
   * Resolves with true once the run has been stopped: it ends as cancelled, and nothing more starts. Resolves with
   * false if it is unknown or has ended otherwise, and rejects if that cannot be found out.
   */
  cancel(runId: string): Promise<boolean>;
  /** Refuses new runs, and waits for this process's runs and their `onEnd`. */
  close(options?: CloseOptions): Promise<void>;
  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** Refuses a bad option of `start`. */
export function checkStartOptions(options: StartOptions): void {
  checkDeliveryOptions(options);
  checkCallbacks({ waitUntil: options.waitUntil });
  if (options.runId !== undefined && !isRunId(options.runId)) {
    throw new TypeError("runId must be well-formed text, without a lone surrogate.");
  }
}

/** Returns a store that keeps its lines in `backend`. */
export function storeOn(backend: Backend): RunStore {
  const inFlight = runsInFlight();
  let isClosed = false;

  async function start(
    begin: Parameters<RunStore["start"]>[0],
    given: StartOptions = {},
  ): Promise<StoredRun> {
    const started = new StartedRun();
    const runId = cancelIfRefused(begin, () => {
      checkStartOptions(given);
      given.waitUntil?.(started.done);
      return runIdOf(given);
    });
    const options = { ...given, runId };
    inFlight.add(started.done, (...why) => {
      void started.abort(...why);
      return true;
    });

    let writer: RunWriter | undefined;
    try {
      if (typeof begin !== "function") started.read(begin, options);
      writer = await takeId(runId, started);
      if (typeof begin === "function") started.read(await begin(), options);
    } catch (thrown) {
      await started.giveUp(writer);
      throw thrown;
    }
    started.keep(writer);
    return toStoredRun(runId, linesOfStarted(started, writer));
  }

  async function takeId(runId: string, started: StartedRun): Promise<RunWriter> {
    const fate = started.hasResult ? "cancelled" : "not started";
    if (isClosed) {
      started.refuse(runId, "its store was closed");
      throw storeClosed(fate);
    }
    let writer: RunWriter | undefined;
    try {
      writer = await backend.create(runId, started);
    } catch (thrown) {
      started.failUnstored(toError(thrown));
      throw thrown;
    }
    if (writer) return writer;
    started.refuse(runId, "its runId was in use");
    throw runExists(runId, fate);
  }

  async function follow(runId: string, options: FollowOptions = {}): Promise<StoredRun | undefined> {
    const after = parseAfter(options.after);
    const found = isRunId(runId) ? await backend.find(runId) : undefined;
    if (!found) return undefined;
    return toStoredRun(runId, {
      after,
      total: found.total,
      open: (from) => found.open(from),
      stop: () => backend.cancel(runId),
    });
  }

  async function close(options: CloseOptions = {}): Promise<void> {
    isClosed = true;
    await inFlight.close(options, "its store was closed");
    backend.close();
  }

  const store: RunStore = {
    start: start as RunStore["start"],
    follow,
    status: async (runId) => (isRunId(runId) ? backend.status(runId) : undefined),
    cancel: async (runId) => isRunId(runId) && backend.cancel(runId),
    close,
    [Symbol.asyncDispose]: () => close(),
  };
  const lineStore = lineStoreOn(backend, inFlight, () => isClosed);
  return withLineStore(store, lineStore);
}

function linesOfStarted(started: StartedRun, writer: RunWriter): StoredLines {
  const lines: StoredLines = {
    after: 0,
    cancel: () => void started.cancel(),
    stop: () => started.cancel(),
    open(after) {
      lines.cancel = undefined;
      return writer.open(after);
    },
  };
  return lines;
}

/** Two ids that differ only in lone surrogates would be one and the same as UTF-8. */
function isRunId(runId: unknown): runId is string {
  return typeof runId === "string" && !/\p{Surrogate}/u.test(runId);
}
