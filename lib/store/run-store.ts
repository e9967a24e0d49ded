import { Delivery, type DeliveryOptions } from "../delivery/delivery.js";
import { parseCount, type StoredLines, type StoredRun, toStoredRun } from "../delivery/stored-run.js";
import { runIdOf } from "../log/run-log.js";
import { checkCallbacks } from "../run/options.js";
import { type CloseOptions, RunsInFlight } from "../run/runs-in-flight.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { toError } from "../sdk/errors.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { RunKeeper } from "./run-keeper.js";
import type { RunWriter, Storage } from "./storage.js";

/** Options of {@link RunStore.start}. */
export interface StartOptions<TAgent extends AnyAgent = AnyAgent> extends DeliveryOptions<TAgent> {
  /** Gets a promise that settles when the log, `onEnd` and the store are done, such as for Next.js's `after`. */
  waitUntil?(promise: Promise<void>): unknown;
}

/** Options of {@link RunStore.follow}. */
export interface FollowOptions {
  /** How many records to leave out: a count, or its decimal text. @defaultValue 0 */
  after?: number | string | null;
}

/** Runs that outlive their connections. Whoever knows a run's id can follow or cancel it: check that first. */
export interface RunStore {
  /**
   * Takes over a run, and resolves once it can be followed. From then on, only `cancel` or `close` stops it.
   * If it rejects, the run is cancelled. One whose `runId` is in use is neither logged nor given to `onEnd`.
   */
  start<TAgent extends AnyAgent>(
    result: StreamedRun<TAgent>,
    options?: StartOptions<TAgent>,
  ): Promise<StoredRun>;
  /** Resolves with a run's records, or with `undefined` if it is unknown or has expired. */
  follow(runId: string, options?: FollowOptions): Promise<StoredRun | undefined>;
  /** Ends a run on `run_aborted`. Resolves with whether it was still going. */
  cancel(runId: string): Promise<boolean>;
  /** Refuses new runs, and waits for this process's runs and their `onEnd`. */
  close(options?: CloseOptions): Promise<void>;
}

/** Returns a store that keeps its lines in `storage`. */
export function storeOn(storage: Storage): RunStore {
  const owned = new Map<string, RunKeeper>();
  const inFlight = new RunsInFlight();
  let isClosed = false;

  function checkStart(options: StartOptions): string {
    if (isClosed)
      throw new Error("The run store is closed, so this run was cancelled. Start before close().");
    checkCallbacks({ waitUntil: options.waitUntil });
    const runId = runIdOf(options);
    if (!isRunId(runId)) throw new TypeError("runId must be well-formed text, without a lone surrogate.");
    return runId;
  }

  /** The run is under way meanwhile, so its events are kept until it is known to be this id's. */
  async function reserve(runId: string, delivery: Delivery, keeper: RunKeeper): Promise<RunWriter> {
    const release = delivery.run.keepEvents();
    try {
      const writer = await storage.create(runId, keeper).catch((error) => {
        /* c8 ignore next 4: only Redis can be unreachable, and its tests are in test:e2e */
        // Tools may have run while the storage was waited for, so the log and `onEnd` must still hear of it.
        keeper.fail(error);
        void delivery.start();
        throw error;
      });
      if (!writer) {
        const error = new Error(`The runId ${JSON.stringify(runId)} is in use, so this run was cancelled.`);
        delivery.run.fail(error);
        throw error;
      }
      owned.set(runId, keeper);
      delivery.run.handled = keeper.keep(writer).then(() => owned.delete(runId));
      return writer;
    } finally {
      release();
    }
  }

  return {
    async start(result, options: StartOptions = {}) {
      const runId = cancelIfRefused(result, () => checkStart(options));
      const delivery = new Delivery(result, { ...options, runId });
      const keeper = new RunKeeper(delivery);
      const reserved = reserve(runId, delivery, keeper);
      const done = Promise.allSettled([reserved]).then(async () => void (await delivery.run.handled));
      inFlight.add(delivery.run, done);
      try {
        options.waitUntil?.(done);
      } catch (thrown) {
        delivery.run.fail(toError(thrown));
        throw thrown;
      }

      const writer = await reserved;
      const stored: StoredLines = {
        after: 0,
        cancel: () => keeper.cancel(),
        open(after) {
          stored.cancel = undefined;
          return writer.open(after);
        },
      };
      return toStoredRun(runId, stored);
    },

    async follow(runId, { after } = {}) {
      const count = parseCount(after === undefined || after === null || after === "" ? 0 : after);
      if (count === undefined) {
        throw new RangeError(
          `after must be a count of records, or its decimal text, not ${JSON.stringify(after)}.`,
        );
      }
      const found = isRunId(runId) ? await storage.find(runId) : undefined;
      return (
        found && toStoredRun(runId, { after: count, total: found.total, open: (from) => found.open(from) })
      );
    },

    async cancel(runId) {
      return owned.get(runId)?.cancel() ?? (isRunId(runId) && storage.cancel(runId));
    },

    async close(options = {}) {
      isClosed = true;
      await inFlight.close(options, "its store was closed");
      storage.close();
    },
  };
}

/** Two ids that differ only in lone surrogates would be one and the same as UTF-8. */
function isRunId(runId: unknown): runId is string {
  return typeof runId === "string" && !/\p{Surrogate}/u.test(runId);
}
