import { type CancelOptions, cancelledError, isTimeout, toError } from "../sdk/errors.js";
import type { LiveEvent, RunEvent, StreamedRun } from "../sdk/events.js";
import { type RunSummary, SdkRun } from "../sdk/sdk-run.js";
import { type EarlyEnding, type Ending, type RunOutcome, toOutcome } from "./outcome.js";

/** Takes a run's events as they happen. `time` is given only for an event from before the listener came. */
export type Listener = (event: RunEvent, time?: number) => void;

/** The default of `toolGraceMs`. */
export const DEFAULT_GRACE_MS = 10_000;

const watched = new WeakMap<object, Run>();

/**
 * One run of the SDK, which is read as fast as it comes and has exactly one ending. A run has at most one reader,
 * which is given to the constructor. You can attach a log at any time.
 */
export class Run {
  /** Resolves after every live event. It never rejects. */
  readonly ended: Promise<Ending>;
  /** When we began to read the run, by `Date.now()`. */
  readonly startedAt = Date.now();
  /** Resolves once the run's log, `onEnd` and store are done, where it has those. */
  handled: Promise<unknown> = Promise.resolve();
  /** How long the ending of a stopped run waits for its tools. */
  toolGraceMs: number | undefined;
  /** Someone will read the outcome, so the ending waits for running tools even without a `toolGraceMs`. */
  needsOutcome = false;
  readonly result: StreamedRun;
  readonly sdk: SdkRun;
  #listeners: Listener[] = [];
  /** For a log that is attached later: the events that it records, each with the length of the text before it. */
  readonly #past: { event: LiveEvent; time: number; textLength: number }[] = [];
  #ending: Ending | undefined;
  #summary: RunSummary | undefined;

  /** Returns the run for a log: the one that is being watched, or else a new one. */
  static join(result: StreamedRun): Run {
    return watched.get(result) ?? new Run(result, undefined, false);
  }

  /** @throws TypeError if `result` is not a streamed result, or is being read already. */
  constructor(result: StreamedRun, reader?: (event: RunEvent) => void, holdText?: boolean) {
    this.sdk = new SdkRun(result, holdText, (event, audience) => {
      if (audience !== "reader") this.#notify(event);
      if (audience !== "log") reader?.(event);
    });
    this.result = result;
    watched.set(result, this);
    this.ended = this.#watch();
  }

  /** What the run had said, done and used. Read it only once `ended` has resolved. */
  get summary(): RunSummary {
    const completed = this.#ending?.status === "completed" ? this.#ending.event : undefined;
    this.#summary ??= this.sdk.summarize(completed);
    return this.#summary;
  }

  /**
   * Adds a listener beside the reader, as for a log. It gets each event at once, without waiting for a guardrail.
   * First it gets the past events that `isAudited` picks, with the text between two of them as one delta.
   */
  listen(listener: Listener): void {
    const { text } = this.sdk;
    let position = 0;
    for (const { event, time, textLength } of this.#past) {
      const delta = text.slice(position, textLength);
      if (delta) listener({ type: "text_delta", delta }, time);
      position = textLength;
      listener(event, time);
    }
    if (text.length > position) listener({ type: "text_delta", delta: text.slice(position) });
    this.#listeners = [...this.#listeners, listener];
  }

  /** Stops the run now, as a failure. Returns false, and does nothing, if its ending is already decided. */
  fail(error: Error): boolean {
    return this.#stop({ status: "failed", error });
  }

  /** Stops the run as `fail` does, with an `AbortError` that says "The run was cancelled because …". */
  abort(status: "disconnected" | "cancelled", because: string, options?: CancelOptions): boolean {
    if (this.#ending) return false;
    return this.#stop({ status, error: cancelledError(because, options) });
  }

  /** Cancels the run when `signal` aborts, or now if it has. */
  cancelOn(signal: AbortSignal | undefined): void {
    if (!signal) return;
    const abort = () => {
      const because = isTimeout(signal.reason) ? "its signal timed out" : "its signal aborted";
      this.abort("cancelled", because, { cause: signal.reason });
    };
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    void this.ended.then(() => signal.removeEventListener("abort", abort));
  }

  /** Restates an ending of this run as an outcome. */
  outcome(ending: Ending, runId?: string): RunOutcome {
    return toOutcome(ending, this.summary, runId);
  }

  #notify(event: RunEvent): void {
    if (isAudited(event)) this.#past.push({ event, time: Date.now(), textLength: this.sdk.textLength });
    for (const listener of this.#listeners) listener(event);
  }

  #stop(stop: EarlyEnding): boolean {
    if (this.#ending) return false;
    this.#ending = stop;
    this.sdk.cancel();
    return true;
  }

  async #watch(): Promise<Ending> {
    try {
      const event = await this.sdk.read();
      this.#ending ??= { status: "completed", event };
    } catch (thrown) {
      this.fail(toError(thrown));
    }
    let ending = this.#ending as Ending;
    if (ending.status !== "completed") {
      const graceMs = this.toolGraceMs ?? (this.needsOutcome ? DEFAULT_GRACE_MS : 0);
      // What the run died of matters more than why the rest of it could not be read.
      const guardrailError = await this.sdk.recover(ending.error, graceMs).catch(() => {});
      if (guardrailError) ending = { status: "failed", error: guardrailError };
    }
    this.sdk.close();
    return ending;
  }
}

/** Picks the events that every log records: tool calls, their outputs, model requests, and handoffs outside sub-agents. */
export function isAudited(event: RunEvent, isInSubAgent = false): event is LiveEvent {
  switch (event.type) {
    case "tool_call":
    case "tool_output":
    case "model_request":
      return true;
    case "agent_updated":
      return !isInSubAgent;
    case "tool_progress":
      return event.event !== undefined && isAudited(event.event, true);
    default:
      return false;
  }
}
