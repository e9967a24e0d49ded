import type { ServerResponse } from "node:http";
import { type Duplex, Transform, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

type HttpMembers = "setHeader" | "hasHeader" | "headersSent" | "flushHeaders" | "socket" | "req";
/** Any Writable, with what an HTTP response, `compression()` or zlib may add. */
export type Destination = Writable &
  Partial<Pick<ServerResponse, HttpMembers> & { stream: Duplex; flush(): void }>;
/** Any stream of a chain. One that only reads or only writes has `undefined` for the other side's properties. */
export type Stream = Duplex & Destination;

/** How long the output of `compression()`, which drops write callbacks, must stand still to count as written. */
const COMPRESSION_QUIET_MS = 50;

/** Returns whether a Writable takes no more. A closed HTTP/2 response shows it only on its stream. */
export function isClosed(destination: Destination): boolean {
  return Boolean(destination.destroyed || destination.stream?.destroyed || destination.writableEnded);
}

/** Recognises the response of an HTTP server, and a stream of `node:http2`'s own API. */
export function isResponse(destination: Destination): boolean {
  return "writeHead" in destination || "respond" in destination;
}

/** Sends an HTTP response's headers. One that the user has set stays. */
export function sendHeaders(response: Destination, headers: Record<string, string>): void {
  if (isClosed(response)) return;
  if (!response.headersSent) {
    for (const [name, value] of Object.entries(headers)) {
      if (!response.hasHeader?.(name)) response.setHeader?.(name, value);
    }
  }
  // A browser resends a POST whose connection breaks before the first byte, and the tools would run twice.
  response.flushHeaders?.();
}

/** Makes a Writable send what it holds back. Returns a function that says how much it has yet to write. */
export function flushWrites(destination: Destination): () => number {
  if (isClosed(destination)) return () => 0;
  destination.flushHeaders?.();
  const isCompressing = flushCompressor(destination);
  return () => {
    if (destination.destroyed || destination.stream?.destroyed) return 0;
    return (destination.writableLength ?? 0) + (isCompressing() ? 1 : 0);
  };
}

/** Flushes zlib or `compression()`. Returns a function that says whether that flush is still going on. */
function flushCompressor(destination: Destination): () => boolean {
  // On a file's stream, `flush` is a setting.
  if (typeof destination.flush !== "function" || destination.writableObjectMode) return () => false;
  destination.flush();

  if (destination instanceof Transform) {
    // zlib's flush is an empty write, which `writableLength` does not count. A write after it ends after it.
    let isFlushing = true;
    destination.write("", () => {
      isFlushing = false;
    });
    return () => isFlushing;
  }

  if (!destination.hasHeader?.("Content-Encoding")) return () => false;
  let bytesWritten = destination.socket?.bytesWritten;
  let movedAt = performance.now();
  return () => {
    if (bytesWritten !== destination.socket?.bytesWritten) movedAt = performance.now();
    bytesWritten = destination.socket?.bytesWritten;
    return performance.now() - movedAt < COMPRESSION_QUIET_MS;
  };
}

/**
 * Polls for a state that Node has no event for. Only an error waits for one, so this costs nothing otherwise.
 * @param hasDeadline says whether the wait is sure to end. One that is not soon stops keeping the process alive.
 */
export async function until(isTrue: () => boolean, hasDeadline = () => false): Promise<void> {
  for (let tries = 0; !isTrue(); tries++) {
    await sleep(Math.min(tries, 50), undefined, { ref: tries < 100 || hasDeadline() });
  }
}
