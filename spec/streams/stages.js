import { PassThrough, Transform } from "node:stream";
import { constants, createGzip, gunzipSync } from "node:zlib";

const objects = (transform) => new Transform({ objectMode: true, transform });

/** Stages for events, in front of our Transform. Each keeps every text delta. */
export const eventStages = {
  PassThrough: () => new PassThrough({ objectMode: true }),
  rewriting: () => objects((event, _encoding, done) => done(null, { ...event })),
  dropping: () =>
    objects((event, _encoding, done) => done(null, event.type === "tool_call" ? undefined : event)),
  slow: () => objects((event, _encoding, done) => setTimeout(done, 1, null, { ...event })),
};

/** Stages for bytes, behind our Transform. */
export const byteStages = {
  PassThrough: () => new PassThrough(),
  narrow: () => new PassThrough({ highWaterMark: 1 }),
  slow: () => new Transform({ transform: (chunk, _encoding, done) => setTimeout(done, 2, null, chunk) }),
  gzip: () => createGzip(),
};

/** Decompresses what has arrived of a gzip stream, which may lack its end. */
export const gunzipPart = (bytes) => gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH });

/** Resolves when a stream has closed, without listening for its error. */
export const closed = (stream) =>
  new Promise((resolve) => (stream.closed ? resolve() : stream.once("close", resolve)));
