import type { Lines } from "../lines/lines.js";
import { annotate } from "../sdk/errors.js";
import { MemoryRun } from "../store/memory-run.js";
import type { Owner, RunWriter } from "../store/storage.js";
import type { RedisRun } from "./follower.js";
import { APPEND, CREATE, channelOf, DISCARD, ENDED, LOST, RENEW } from "./scripts.js";

/** A run in Redis that this process owns. */
export interface OwnedRun extends RunWriter {
  cancel(): Promise<boolean>;
}

/** What an owned run needs of its store. */
export interface OwnerSetting {
  keepMs: number;
  /** The run no longer takes a cancel or a follower here. */
  onRelease(): void;
  /** Sets a timer that holds neither the process nor the request that started the run. */
  later(callback: () => void, delayMs: number): void;
}

/** Often enough that an outage can use nearly all of the lease. */
const RENEWALS_PER_LEASE = 10;
/** The owner stops its run after this part of the lease, and so before anyone may take it for lost. */
const SAFE_PART = 0.95;
/** How often an ended run is checked, within one lease. A failover can lose writes that were acknowledged. */
const LATE_CHECKS = 4;
const NO_LINES: Lines = { text: "", count: 0 };

/** Takes the id, and then holds the lease, appends the lines and answers a cancel. `undefined` if the id is in use. */
export async function ownRun(
  run: RedisRun,
  owner: Owner,
  setting: OwnerSetting,
): Promise<OwnedRun | undefined> {
  const { connections, keys, token } = run;
  const { leaseMs } = connections;
  const writer = redisWriter(run, setting.keepMs);
  const { copy } = writer;
  /** When the lease was last asked for with success. It began in Redis no earlier than that. */
  let renewedAt = 0;
  do {
    renewedAt = performance.now();
    if ((await connections.run(CREATE, keys, writer.leadingArguments())) !== 1) return undefined;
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
    const sentAt = performance.now();
    try {
      const [stored, isAsked] = await writer.renew();
      if (stored === LOST) return fail();
      renewedAt = sentAt;
      isRenewing = false;
      if (isAsked) void answerCancel();
      await writer.fill(stored);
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
    append: (lines, isLast) =>
      writer.append(lines, isLast).then(() => {
        if (isReleased) return;
        if (isLast) release();
        copy.append(lines, isLast);
        if (isLast) checkLate(run, writer, setting.later, LATE_CHECKS);
      }, fail),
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

type Writer = ReturnType<typeof redisWriter>;

/** Writes a run's lines, and keeps a copy of the acknowledged ones, from which it replaces any that Redis loses. */
function redisWriter({ connections, keys, token }: RedisRun, keepMs: number) {
  const times = [String(Math.ceil(connections.leaseMs)), String(Math.ceil(keepMs))];
  const copy = new MemoryRun();

  const send = (from: number, lines: Lines, isLast: boolean) => {
    const args = [
      ...writer.leadingArguments(),
      String(from),
      String(from + lines.count),
      isLast ? "2" : "1",
      lines.text,
    ];
    return connections.run(APPEND, keys, args) as Promise<number>;
  };

  const writer = {
    copy,
    /** The owner's answer to a cancel, if it has had one. */
    answer: "",
    /** The arguments with which each of the owner's scripts begins. */
    leadingArguments: (): string[] => [token, ...times, writer.answer],
    renew: () =>
      connections.run(RENEW, keys, writer.leadingArguments()) as Promise<[stored: number, isAsked: number]>,

    /** Sends what the copy has after the first `stored` records, and resolves with the number stored then. */
    async fill(stored: number): Promise<number> {
      let position = stored;
      while (position >= 0 && position < copy.count)
        position = await send(position, copy.linesAfter(position) as Lines, false);
      if (position === LOST) throw new Error("Its lines could not be stored.");
      return position;
    },

    async append(lines: Lines, isLast: boolean): Promise<void> {
      const from = copy.count;
      for (;;) {
        const stored = await send(from, lines, isLast);
        if (stored === ENDED || (!isLast && stored === from + lines.count)) return;
        await writer.fill(stored > from ? LOST : stored);
      }
    },
  };
  return writer;
}

/** A function of its own, so that the timer holds the lines and nothing else of the run. */
function checkLate(run: RedisRun, writer: Writer, later: OwnerSetting["later"], checksLeft: number): void {
  const check = async (): Promise<void> => {
    if (!run.connections.isWanted()) return;
    const [stored] = await writer.renew();
    if (stored >= 0) await writer.append(NO_LINES, true);
    if (stored !== LOST && checksLeft > 1) checkLate(run, writer, later, checksLeft - 1);
  };
  later(() => check().catch(() => {}), run.connections.leaseMs / (LATE_CHECKS + 1));
}
