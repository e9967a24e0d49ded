import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";

/** Where a log's bytes go. It is given one chunk of whole lines at a time. */
export interface LogDestination {
  /** Resolves once it can be written to. */
  open(): Promise<void>;
  /** Resolves once the chunk is taken. Calls `onProgress` whenever a part of it has been. */
  write(chunk: Buffer, onProgress: () => void): Promise<void>;
  /** Ends it, after what it has taken. */
  close(): Promise<void>;
  /** Gives it up without waiting. */
  abandon(): void;
}

/** Returns the user's Writable as a destination. `onFailure` hears when it breaks between two writes, too. */
export function streamDestination(
  stream: NodeJS.WritableStream,
  onFailure: (error: Error) => void,
): LogDestination {
  const ended = finished(stream, { readable: false });
  ended.catch(onFailure);
  return {
    open: async () => {},
    write: (chunk) => writeTo(stream, chunk),
    close() {
      stream.end();
      return ended;
    },
    abandon() {
      (stream as Partial<Writable>).destroy?.();
    },
  };
}

/** Writes a chunk, and resolves once the stream has taken it. */
export function writeTo(stream: NodeJS.WritableStream, chunk: Buffer): Promise<void> {
  return new Promise((resolve, reject) => {
    stream.write(chunk, (error) => {
      // A write to a stream that has failed is told only that it was destroyed; the stream has the cause.
      if (error) reject((stream as Writable).errored ?? error);
      else resolve();
    });
  });
}
