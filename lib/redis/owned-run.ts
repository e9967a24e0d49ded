import type { LineSource, Lines } from "../protocol/lines.js";
import { withCode } from "../sdk/error-codes.js";
import type { Owner, RunWriter } from "../store/storage.js";
import { Follower, type News, type RedisRun } from "./follower.js";
import { APPEND, channelOf, RENEW } from "./scripts.js";

/** Often enough that an outage can use nearly all of the lease. */
const RENEWALS_PER_LEASE = 10;

/** A run in Redis that this process owns: it appends the lines, holds the lease, and hears of a cancel. */
export class OwnedRun implements RunWriter {
  readonly #run: RedisRun;
  readonly #owner: Owner;
  /** The token, leaseMs and keepMs, with which each of the owner's scripts begins. */
  readonly #terms: string[];
  /** Followers in this process, which are told directly. */
  readonly #listeners = new Set<(news: News) => void>();
  readonly #release: () => void;
  #count = 0;
  #isRenewing = false;
  #isEnding = false;

  constructor(run: RedisRun, terms: string[], owner: Owner, onRelease: () => void) {
    this.#run = run;
    this.#terms = terms;
    this.#owner = owner;
    const timer = setInterval(() => this.#renew(), run.leaseMs / RENEWALS_PER_LEASE);
    // A renewal also reads the request to stop, so one that is published during an outage is not lost.
    const stops = [
      run.connections.listen(channelOf(run.token, "stop"), (message) =>
        message ? owner.cancel() : this.#renew(),
      ),
      run.connections.watch(() => this.#renew()),
    ];
    this.#release = () => {
      clearInterval(timer);
      for (const stop of stops) stop();
      onRelease();
    };
  }

  append(lines: Lines, isEnd: boolean): Promise<void> {
    this.#count += lines.count;
    this.#isEnding = isEnd;
    const last = this.#count;
    const args = [...this.#terms, `${last}-${isEnd ? 2 : 1}`, String(lines.count), lines.text];
    return this.#run.connections.run(APPEND, this.#run.keys, args).then((reply) => {
      if (reply === -1) throw lostError();
      if (isEnd) this.#release();
      for (const listener of this.#listeners) listener({ lines, last, isEnd });
    });
  }

  /** The lease runs out, and the followers end the run as lost. */
  abandon(): void {
    this.#isEnding = true;
    this.#release();
    for (const listener of this.#listeners) listener(undefined);
  }

  open(after: number): LineSource {
    const feed = (listener: (news: News) => void) => {
      this.#listeners.add(listener);
      return () => void this.#listeners.delete(listener);
    };
    return new Follower(this.#run, feed, after);
  }

  #renew(): void {
    if (this.#isRenewing || this.#isEnding) return;
    this.#isRenewing = true;
    this.#run.connections
      .run(RENEW, this.#run.keys, this.#terms)
      .then((reply) => {
        if (reply === -1) throw lostError();
        this.#isRenewing = false;
        if (reply === 1) this.#owner.cancel();
      })
      // The last append gives the lease up, and reports its own failure.
      .catch((error) => this.#isEnding || this.#owner.fail(error));
  }
}

function lostError(): Error {
  const message = "The run was cancelled because Redis has lost it, or its lease ran out (leaseMs).";
  return withCode(new Error(message), "run_lost");
}
