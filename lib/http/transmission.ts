import { BATCH_LENGTH, type LineSource } from "../lines/lines.js";
import { type SharedText, shareText } from "../lines/shared-text.js";
import type { Encoding } from "../protocols/encoding.js";
import { toError } from "../sdk/errors.js";

/** The body of one response. */
export interface Body {
  /** The body takes nothing before the first `resume`, and holds nothing after a write that was asked for. */
  isPulled: boolean;
  /** Returns false to ask for a pause, until the transmission's `resume`. */
  write(chunk: string | Uint8Array): boolean;
  end(): void;
  /** Breaks the connection: at once for a client that has stalled, and otherwise after what was written. */
  cut(error: Error, isStalled: boolean): void;
}

/** The options that concern the connection. */
export interface ConnectionOptions {
  /** Writes a heartbeat after this long without a line; 0 turns it off. @defaultValue 15,000 */
  heartbeatMs?: number;
  /** Disconnects a client that takes none of its waiting data for this long; 0 turns it off. @defaultValue 60,000 */
  stallTimeoutMs?: number;
}

/** A body that is being sent. */
export interface Transmission {
  /** Says that the client has taken what was written. */
  resume(): void;
  /** Writes a heartbeat now, if nothing has been written yet. */
  greet(): void;
  /** Says that the response is over, for whatever reason. */
  stop(): void;
}

/**
 * Moves lines into a response at the client's pace, with heartbeats in a silence and a limit on a stall.
 * @param onFault hears what the protocol threw.
 */
export function transmit(
  source: LineSource,
  encoding: Encoding,
  body: Body,
  { heartbeatMs, stallTimeoutMs }: Required<ConnectionOptions>,
  onFault: (error: Error) => void,
): Transmission {
  let state: "open" | "ended" | "stopped" = "open";
  let isPaused = body.isPulled;
  /** Encoded and not yet written. */
  let waiting: string | { shared: SharedText; rest: Buffer } | undefined = encoding.opening || undefined;
  let fault: Error | undefined;
  let isFinished = false;
  let heartbeat: NodeJS.Timeout | undefined;
  let stall: NodeJS.Timeout | undefined;
  /** Noting the time of each write costs less than moving a timer. */
  let wroteAt: number | undefined;

  function flow(): void {
    while (state === "open") {
      waiting ??= encodeNext();
      if (waiting === undefined && (source.ended || fault)) finish();
      if (waiting === undefined || isPaused) break;
      isPaused = !body.write(takeSlice(waiting));
      wroteAt = performance.now();
    }
    if (source.ended) clearTimeout(heartbeat);
    if (isPaused || state === "ended") watchForStall();
  }

  function encodeNext(): typeof waiting {
    try {
      let text = "";
      while (!text && !fault && !isFinished) {
        const lines = source.read();
        if (!lines && (!source.ended || source.error)) break;
        isFinished = !lines;
        text = lines ? encoding.encode(lines) : (encoding.finish?.() ?? "");
      }
      if (text.length <= 2 * BATCH_LENGTH) return text || undefined;
      const shared = shareText(text);
      shared.bytes ??= Buffer.from(text);
      return { shared, rest: shared.bytes };
    } catch (thrown) {
      fault = toError(thrown);
      onFault(fault);
      return undefined;
    }
  }

  function finish(): void {
    // Our own client knows a cut by its missing last line. A protocol's would take a clean end for success.
    const error = fault ?? (encoding.finish && source.error);
    if (error && isPaused) return;
    state = "ended";
    if (error) body.cut(error, false);
    else body.end();
  }

  /** A large line goes in slices, so that a slow client shows progress before it has the whole. */
  function takeSlice(next: NonNullable<typeof waiting>): string | Buffer {
    waiting = undefined;
    if (typeof next === "string") return next;
    if (next.rest.length > BATCH_LENGTH) waiting = { ...next, rest: next.rest.subarray(BATCH_LENGTH) };
    return next.rest.subarray(0, BATCH_LENGTH);
  }

  function beat(text: string): void {
    if (isPaused) return;
    waiting ??= text;
    flow();
  }

  function beatIn(delay: number): void {
    heartbeat = setTimeout(() => {
      const left = (wroteAt ?? -Infinity) + heartbeatMs - performance.now();
      beatIn(left > 0 ? Math.ceil(left) : heartbeatMs);
      if (left <= 0) beat(encoding.heartbeat);
    }, delay);
  }

  function watchForStall(): void {
    if (state === "stopped" || stallTimeoutMs === 0 || (waiting === undefined && body.isPulled)) return;
    const cut = () =>
      body.cut(new Error(`The client took nothing for ${stallTimeoutMs} ms (stallTimeoutMs).`), true);
    stall ??= setTimeout(cut, stallTimeoutMs);
    // With the run over, a body that nobody reads is no reason to keep the process alive.
    if (source.ended) stall.unref();
  }

  if (heartbeatMs > 0) beatIn(heartbeatMs);
  source.onReadable = flow;
  flow();
  return {
    resume() {
      if (state !== "open") return;
      isPaused = false;
      clearTimeout(stall);
      stall = undefined;
      flow();
    },
    greet: () => wroteAt === undefined && beat(heartbeatMs > 0 ? encoding.heartbeat : ""),
    stop() {
      state = "stopped";
      waiting = undefined;
      clearTimeout(heartbeat);
      clearTimeout(stall);
    },
  };
}
