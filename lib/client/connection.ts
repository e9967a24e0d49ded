import { RunOutputError } from "./run-output-error.js";
import { isCallersAbort, type OpenSource, openSource, type RunOutputSource } from "./source.js";

/** The platform's `AbortSignal`, or its shape in a project that has neither the DOM's types nor Node's. */
export type Signal = typeof globalThis extends { AbortSignal: { prototype: infer TSignal } }
  ? TSignal
  : { readonly aborted: boolean };

/** Fetches the records that come after the first `after`. Pass `signal` on to `fetch`. */
export type Resume = (after: number, signal: Signal) => RunOutputSource | Promise<RunOutputSource>;

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS, GIVE_UP_MS] = [100, 5000, 60_000];
/** A connection that still gives bytes at this age is sound, even if they are only heartbeats. */
const SOUND_AGE_MS = 1000;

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
      if (this.#outage && Date.now() - this.#openedAt >= SOUND_AGE_MS) this.noteProgress();
      return value;
    } catch (thrown) {
      this.#stopped.signal.throwIfAborted();
      if (thrown instanceof RunOutputError ? thrown.code !== "truncated" : isCallersAbort(thrown, source))
        throw thrown;
      this.cause = thrown;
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
    for (;;) {
      this.#drop();
      // The first try is at once. Later ones are spread, so that a server's clients do not all return together.
      const pause =
        Math.min(FIRST_PAUSE_MS * 2 ** (outage.attempts - 1), LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
      if (outage.attempts++ > 0) await this.#sleep(Math.min(pause, timeLeft()));
      if (timeLeft() <= 0) return false;
      const answer = await this.#ask(resume, after, Math.min(this.#silenceMs || Infinity, timeLeft()));
      if (!answer) continue;
      this.#source = openResumed(answer.source);
      this.#openedAt = Date.now();
      const { status = 200, runId = this.#runId } = this.#source;
      if (status < 300 && this.#runId !== undefined && runId !== this.#runId) {
        this.cause = new Error("resume was answered with another run.");
        return false;
      }
      if (status < 500) return status !== 204;
      this.cause = new RunOutputError("http_status", `The server answered with status ${status}.`, {
        status,
      });
    }
  }

  /** Ends it all. Whatever is pending rejects with `reason`. */
  stop(reason?: unknown): void {
    this.#stopped.abort(reason);
    this.#drop();
  }

  async #ask(
    resume: Resume,
    after: number,
    limitMs: number,
  ): Promise<{ source: RunOutputSource } | undefined> {
    this.#stopped.signal.throwIfAborted();
    const request = new AbortController();
    this.#request = request;
    try {
      return { source: await this.#within(limitMs, (async () => resume(after, request.signal))()) };
    } catch (thrown) {
      this.#stopped.signal.throwIfAborted();
      // We have not aborted this request, so the caller has, through a signal of its own.
      if ((thrown as Error | undefined)?.name === "AbortError") throw thrown;
      this.cause = thrown;
      return undefined;
    }
  }

  #drop(): void {
    this.#source.cancel().catch(() => {});
    this.#request?.abort();
  }

  async #sleep(ms: number): Promise<void> {
    await this.#within(Math.max(ms, 1), new Promise(() => {})).catch(() =>
      this.#stopped.signal.throwIfAborted(),
    );
  }

  /** Settles as `promise` does, unless it is stopped first, or `limitMs` pass. */
  #within<T>(limitMs: number, promise: Promise<T>): Promise<T> {
    const { signal } = this.#stopped;
    let timer: ReturnType<typeof setTimeout> | undefined;
    let onStop = (): void => {};
    const due = Date.now() + limitMs;
    return new Promise<T>((resolve, reject) => {
      onStop = () => reject(signal.reason);
      if (signal.aborted) onStop();
      signal.addEventListener("abort", onStop);
      const silent = () => reject(new RunOutputError("truncated", `Nothing came for ${limitMs} ms.`));
      if (limitMs > 0) timer = setTimeout(silent, limitMs);
      promise.then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      // No try could be made during the sleep, so the minute begins again.
      if (this.#outage && limitMs > 0 && Date.now() > due + ASLEEP_MS) this.#outage.since = Date.now();
      signal.removeEventListener("abort", onStop);
    });
  }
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
