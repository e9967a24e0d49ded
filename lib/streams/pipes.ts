// Node's `pipe` passes on neither an error nor a close, and `pipeline` discards what is buffered when a stream
// fails. The functions here let our Readable and Transform do better.
import { errorMonitor } from "node:events";
import type { ServerResponse } from "node:http";
import type { Http2ServerResponse } from "node:http2";
import { type Readable, Transform, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

/** Any Writable, with what an HTTP response, `compression()` or zlib may add. */
export type Destination = Writable &
  Partial<
    Pick<ServerResponse, "setHeader" | "hasHeader" | "headersSent" | "flushHeaders" | "socket" | "req">
  > &
  Partial<Pick<Http2ServerResponse, "stream">> & { flush?(): void };

/** A stream's destinations, each with whether the stream is to end it. */
export type Pipes = Map<Destination, { ends: boolean; forget(): void }>;

const LONGEST_POLL_MS = 50;
/** How long the output of `compression()`, which drops write callbacks, must stand still to count as written. */
const COMPRESSION_QUIET_MS = 50;

/** Returns whether a Writable takes no more. A closed HTTP/2 response shows it only on its stream. */
export function isClosed(destination: Destination): boolean {
  return Boolean(destination.destroyed || destination.stream?.destroyed || destination.writableEnded);
}

/** Keeps track of a stream's destinations, and destroys the stream when the last of them closes or fails. */
export function trackPipes(source: Readable, onPipe?: (destination: Destination) => void): Pipes {
  const pipes: Pipes = new Map();
  const { pipe, unpipe } = source;

  source.pipe = (writable, options) => {
    const destination = writable as unknown as Destination;
    const events = ["close", "finish", errorMonitor];
    const forget = (): void => {
      pipes.delete(destination);
      for (const event of events) destination.off(event, onLoss);
    };
    const onLoss = (): void => {
      source.unpipe(destination);
      if (pipes.size === 0) source.destroy();
    };
    pipes.get(destination)?.forget();
    const isStdio = destination === process.stdout || destination === process.stderr;
    pipes.set(destination, { ends: options?.end !== false && !isStdio, forget });
    // Before `pipe` adds its own listeners, which unpipe.
    for (const event of events) destination.on(event, onLoss);
    if (isClosed(destination)) process.nextTick(onLoss);
    else {
      onPipe?.(destination);
      pipe.call(source, destination, options);
    }
    return writable;
  };

  source.unpipe = (writable) => {
    for (const [destination, { forget }] of pipes) if (!writable || destination === writable) forget();
    return unpipe.call(source, writable);
  };
  return pipes;
}

/** Sends an HTTP response's headers. One that the user has set stays. */
export function sendHeaders(response: Destination, headers: Record<string, string>): void {
  if (isClosed(response)) return;
  for (const name in response.headersSent ? {} : headers) {
    if (!response.hasHeader?.(name)) response.setHeader?.(name, headers[name] as string);
  }
  // A browser resends a POST whose connection breaks before the first byte, and the tools would run twice.
  response.flushHeaders?.();
}

/**
 * Resolves once a stream's reader has taken all that it was given, down to each destination's write callbacks.
 * @param holdsInput says whether the stream still has input to turn into output.
 */
export async function delivered(source: Readable, pipes: Pipes, holdsInput?: () => boolean): Promise<void> {
  // A stream is paused while its destination, or the queue of `Readable.toWeb`, is full.
  const isPaused = () => source.readableFlowing === false && source.listenerCount("data") > 0;
  await until(() => source.destroyed || !(source.readableLength > 0 || isPaused() || holdsInput?.()));
  await Promise.all([...pipes.keys()].map(written));
}

/** Resolves once a Writable has passed on all that it was given, or has closed. */
export async function written(destination: Destination): Promise<void> {
  if (isClosed(destination)) return;
  destination.flushHeaders?.();
  // zlib and `compression()` hold output back until they are flushed. On a file's stream, `flush` is a setting.
  const compresses = typeof destination.flush === "function";
  if (compresses) destination.flush?.();
  // zlib's flush is an empty write, which `writableLength` does not count. A write after it ends after it.
  let isFlushing = compresses && destination instanceof Transform;
  if (isFlushing) destination.write("", () => (isFlushing = false));
  const isCompressed = compresses && destination.hasHeader?.("Content-Encoding");
  for (let bytes = -1; isCompressed && bytes !== (destination.socket?.bytesWritten ?? -1); ) {
    bytes = destination.socket?.bytesWritten ?? -1;
    await sleep(COMPRESSION_QUIET_MS);
  }
  // A foreign stage also has to hand its own output on, if anything reads that.
  const holdsOutput = () =>
    destination instanceof Transform &&
    destination.readableFlowing !== null &&
    destination.readableLength > 0;
  await until(
    () => isClosed(destination) || !(isFlushing || destination.writableLength > 0 || holdsOutput()),
  );
}

/** Node has no event for these states. Only a failed run waits for them, so polling costs nothing otherwise. */
async function until(isTrue: () => boolean): Promise<void> {
  // A reader that takes nothing for seconds must keep the process alive by itself.
  for (let tries = 0; !isTrue(); tries++)
    await sleep(Math.min(tries, LONGEST_POLL_MS), undefined, { ref: tries < 100 });
}
