import { Transform, type TransformCallback } from "node:stream";
import { LineQueue } from "../lines/line-queue.js";
import { type Encoding, NDJSON, sse } from "../protocols/encoding.js";
import type { Protocol } from "../protocols/protocol.js";
import { protocolEncoding } from "../protocols/protocol-encoding.js";
import { type Encoder, type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import { toError } from "../sdk/errors.js";
import type { Boundary } from "../wire/records.js";
import { chainFrom, connect, failed, follow, followSources, shortcut } from "./chain.js";
import { type Event, labels } from "./to-run-output-events.js";

const NOT_AN_EVENT = "This transform takes event objects, not text or bytes. Feed it toRunOutputReadable().";

/** Options of {@link createSseTransform}. */
export interface SseTransformOptions extends NdjsonOptions {
  /** Writes this protocol's messages in place of our own records. */
  protocol?: Protocol;
}

/**
 * Returns a Transform from output events to UTF-8 NDJSON. Every chunk holds whole lines, and an object of a type
 * it does not know passes through as JSON. It passes a run's error on to its destinations, after every earlier
 * line, and cancels the run when the last of them closes.
 */
export function createNdjsonTransform(options: NdjsonOptions = {}): Transform {
  if ((options as SseTransformOptions).protocol !== undefined)
    throw new TypeError("A protocol needs server-sent events. Pass it to createSseTransform.");
  return createTransform(wireEncoder(options, false), NDJSON);
}

/** The twin of {@link createNdjsonTransform} for server-sent events, our own or a protocol's. */
export function createSseTransform(options: SseTransformOptions = {}): Transform {
  if (options.protocol === undefined) return createTransform(wireEncoder(options, false), sse(0));
  return createTransform(wireEncoder(options, true), protocolEncoding(options.protocol, {}));
}

/** Encodes events as the senders do, and joins the lines of one burst into one chunk. */
function createTransform(encode: Encoder<Event>, encoding: Encoding): Transform {
  const lines = Object.assign(new LineQueue(Infinity), { onReadable: release });
  let [hasEvent, hasFailed] = [false, false];
  // `Readable.toWeb` takes this mark for the length of its queue, which it discards on an error.
  const stream = new Transform({ writableObjectMode: true, readableHighWaterMark: 1, transform, flush });
  const link = follow(stream, { isOwned: true, isPrompt: true, headers: encoding.headers, takeNow });
  followSources(link);
  if (encoding.opening) stream.push(encoding.opening);
  return stream;

  function takeNow(event: Event, boundaries?: Boundary[]): boolean {
    const isFree = !stream.writableLength && !stream.readableLength && !stream.writableCorked;
    if (isFree && stream.writable) add(event, boundaries);
    return isFree;
  }

  function transform(event: Event, _encoding: string, done: TransformCallback): void {
    const { first, boundaries } = labels.get(event) ?? {};
    if (first && !first.stream.destroyed && !chainFrom(first).includes(link)) connect(first, link, "code");
    add(event, boundaries);
    // Code that writes events by hand may look for their lines before the queue's turn has come.
    if (!link.wasPipedInto && lines.unread === 1) process.nextTick(release);
    // A Transform waits for its reader only after a push made during this call.
    if (stream.readableLength > 0) release();
    if (!hasFailed) done();
  }

  function flush(done: TransformCallback): void {
    release(hasEvent && !hasFailed);
    if (!hasFailed) done();
  }

  function add(event: Event, boundaries?: Boundary[]): void {
    try {
      if (typeof event !== "object" || ArrayBuffer.isView(event)) throw new TypeError(NOT_AN_EVENT);
      hasEvent = true;
      const line = hasFailed ? undefined : encode(event, boundaries);
      if (line !== undefined) lines.push(line);
    } catch (thrown) {
      fail(toError(thrown));
    }
  }

  function release(isEnd = false): void {
    try {
      let text = "";
      for (let batch = lines.read(); batch; batch = lines.read()) text += encoding.encode(batch);
      if (isEnd) text += encoding.finish?.() ?? "";
      // A response writes text faster than bytes, and `push` would also schedule a tick.
      if (text && shortcut(link)?.stream.setHeader) stream.emit("data", text);
      else if (text) stream.push(text);
    } catch (thrown) {
      lines.close();
      fail(toError(thrown));
    }
  }

  function fail(error: Error): void {
    hasFailed = true;
    void failed(link, error).then(() => stream.destroy(error));
  }
}
