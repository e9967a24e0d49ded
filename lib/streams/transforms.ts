import { Stream, Transform, type TransformCallback } from "node:stream";
import type { RunStreamEvent } from "@openai/agents";
import { LineQueue } from "../lines/line-queue.js";
import { type Encoding, NDJSON, sse } from "../protocols/encoding.js";
import type { Protocol } from "../protocols/protocol.js";
import { protocolEncoding } from "../protocols/protocol-encoding.js";
import { type Encoder, type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import { boundariesOf, noteErrorRecord, type OutputEvent } from "../run/event-queue.js";
import { inThisContext } from "../run/source.js";
import { toError } from "../sdk/errors.js";
import type { Boundary } from "../wire/records.js";
import { pushText } from "./fast-path.js";
import { makePipeSafe } from "./piping/make-pipe-safe.js";
import { followSources } from "./piping/sources.js";
import { whenWritten } from "./piping/when-written.js";

const NOT_AN_EVENT = "This transform takes event objects, not text or bytes. Feed it toRunOutputReadable().";
const NOT_OUR_EVENT =
  "This transform does not take the SDK's own events. Feed it toRunOutputReadable(result).";

/** The SDK's result is iterable too, so `pipeline` takes it. Its events hold the system prompt and each tool's data. */
const SDK_EVENT_TYPES: ReadonlySet<string> = new Set<RunStreamEvent["type"]>([
  "raw_model_stream_event",
  "run_item_stream_event",
  "agent_updated_stream_event",
]);

/** Options of {@link createSseTransform}. */
export interface SseTransformOptions extends NdjsonOptions {
  /** Writes this protocol's messages in place of our own records. */
  protocol?: Protocol | undefined;
}

/**
 * Returns a Transform from output events to UTF-8 NDJSON. Every chunk holds whole lines, and an object of a type
 * it does not know passes through as JSON. It passes a run's error on to its destinations, after every earlier
 * line, and cancels the run when the last of them closes.
 */
export function createNdjsonTransform(options: NdjsonOptions = {}): Transform {
  refuseStream(options, "createNdjsonTransform");
  if ((options as SseTransformOptions).protocol !== undefined) {
    throw new TypeError("A protocol needs server-sent events. Pass it to createSseTransform.");
  }
  return createTransform(wireEncoder(options, false), NDJSON);
}

/** The twin of {@link createNdjsonTransform} for server-sent events, our own or a protocol's. */
export function createSseTransform(options: SseTransformOptions = {}): Transform {
  refuseStream(options, "createSseTransform");
  if (options.protocol === undefined) return createTransform(wireEncoder(options, false), sse(0));
  return createTransform(wireEncoder(options, true), protocolEncoding(options.protocol, {}));
}

/** `pipeline` calls a function that it is given with the stream before it, and would then wait for ever. */
function refuseStream(options: object, name: string): void {
  if (options instanceof Stream)
    throw new TypeError(`Expected options but got a stream. Pipe into ${name}().`);
}

/** Encodes each event as a line, and pushes the lines of one turn of the event loop as one chunk. */
function createTransform(encode: Encoder<OutputEvent>, encoding: Encoding): Transform {
  // `Readable.toWeb` takes the high-water mark for the length of its queue, which it discards on an error.
  const stream = new Transform({ writableObjectMode: true, readableHighWaterMark: 1, transform, flush });
  const sources = followSources(makePipeSafe(stream, { headers: encoding.headers, addLine }));
  const lines = new LineQueue(Infinity);
  let hasEvent = false;
  let hasFailed = false;

  lines.onReadable = inThisContext(pushLines);
  if (encoding.opening) stream.push(encoding.opening);
  return stream;

  function transform(event: OutputEvent, _encoding: string, done: TransformCallback): void {
    sources.noteRunOf(event);
    addLine(event, boundariesOf(event));
    // Code that writes events by hand may look for their lines before the queue's turn has come.
    if (lines.unread === 1 && !sources.isPiped) process.nextTick(pushLines);
    // A Transform waits for its reader only after a push that is made during this call.
    if (stream.readableLength > 0) pushLines();
    if (!hasFailed) done();
  }

  function flush(done: TransformCallback): void {
    // A protocol's closing text follows only a run that has gone through whole.
    const isEnd = hasEvent && !hasFailed;
    pushLines(isEnd);
    if (!hasFailed) done();
  }

  function addLine(event: OutputEvent, boundaries: Boundary[] | undefined): void {
    if (hasFailed) return;
    try {
      if (typeof event !== "object" || ArrayBuffer.isView(event)) throw new TypeError(NOT_AN_EVENT);
      if (SDK_EVENT_TYPES.has(event.type)) throw new TypeError(NOT_OUR_EVENT);
      hasEvent = true;
      if (event.type === "error") noteErrorRecord(event.error);
      const line = encode(event, boundaries);
      if (line !== undefined) lines.push(line);
    } catch (thrown) {
      void fail(toError(thrown));
    }
  }

  function pushLines(isEnd = false): void {
    const text = takeText(isEnd);
    try {
      if (text) pushText(stream, text);
    } catch (thrown) {
      // A destination has thrown, and will never finish that write.
      stream.destroy(toError(thrown));
    }
  }

  function takeText(isEnd: boolean): string {
    let text = "";
    try {
      for (let batch = lines.read(); batch; batch = lines.read()) text += encoding.encode(batch);
      if (isEnd && encoding.finish) text += encoding.finish();
    } catch (thrown) {
      lines.close();
      void fail(toError(thrown));
    }
    return text;
  }

  /** Stops the run now, and destroys the stream once the earlier lines have been written. */
  async function fail(error: Error): Promise<void> {
    hasFailed = true;
    sources.failRuns(error);
    await whenWritten(stream, { hasFailedWrite: true });
    stream.destroy(error);
  }
}
