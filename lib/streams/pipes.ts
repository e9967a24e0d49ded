import type { ServerResponse } from "node:http";
import { type Duplex, Transform, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { toError } from "../sdk/errors.js";

type Http = "setHeader" | "hasHeader" | "headersSent" | "flushHeaders" | "socket" | "req";
/** Any Writable, with what an HTTP response, `compression()` or zlib may add. */
export type Destination = Writable & Partial<Pick<ServerResponse, Http> & { stream: Duplex; flush(): void }>;

/** How long the output of `compression()`, which drops write callbacks, must stand still to count as written. */
const COMPRESSION_QUIET_MS = 50;

/** Returns whether a Writable takes no more. A closed HTTP/2 response shows it only on its stream. */
export const isClosed = (it: Destination) => !!(it.destroyed || it.stream?.destroyed || it.writableEnded);

/** Makes a throw from `write` or `transform` the stream's error. Node would leave that write pending for ever. */
export function catchThrows(stream: Destination, write = stream._write): void {
  stream._write = (chunk, encoding, done) => {
    try {
      write.call(stream, chunk, encoding, done);
    } catch (thrown) {
      stream.destroy(toError(thrown));
    }
  };
}

/** Sends an HTTP response's headers. One that the user has set stays. */
export function sendHeaders(response: Destination, headers: Record<string, string>): void {
  if (isClosed(response)) return;
  for (const name in response.headersSent ? {} : headers)
    if (!response.hasHeader?.(name)) response.setHeader?.(name, headers[name] as string);
  // A browser resends a POST whose connection breaks before the first byte, and the tools would run twice.
  response.flushHeaders?.();
}

/** Resolves once a Writable has finished every write that it was given, has closed, or is stuck. */
export async function written(destination: Destination, isStuck = () => false): Promise<void> {
  if (isClosed(destination)) return;
  destination.flushHeaders?.();
  // zlib and `compression()` hold output back until they are flushed. On a file's stream, `flush` is a setting.
  const compresses = typeof destination.flush === "function" && !destination.writableObjectMode;
  if (compresses) destination.flush?.();
  // zlib's flush is an empty write, which `writableLength` does not count. A write after it ends after it.
  let isFlushing = compresses && destination instanceof Transform;
  if (isFlushing) destination.write("", () => (isFlushing = false));
  const isCompressed = compresses && destination.hasHeader?.("Content-Encoding");
  for (let bytes = -1; isCompressed && bytes !== (destination.socket?.bytesWritten ?? -1); ) {
    bytes = destination.socket?.bytesWritten ?? -1;
    await sleep(COMPRESSION_QUIET_MS);
  }
  await until(() => isClosed(destination) || isStuck() || !(isFlushing || destination.writableLength > 0));
}

/** Polls for a state that Node has no event for. Only an error waits for one, so this costs nothing otherwise. */
export async function until(isTrue: () => boolean): Promise<void> {
  // A reader that takes nothing for seconds must keep the process alive by itself.
  for (let tries = 0; !isTrue(); tries++) await sleep(Math.min(tries, 50), undefined, { ref: tries < 100 });
}
