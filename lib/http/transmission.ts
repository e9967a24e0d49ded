import type { Framing } from "../protocol/framings.js";
import { BATCH_LENGTH, type LineSource } from "../protocol/lines.js";

/** The body of one response. */
export interface Body {
  /** Returns false to ask for a pause, until the transmission's `resume`. */
  write(chunk: string | Uint8Array): boolean;
  end(): void;
  /** Drops a client that has stalled. */
  cut(): void;
  /** Some of what it was given still waits for the client. */
  holdsData(): boolean;
}

/** What is sent, and how. */
export interface Plan {
  source: LineSource;
  framing: Framing;
  /** The number of the run's records that precede the source's. */
  before: number;
  heartbeatMs: number;
  stallTimeoutMs: number;
}

/** Moves lines into a response at the client's pace, with heartbeats in a silence and a limit on a stall. */
export class Transmission {
  readonly #plan: Plan;
  readonly #body: Body;
  readonly #source: LineSource;
  readonly #framing: Framing;
  #heartbeat: NodeJS.Timeout | undefined;
  /** Noting the time of each write costs less than moving a timer. */
  #wroteAt = performance.now();
  #stall: NodeJS.Timeout | undefined;
  #sent: number;
  /** Framed and not yet written. */
  #waiting: string | Buffer | undefined;
  #isPaused: boolean;
  #state: "open" | "ended" | "stopped" = "open";

  /** @param isPaused the body takes nothing before the first `resume`. */
  constructor(plan: Plan, body: Body, isPaused = false) {
    this.#plan = plan;
    this.#body = body;
    this.#source = plan.source;
    this.#framing = plan.framing;
    this.#sent = plan.before;
    this.#isPaused = isPaused;
    if (plan.heartbeatMs > 0) this.#beatIn(plan.heartbeatMs);
    plan.source.onReadable = () => this.#flow();
    this.#flow();
  }

  /** Says that the client has taken what was written. */
  resume(): void {
    if (this.#state !== "open") return;
    this.#isPaused = false;
    clearTimeout(this.#stall);
    this.#stall = undefined;
    this.#flow();
  }

  /** Says that the response is over, for whatever reason. */
  stop(): void {
    this.#state = "stopped";
    this.#waiting = undefined;
    clearTimeout(this.#heartbeat);
    clearTimeout(this.#stall);
  }

  #flow(): void {
    const source = this.#source;
    while (this.#state === "open") {
      this.#waiting ??= this.#frameNext();
      if (this.#waiting === undefined && source.ended) {
        this.#state = "ended";
        this.#body.end();
      }
      if (this.#waiting === undefined || this.#isPaused) break;
      this.#isPaused = !this.#body.write(this.#takeSlice(this.#waiting));
      this.#wroteAt = performance.now();
    }
    if (source.ended) clearTimeout(this.#heartbeat);
    if (this.#isPaused || this.#state === "ended") this.#watchForStall();
  }

  #frameNext(): string | undefined {
    const lines = this.#source.read();
    if (!lines) return undefined;
    const text = this.#framing.frame(lines, this.#sent);
    this.#sent += lines.count;
    return text;
  }

  /** A large line goes in slices, so that a slow client shows progress before it has the whole. */
  #takeSlice(waiting: string | Buffer): string | Buffer {
    this.#waiting = undefined;
    if (waiting.length <= 2 * BATCH_LENGTH) return waiting;
    const bytes = typeof waiting === "string" ? Buffer.from(waiting) : waiting;
    this.#waiting = bytes.subarray(BATCH_LENGTH);
    return bytes.subarray(0, BATCH_LENGTH);
  }

  #beatIn(delay: number): void {
    this.#heartbeat = setTimeout(() => {
      const { heartbeatMs } = this.#plan;
      const left = this.#wroteAt + heartbeatMs - performance.now();
      this.#beatIn(left > 0 ? Math.ceil(left) : heartbeatMs);
      if (left > 0 || this.#isPaused) return;
      this.#waiting = this.#framing.heartbeat;
      this.#flow();
    }, delay);
  }

  #watchForStall(): void {
    const { stallTimeoutMs, source } = this.#plan;
    if (this.#state === "stopped" || stallTimeoutMs === 0) return;
    if (this.#waiting === undefined && !this.#body.holdsData()) return;
    this.#stall ??= setTimeout(() => this.#body.cut(), stallTimeoutMs);
    // With the run over, a body that nobody reads is no reason to keep the process alive.
    if (source.ended) this.#stall.unref();
  }
}
