import { RunOutputError, statusError } from "./run-output-error.js";
import { isCallersAbort, type OpenSource, openSource, type RunOutputSource } from "./source.js";
import { keepTrying, sleep } from "./waiting.js";

/** The platform's `AbortSignal`, or its shape in a project that has neither the DOM's types nor Node's. */
export type Signal = typeof globalThis extends { AbortSignal: { prototype: infer TSignal } }
  ? TSignal
  : { readonly aborted: boolean };

/** Fetches the records that come after the first `after`. Pass `signal` on to `fetch`. */
export type Resume = (after: number, signal: Signal) => RunOutputSource | Promise<RunOutputSource>;

const LONGEST_PAUSE_MS = 5000;
const GIVE_UP_MS = 60_000;

/** A connection that still gives bytes at this age works, even if they are only heartbeats. */
const WORKING_AGE_MS = 1000;

/** A wait that ends this much too late was spent asleep, or in a tab that the browser had frozen. */
const ASLEEP_MS = 5000;

/** `resume` has given something that cannot be read. That is the program's mistake, so no view stands in for it. */
export class BadResumeError extends TypeError {}

/** The bytes of one run, over as many connections as it takes. */
export class Connection {
  /** Why the latest connection broke, if that is known. */
  cause: unknown;
  readonly #stopped = new AbortController();
  readonly #silenceMs: number;
  readonly #runId: string | undefined;
  #source: OpenSource;
  #request: AbortController | undefined;
  #openedAt = Date.now();
  #outage: { since: number; attempts: number } | undefined;

  /** @param silenceMs how long to wait for a byte; 0 is for ever. */
  constructor(source: RunOutputSource, silenceMs: number) {
    this.#source = openSource(source);
    this.#runId = this.#source.runId;
    this.#silenceMs = silenceMs;
  }

  /** How many of the run's records the current connection leaves out, if it says. */
  get after(): number | undefined {
    return this.#source.after;
  }

  /** Resolves with the next chunk, or `undefined` once the current connection has ended, broken or gone silent. */
  async read(): Promise<Uint8Array | string | undefined> {
    const source = this.#source;
    try {
      const { done, value = "" } = await this.#within(this.#silenceMs, source.read());
      if (done) return undefined;
      if (this.#outage && Date.now() - this.#openedAt >= WORKING_AGE_MS) this.noteProgress();
      return value;
    } catch (thrown) {
      this.#stopped.signal.throwIfAborted();
      if (!isCut(thrown, source)) throw thrown;
      this.cause = thrown;
      return undefined;
    }
  }

  /** As `read`, for what follows the run's last record. The run is whole, so no failure of the source counts. */
  async readRest(limitMs: number): Promise<Uint8Array | string | undefined> {
    try {
      const { done, value = "" } = await this.#within(limitMs, this.#source.read());
      return done ? undefined : value;
    } catch {
      this.#stopped.signal.throwIfAborted();
      return undefined;
    }
  }

  /** Says that a record has come, so that the next cut gets the full time again. */
  noteProgress(): void {
    this.#outage = undefined;
  }

  /** Opens the next connection. Resolves with false if there is nothing more to get, or the time is up. */
  async reopen(resume: Resume, after: number): Promise<boolean> {
    this.#outage ??= { since: Date.now(), attempts: 0 };
    const outage = this.#outage;
    const timeLeft = () => outage.since + GIVE_UP_MS - Date.now();
    this.#drop();
    return keepTrying({
      failures: outage.attempts,
      longestPauseMs: LONGEST_PAUSE_MS,
      pause: (ms) => this.#pause(Math.min(ms, timeLeft())),
      tryOnce: async () => {
        outage.attempts++;
        if (timeLeft() <= 0) return false;
        const limitMs = Math.min(this.#silenceMs || Infinity, timeLeft());
        const isAnswered = await this.#ask(resume, after, limitMs);
        const isOpen = isAnswered ? this.#checkAnswer() : undefined;
        if (isOpen === undefined) this.#drop();
        return isOpen;
      },
    });
  }

  /** Ends it all. Whatever is pending rejects with `reason`. */
  stop(reason?: unknown): void {
    this.#stopped.abort(reason);
    this.#drop();
  }

  /** Calls `resume`, and makes its answer the current connection. Resolves with false if there is no answer. */
  async #ask(resume: Resume, after: number, limitMs: number): Promise<boolean> {
    this.#stopped.signal.throwIfAborted();
    this.#request = new AbortController();
    let answer: RunOutputSource;
    try {
      answer = await this.#within(limitMs, Promise.resolve(resume(after, this.#request.signal)));
    } catch (thrown) {
      this.#stopped.signal.throwIfAborted();
      // We have not aborted this request, so the caller has, through a signal of its own.
      if ((thrown as Error | undefined)?.name === "AbortError") throw thrown;
      this.cause = thrown;
      return false;
    }
    this.#source = openResumed(answer);
    this.#openedAt = Date.now();
    return true;
  }

  /** Returns whether the answer of `resume` goes on with the run, or `undefined` if another try may do better. */
  #checkAnswer(): boolean | undefined {
    const { status = 200, runId = this.#runId } = this.#source;
    if (status < 300 && this.#runId !== undefined && runId !== this.#runId) {
      this.cause = new Error("resume was answered with another run.");
      return false;
    }
    if (status < 500) return status !== 204;
    this.cause = statusError(status);
    return undefined;
  }

  #drop(): void {
    this.#source.cancel().catch(() => {});
    this.#request?.abort();
  }

  async #pause(ms: number): Promise<void> {
    const due = Date.now() + ms;
    await sleep(Math.max(ms, 1), this.#stopped.signal);
    this.#allowForSleep(due);
  }

  /** Settles as `promise` does, unless the reading is stopped first, or `limitMs` pass. A limit of 0 is none. */
  #within<T>(limitMs: number, promise: Promise<T>): Promise<T> {
    const { signal } = this.#stopped;
    const due = limitMs > 0 ? Date.now() + limitMs : Infinity;
    let timer: ReturnType<typeof setTimeout> | undefined;
    let onStop: () => void;
    return new Promise<T>((resolve, reject) => {
      onStop = () => reject(signal.reason);
      if (signal.aborted) onStop();
      signal.addEventListener("abort", onStop);
      const onSilence = () => reject(new RunOutputError("truncated", `Nothing came for ${limitMs} ms.`));
      if (limitMs > 0) timer = setTimeout(onSilence, limitMs);
      promise.then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      signal.removeEventListener("abort", onStop);
      this.#allowForSleep(due);
    });
  }

  /** No try can be made while the machine sleeps, so after a wait that has ended far too late the minute begins again. */
  #allowForSleep(due: number): void {
    if (this.#outage && Date.now() > due + ASLEEP_MS) this.#outage.since = Date.now();
  }
}

/** Returns whether a failed read is a broken connection, and not a refusal or the caller's abort. */
function isCut(thrown: unknown, source: OpenSource): boolean {
  if (thrown instanceof RunOutputError) return thrown.code === "truncated";
  return !isCallersAbort(thrown, source);
}

function openResumed(source: RunOutputSource): OpenSource {
  try {
    return openSource(source);
  } catch (cause) {
    throw new BadResumeError(
      "resume must return a Response, a web stream or an async iterable, such as fetch gives.",
      { cause },
    );
  }
}
