import { abortError, toError } from "../sdk/errors.js";
import type { LiveEvent, StreamedRun } from "../sdk/events.js";
import { type RunSummary, SdkRun } from "../sdk/sdk-run.js";
import type { Ending, Stop } from "./outcome.js";

/** Takes a run's live events. */
export interface Listener {
  /** @param time is given only for an event that is replayed. */
  onEvent(event: LiveEvent, run: WatchedRun, time?: number): void;
}

const DEFAULT_GRACE_MS = 10_000;

/** The runs that a second adapter may join just now. */
const onOffer = new WeakMap<object, WatchedRun>();

/** One run, read as fast as it comes whatever its subscribers do, up to its one ending. */
export class WatchedRun {
  /** Resolves after every live event. It never rejects. */
  readonly ended: Promise<Ending>;
  /** When the watch began, by `Date.now()`. */
  readonly startedAt = Date.now();
  /** Resolves once the run's `onEnd` is done and its store has it all, where it has those. */
  handled: Promise<unknown> = Promise.resolve();
  /** How long the ending of a stopped run waits for its tools. */
  toolGraceMs: number | undefined;
  readonly #result: StreamedRun;
  readonly #sdk: SdkRun;
  readonly #listeners: Listener[] = [];
  /** Every event so far with its time, while a subscriber is still to come. */
  #replay: [LiveEvent, number][] | undefined;
  #replayHolders = 0;
  #ending: Ending | undefined;
  #summary: RunSummary | undefined;

  /**
   * Starts to watch a run, or joins the watch that `share` has on offer.
   * @throws TypeError if `result` is not a streamed result, or already has a reader.
   */
  static of(result: StreamedRun, toolGraceMs?: number): WatchedRun {
    const run = onOffer.get(result) ?? new WatchedRun(result);
    run.toolGraceMs ??= toolGraceMs;
    return run;
  }

  private constructor(result: StreamedRun) {
    this.#result = result;
    this.#sdk = new SdkRun(result, (event) => {
      this.#replay?.push([event, Date.now()]);
      for (const listener of this.#listeners) listener.onEvent(event, this);
    });
    this.ended = this.#watch();
  }

  /** What the run had said, done and used. Read it only once `ended` has resolved. */
  get summary(): RunSummary {
    this.#summary ??= this.#sdk.summarize(
      this.#ending?.status === "completed" ? this.#ending.event : undefined,
    );
    return this.#summary;
  }

  /** Adds a listener. It misses nothing if it is added before the next `await`, or under `keepEvents`. */
  listen(listener: Listener): void {
    for (const [event, time] of this.#replay ?? []) listener.onEvent(event, this, time);
    this.#listeners.push(listener);
  }

  /** Keeps the events for listeners that come later, until the returned function is called. */
  keepEvents(): () => void {
    this.#replay ??= [];
    this.#replayHolders++;
    return () => {
      if (--this.#replayHolders === 0) this.#replay = undefined;
    };
  }

  /** Lets another adapter take the run's result as if it were unread, until the returned function is called. */
  share(): () => void {
    const release = this.keepEvents();
    onOffer.set(this.#result, this);
    return () => {
      onOffer.delete(this.#result);
      release();
    };
  }

  /** Stops the run now, as a failure. Returns false, and does nothing, if its ending is already decided. */
  fail(error: Error): boolean {
    return !this.#ending && this.#stop({ status: "failed", error });
  }

  /** Likewise, on an `AbortError` that says "The run was cancelled because …". */
  abort(status: "disconnected" | "cancelled", because: string): boolean {
    return (
      !this.#ending && this.#stop({ status, error: abortError(`The run was cancelled because ${because}.`) })
    );
  }

  #stop(stop: Stop): true {
    this.#ending = stop;
    this.#sdk.cancel();
    return true;
  }

  async #watch(): Promise<Ending> {
    let ending: Ending;
    try {
      const event = await this.#sdk.read();
      ending = this.#ending ??= { status: "completed", event };
    } catch (thrown) {
      this.fail(toError(thrown));
      ending = this.#ending as Stop;
    }
    if (ending.status !== "completed") {
      // What the run died of matters more than why the rest of it could not be read.
      const tripped = await this.#sdk
        .recover(ending.error, this.toolGraceMs ?? DEFAULT_GRACE_MS)
        .catch(() => {});
      if (tripped) ending = { status: "failed", error: tripped };
    }
    await this.#sdk.close();
    return ending;
  }
}
