import { annotate } from "../../sdk/errors.js";
import type { Owner, RunWriter } from "../backend.js";
import type { RedisRun } from "./follower.js";
import { type Later, redisWriter } from "./redis-writer.js";
import { channelOf, DISCARD, LOST } from "./scripts.js";

/** A run in Redis that this process owns. */
export interface OwnedRun extends RunWriter {
  cancel(): Promise<boolean>;
}

/** What an owned run needs of its store. */
export interface OwnerSetting {
  keepMs: number;
  /** The run no longer takes a cancel or a follower here. */
  onRelease(): void;
  later: Later;
}

/** Often enough that an outage can use nearly all of the lease. */
const RENEWALS_PER_LEASE = 10;
/** The owner stops its run after this part of the lease, and so before anyone may take it for lost. */
const SAFE_PART = 0.95;

/** Takes the id, and then holds the lease, appends the lines and answers a cancel. `undefined` if the id is in use. */
export async function ownRun(
  run: RedisRun,
  owner: Owner,
  setting: OwnerSetting,
): Promise<OwnedRun | undefined> {
  const { connections, keys, token } = run;
  const { leaseMs } = connections;
  const writer = redisWriter(run, setting.keepMs, setting.later);
  const { copy } = writer;
  /** When the lease was last asked for with success. It began in Redis no earlier than that. */
  let renewedAt = 0;
  do {
    renewedAt = performance.now();
    if (!(await writer.create())) return undefined;
    // A slow answer has used up too much of the lease to start a run on.
  } while (performance.now() - renewedAt > leaseMs / 2);

  let isRenewing = false;
  let isReleased = false;
  const timeLeft = () => renewedAt + SAFE_PART * leaseMs - performance.now();
  let deadline = setTimeout(watchLease, timeLeft());
  const renewals = setInterval(renew, leaseMs / RENEWALS_PER_LEASE);
  // A renewal also reads the request to stop, so one that is published during an outage is not lost.
  const stopListening = connections.listen(channelOf(token, "stop"), (message) =>
    message ? answerCancel() : renew(),
  );

  function watchLease(): void {
    if (timeLeft() > 0) deadline = setTimeout(watchLease, Math.ceil(timeLeft()));
    else fail();
  }

  function fail(cause?: unknown): void {
    if (isReleased) return;
    release();
    const detail = cause instanceof Error ? ` ${cause.message}` : "";
    const message = `The run was cancelled because Redis has lost it, or its lease ran out (leaseMs).${detail}`;
    owner.fail(annotate(new Error(message, { cause }), { code: "run_lost" }));
  }

  function release(): void {
    isReleased = true;
    clearTimeout(deadline);
    clearInterval(renewals);
    stopListening();
    setting.onRelease();
  }

  async function renew(): Promise<void> {
    if (isRenewing || isReleased) return;
    isRenewing = true;
    const [sentAt, acknowledged] = [performance.now(), copy.count];
    try {
      const [stored, isAsked] = await writer.renew();
      if (stored === LOST) return fail();
      renewedAt = sentAt;
      isRenewing = false;
      if (isAsked) void answerCancel();
      if (stored >= 0 && stored < acknowledged) await writer.repair();
    } catch (thrown) {
      fail(thrown);
    }
  }

  async function cancel(): Promise<boolean> {
    const isCancelled = await owner.cancel();
    writer.answer = isCancelled ? "yes" : "no";
    return isCancelled;
  }

  async function answerCancel(): Promise<void> {
    await cancel();
    // If this fails, the next renewal carries the answer.
    if (!isReleased) writer.renew().catch(() => {});
  }

  return {
    cancel,
    open: (after) => copy.open(after),
    checkLease: () => timeLeft() > 0 || fail(),
    append(lines, isLast) {
      const onStored = (): void => {
        if (isReleased) return;
        if (isLast) release();
        copy.append(lines, isLast);
        if (isLast) writer.checkLate();
      };
      return writer
        .append(lines, isLast)
        .then(
          (reply) => (reply === 1 ? onStored() : writer.repair(lines, isLast).then(onStored, fail)),
          fail,
        );
    },
    // The lease runs out, and the followers elsewhere end the run as lost.
    abandon: (last) => copy.append(last, true),
    async discard(last) {
      release();
      copy.append(last, true);
      // If this fails, the id stays in use as a lost run's.
      await connections.run(DISCARD, keys, [token]).catch(() => {});
    },
  };
}
