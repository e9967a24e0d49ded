import { Transform, type TransformCallback } from "node:stream";

/** Above this, Node's timers fire at once. */
const MAX_DELAY = 2 ** 31 - 1;

/** Returns `heartbeatMs` or its default. @throws RangeError unless a timer can wait that long. */
export function heartbeatDelay(delay = 15_000): number {
  if (typeof delay === "number" && delay >= 0 && delay <= MAX_DELAY) return delay;
  throw new RangeError(`heartbeatMs must be a number from 0 (off) to ${MAX_DELAY}, not ${String(delay)}.`);
}

/** Passes lines on, and adds one after each silence, so that a proxy keeps the connection during a slow tool. */
export class Heartbeat extends Transform {
  readonly #timer: NodeJS.Timeout | undefined;

  constructor(delay: number) {
    super();
    if (delay === 0) return;
    this.#timer = setInterval(() => {
      if (this.readableLength === 0) this.push('{"type":"heartbeat"}\n');
    }, delay);
    this.once("close", () => this.stop());
  }

  /** Ends the heartbeats; lines still pass. */
  stop(): void {
    clearInterval(this.#timer);
  }

  override _transform(lines: Buffer, _encoding: string, done: TransformCallback): void {
    this.#timer?.refresh();
    done(null, lines);
  }
}
