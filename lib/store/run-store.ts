import { randomUUID } from "node:crypto";
import {
  checkDeliveryOptions,
  type DeliveryOptions,
  type LineKeeper,
  readLines,
} from "../lines/line-writer.js";
import { parseAfter, type StoredLines, type StoredRun, toStoredRun } from "../lines/stored-run.js";
import { runIdOf } from "../run/read-run.js";
import { type CloseOptions, runsInFlight } from "../run/runs-in-flight.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { toError } from "../sdk/errors.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { checkCallbacks } from "../sdk/options.js";
import type { Backend, Owner, RunWriter } from "./backend.js";
import { type Deferred, deferred } from "./deferred.js";
import { errorLine, keepLines } from "./keep-lines.js";
import { lineStoreOn, withLineStore } from "./line-store.js";

export { deferred };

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

/**
 * The option through which a chat keeps a copy of its run's lines. With it, `begin` may give no run, and `start` then
 * frees the id and resolves with `undefined`.
 */
export const KEEPER = Symbol.for("run-output-stream.lineKeeper");

/** The method through which a chat asks whether its store is closed. */
export const IS_CLOSED = Symbol.for("run-output-stream.isClosed");

type Begin = Parameters<RunStore["start"]>[0];
type Reading = ReturnType<typeof readLines>;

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
    begin: Begin,
    given: StartOptions & { [KEEPER]?: LineKeeper } = {},
  ): Promise<StoredRun | undefined> {
    const [done, arrived, stored] = [deferred<void>(), deferred<Reading | undefined>(), deferred<boolean>()];
    let reading: Reading | undefined;
    const runId = cancelIfRefused(begin, () => {
      checkStartOptions(given);
      given.waitUntil?.(done.promise);
      return runIdOf(given);
    });
    const read = (result: StreamedRun): Reading => {
      reading = readLines(result, { ...given, runId }, true, given[KEEPER]);
      arrived.resolve(reading);
      return reading;
    };
    /** Acts at once if there is a run, and otherwise as soon as there is one. */
    const act = async (action: (reading: Reading) => boolean) => {
      const current = reading ?? (await arrived.promise);
      return current !== undefined && action(current);
    };

    let isCancelled = false;
    let hasFailed = false;
    const owner: Owner = {
      cancel: () =>
        act(
          ({ run }) =>
            (isCancelled ||= run.abort("cancelled", "it was stopped through its store", {
              reason: "cancel",
            })),
        ),
      fail(error) {
        if (hasFailed) return;
        hasFailed = true;
        void act(({ lines, fail }) => {
          lines.close();
          fail(error);
          return true;
        });
        stored.resolve(false);
      },
    };
    inFlight.add(done.promise, (...why) => Boolean(act(({ run }) => run.abort(...why))));

    let writer: RunWriter | undefined;
    async function giveUp(): Promise<undefined> {
      arrived.resolve(undefined);
      await writer?.discard(errorLine("run_failed"));
      done.resolve(reading?.run.handled as Promise<void> | undefined);
    }
    try {
      if (typeof begin !== "function") read(begin);
      writer = await reserve(runId, owner, reading);
      if (typeof begin === "function") {
        const result = await begin();
        if (!result && given[KEEPER]) return await giveUp();
        read(result);
      }
    } catch (thrown) {
      await giveUp();
      throw thrown;
    }
    done.resolve(keep(reading as Reading, writer, owner, stored));

    const open = writer.open.bind(writer);
    const lines: StoredLines = {
      after: 0,
      cancel: () => void owner.cancel(),
      stop: owner.cancel,
      open(after) {
        lines.cancel = undefined;
        return open(after);
      },
    };
    return toStoredRun(runId, lines);
  }

  /** @param reading a run that is under way already. If it is refused, what it has done must still be logged. */
  async function reserve(runId: string, owner: Owner, reading: Reading | undefined): Promise<RunWriter> {
    const wasClosed = isClosed;
    let writer: RunWriter | undefined;
    try {
      if (!wasClosed) writer = await backend.create(runId, owner);
      /* c8 ignore start: only Redis can be unreachable, and its tests are in test:e2e */
    } catch (thrown) {
      owner.fail(toError(thrown));
      void reading?.finish();
      throw thrown;
    }
    /* c8 ignore stop */
    if (writer) return writer;

    const cause = wasClosed ? "The run store is closed" : `The runId ${JSON.stringify(runId)} is in use`;
    reading?.lines.close();
    reading?.run.abort("cancelled", wasClosed ? "its store was closed" : "its runId was in use");
    // Under the same id, its records would mix with those of the run that has it.
    void reading?.finish({ runId: `${runId}:refused:${randomUUID()}`, onEnd: undefined });
    const error = new Error(`${cause}, so this run was ${reading ? "cancelled" : "not started"}.`);
    throw Object.assign(error, {
      ...(wasClosed ? { code: "store_closed", status: 503 } : { code: "run_exists", status: 409 }),
      expose: true,
    });
  }

  async function close(options: CloseOptions = {}): Promise<void> {
    isClosed = true;
    await inFlight.close(options, "its store was closed");
    backend.close();
  }

  const store: RunStore = {
    start: start as RunStore["start"],
    async follow(runId, options = {}) {
      const after = parseAfter(options.after);
      const found = isRunId(runId) ? await backend.find(runId) : undefined;
      const stop = () => backend.cancel(runId);
      return (
        found && toStoredRun(runId, { after, total: found.total, open: (from) => found.open(from), stop })
      );
    },
    status: async (runId) => (isRunId(runId) ? backend.status(runId) : undefined),
    cancel: async (runId) => isRunId(runId) && backend.cancel(runId),
    close,
    [Symbol.asyncDispose]: () => close(),
    ...{ [IS_CLOSED]: () => isClosed },
  };
  return withLineStore(
    store,
    lineStoreOn(backend, inFlight, () => isClosed),
  );
}

/** Starts the log and the storing. Resolves once the last line is stored or given up, and never rejects. */
function keep(reading: Reading, writer: RunWriter, owner: Owner, stored: Deferred<boolean>): Promise<void> {
  const { run, lines } = reading;
  const checkLease = writer.checkLease?.bind(writer);
  if (checkLease) run.listen(({ type }) => type === "text_delta" || checkLease());
  checkLease?.();
  keepLines(lines, writer, () => stored.resolve(true), owner.fail);
  const handled = Promise.all([reading.finish(), stored.promise]).then(async ([, isWhole]) => {
    if (isWhole) return;
    const outcome = await reading.outcome();
    writer.abandon(errorLine(outcome.status === "failed" ? outcome.code : "run_failed"));
  });
  run.handled = handled;
  return handled;
}

/** Two ids that differ only in lone surrogates would be one and the same as UTF-8. */
function isRunId(runId: unknown): runId is string {
  return typeof runId === "string" && !/\p{Surrogate}/u.test(runId);
}
