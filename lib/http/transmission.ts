import type { LineSource } from "../lines/lines.js";
import type { Encoding } from "../protocols/encoding.js";
import { inThisContext } from "../run/source.js";
import { BodyChunks } from "./body-chunks.js";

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
  heartbeatMs?: number | undefined;
  /** Disconnects a client that takes none of its waiting data for this long; 0 turns it off. @defaultValue 60,000 */
  stallTimeoutMs?: number | undefined;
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
  { heartbeatMs, stallTimeoutMs }: { heartbeatMs: number; stallTimeoutMs: number },
  onFault: (error: Error) => void,
): Transmission {
  const chunks = new BodyChunks(source, encoding, onFault);
  let state: "open" | "ended" | "stopped" = "open";
  let isPaused = body.isPulled;
  let heartbeatTimer: NodeJS.Timeout | undefined;
  let stallTimer: NodeJS.Timeout | undefined;
  /** Noting the time of each write costs less than moving a timer. */
  let wroteAt = -Infinity;

  if (heartbeatMs > 0) heartbeatTimer = setTimeout(onHeartbeatDue, heartbeatMs);
  source.onReadable = inThisContext(flow);
  flow();
  return { resume, greet, stop };

  function flow(): void {
    while (state === "open") {
      const hasChunk = chunks.prepare();
      if (!hasChunk && (source.ended || chunks.fault)) finish();
      if (!hasChunk || isPaused) break;
      isPaused = !body.write(chunks.take());
      wroteAt = performance.now();
    }
    if (source.ended) clearTimeout(heartbeatTimer);
    if (isPaused || state === "ended") watchForStall();
  }

  function finish(): void {
    // Our own client knows a cut by its missing last line. A protocol's would take a clean end for success.
    const error = chunks.fault ?? (encoding.finish ? source.error : undefined);
    if (error && isPaused) return;
    state = "ended";
    if (error) body.cut(error, false);
    else body.end();
  }

  function onHeartbeatDue(): void {
    const leftMs = wroteAt + heartbeatMs - performance.now();
    heartbeatTimer = setTimeout(onHeartbeatDue, leftMs > 0 ? Math.ceil(leftMs) : heartbeatMs);
    if (leftMs <= 0) writeIfIdle(encoding.heartbeat);
  }

  function writeIfIdle(text: string): void {
    if (isPaused) return;
    chunks.offer(text);
    flow();
  }

  function watchForStall(): void {
    const hasUntakenData = !body.isPulled || !chunks.isEmpty;
    if (state === "stopped" || stallTimeoutMs === 0 || !hasUntakenData) return;
    stallTimer ??= setTimeout(onStall, stallTimeoutMs);
    // With the run over, a body that nobody reads is no reason to keep the process alive.
    if (source.ended) stallTimer.unref();
  }

  function onStall(): void {
    body.cut(new Error(`The client took nothing for ${stallTimeoutMs} ms (stallTimeoutMs).`), true);
  }

  function resume(): void {
    if (state !== "open") return;
    isPaused = false;
    clearTimeout(stallTimer);
    stallTimer = undefined;
    flow();
  }

  function greet(): void {
    if (wroteAt === -Infinity) writeIfIdle(heartbeatMs > 0 ? encoding.heartbeat : "");
  }

  function stop(): void {
    state = "stopped";
    chunks.clear();
    clearTimeout(heartbeatTimer);
    clearTimeout(stallTimer);
  }
}
