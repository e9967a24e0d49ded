import type { LineSource, Lines } from "../../lines/lines.js";
import { annotate } from "../../sdk/errors.js";
import type { Owner, RunWriter } from "../backend.js";
import type { RedisRun } from "./connections.js";
import type { RedisWriter } from "./redis-writer.js";
import { channelOf, LOST } from "./scripts.js";
import { GO_AND_LOOK } from "./subscriber.js";

/** Often enough that an outage can use nearly all of the lease. */
const RENEWALS_PER_LEASE = 10;
/** The owner stops its run after this part of the lease, and so before anyone may take it for lost. */
const SAFE_PART = 0.95;

/** Takes a run's id. Resolves with the time at which its lease was asked for, or `undefined` if the id is in use. */
export async function takeLease(writer: RedisWriter, leaseMs: number): Promise<number | undefined> {
  for (;;) {
    const askedAt = performance.now();
    if (!(await writer.create())) return undefined;
    // A slower answer has used up too much of the lease to start a run on.
    if (performance.now() - askedAt <= leaseMs / 2) return askedAt;
  }
}

/** What a leased run is made of. */
export interface LeasedRunParts {
  run: RedisRun;
  writer: RedisWriter;
  owner: Owner;
  /** What `takeLease` resolved with. */
  leasedAt: number;
  /** The run no longer takes a cancel or a follower in this process. */
  onRelease(): void;
}

/** A run in Redis that this process owns. It holds the lease, appends the lines and answers a cancel. */
export class LeasedRun implements RunWriter {
  readonly #writer: RedisWriter;
  readonly #owner: Owner;
  readonly #leaseMs: number;
  readonly #onRelease: () => void;
  readonly #stopListening: () => void;
  readonly #renewals: NodeJS.Timeout;
  #deadline: NodeJS.Timeout;
  /** When the lease was last asked for with success. It began in Redis no earlier than that. */
  #renewedAt: number;
  #isRenewing = false;
  #isReleased = false;

  constructor({ run, writer, owner, leasedAt, onRelease }: LeasedRunParts) {
    this.#writer = writer;
    this.#owner = owner;
    this.#leaseMs = run.connections.leaseMs;
    this.#onRelease = onRelease;
    this.#renewedAt = leasedAt;
    this.#deadline = setTimeout(() => this.#watchLease(), this.#timeLeft());
    this.#renewals = setInterval(() => this.#renew(), this.#leaseMs / RENEWALS_PER_LEASE);
    this.#stopListening = run.connections.listen(channelOf(run.token, "stop"), (message) => {
      // A renewal also reads the request to stop, so one that is published during an outage is not lost.
      if (message === GO_AND_LOOK) void this.#renew();
      else void this.#answerCancel();
    });
  }

  open(after: number): LineSource {
    return this.#writer.copy.open(after);
  }

  append(lines: Lines, isLast: boolean): Promise<void> {
    const onStored = () => this.#onStored(lines, isLast);
    const fail = (thrown: unknown) => this.#fail(thrown);
    const onReply = (reply: unknown) =>
      reply === 1 ? onStored() : this.#writer.repair(lines, isLast).then(onStored, fail);
    return this.#writer.append(lines, isLast).then(onReply, fail);
  }

  /** Tells only this process's followers. The lease runs out, and those elsewhere end the run as lost. */
  abandon(last: Lines): void {
    this.#writer.abandon(last);
  }

  async discard(last: Lines): Promise<void> {
    this.#release();
    this.#writer.abandon(last);
    // If this fails, the id stays in use as a lost run's.
    await this.#writer.discard().catch(() => {});
  }

  checkLease(): void {
    if (this.#timeLeft() <= 0) this.#fail();
  }

  /** Resolves with whether the run ends as cancelled. */
  async cancel(): Promise<boolean> {
    const isCancelled = await this.#owner.cancel();
    this.#writer.cancelAnswer = isCancelled ? "yes" : "no";
    return isCancelled;
  }

  async #answerCancel(): Promise<void> {
    await this.cancel();
    // If this fails, the next renewal carries the answer.
    if (!this.#isReleased) this.#writer.renew().catch(() => {});
  }

  #onStored(lines: Lines, isLast: boolean): void {
    if (this.#isReleased) return;
    if (isLast) this.#release();
    this.#writer.copy.append(lines, isLast);
    if (isLast) this.#writer.checkLate();
  }

  #timeLeft(): number {
    return this.#renewedAt + SAFE_PART * this.#leaseMs - performance.now();
  }

  #watchLease(): void {
    const left = this.#timeLeft();
    if (left > 0) this.#deadline = setTimeout(() => this.#watchLease(), Math.ceil(left));
    else this.#fail();
  }

  async #renew(): Promise<void> {
    if (this.#isRenewing || this.#isReleased) return;
    this.#isRenewing = true;
    const askedAt = performance.now();
    const acknowledged = this.#writer.copy.count;
    try {
      const { stored, isAskedToCancel } = await this.#writer.renew();
      if (stored === LOST) return this.#fail();
      this.#renewedAt = askedAt;
      this.#isRenewing = false;
      if (isAskedToCancel) void this.#answerCancel();
      const hasLostLines = stored >= 0 && stored < acknowledged;
      if (hasLostLines) await this.#writer.repair();
    } catch (thrown) {
      this.#fail(thrown);
    }
  }

  #fail(cause?: unknown): void {
    if (this.#isReleased) return;
    this.#release();
    const detail = cause instanceof Error ? ` ${cause.message}` : "";
    const message = `The run was cancelled because Redis has lost it, or its lease ran out (leaseMs).${detail}`;
    this.#owner.fail(annotate(new Error(message, { cause }), { code: "run_lost" }));
  }

  #release(): void {
    this.#isReleased = true;
    clearTimeout(this.#deadline);
    clearInterval(this.#renewals);
    this.#stopListening();
    this.#onRelease();
  }
}
