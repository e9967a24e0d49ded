import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Transform } from "node:stream";
import { constants, createGzip, gunzipSync } from "node:zlib";
import { expect } from "chai";
import { defer, root } from "../support/resources.js";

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

/** Makes `performance.now()` run a hundred times as fast in this test, so that a wait of seconds soon ends. */
export function speedUpClock() {
  const now = performance.now.bind(performance);
  const startedAt = now();
  performance.now = () => startedAt + (now() - startedAt) * 100;
  defer(() => delete performance.now);
}

/** Makes `performance.now()` go on by 100 ms each time that it is read, and returns the time that has passed. */
export function stepClock() {
  const startedAt = performance.now();
  let passedMs = 0;
  performance.now = () => {
    passedMs += 100;
    return startedAt + passedMs;
  };
  defer(() => delete performance.now);
  return () => passedMs;
}

/** Moves `performance.now()` ahead for the rest of this test. */
export function skipTime(ms) {
  const now = performance.now.bind(performance);
  performance.now = () => now() + ms;
  defer(() => delete performance.now);
}

const folder = join(root, "dist/streams");
const ourCode = readdirSync(folder, { recursive: true })
  .filter((name) => name.endsWith(".js"))
  .map((name) => readFileSync(join(folder, name), "utf8"))
  .join("");

/** Returns a stream's own properties, with the value of each that is a function, and its listeners. */
export function stateOf(stream) {
  const ownValue = (key) => Object.getOwnPropertyDescriptor(stream, key).value;
  // Node adds this count with a stream's first listener.
  const keys = Reflect.ownKeys(stream).filter((key) => key !== "_eventsCount");
  return {
    keys,
    // Node keeps a Transform's pending callback under a symbol.
    methods: Object.getOwnPropertyNames(stream)
      .map(ownValue)
      .filter((value) => typeof value === "function"),
    listeners: stream.eventNames().flatMap((name) => stream.listeners(name)),
  };
}

/**
 * Asserts that a stream is as it was. One that has closed may have lost listeners, and a response has gained
 * properties from Node. `pipeline` leaves listeners of its own, which `isInPipeline` lets through.
 */
export function expectUntouched(stream, before, isInPipeline = false) {
  const after = stateOf(stream);
  if (!stream.setHeader) expect(after.keys, "own properties").to.have.members(before.keys);
  expect(after.methods, "own methods").to.have.members(before.methods);
  const added = after.listeners.filter((listener) => !before.listeners.includes(listener)).map(String);
  expect(isInPipeline ? added.filter((code) => ourCode.includes(code)) : added, "listeners").to.deep.equal(
    [],
  );
  if (stream.writable && !stream.setHeader) expect(after.listeners).to.include.members(before.listeners);
}
