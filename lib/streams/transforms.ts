import { type Readable, Transform, type TransformCallback } from "node:stream";
import { LineQueue } from "../lines/line-queue.js";
import { type Encoding, NDJSON, sse } from "../protocol/encoding.js";
import type { Protocol } from "../protocol/protocol.js";
import { protocolEncoding } from "../protocol/protocol-encoding.js";
import { type Encoder, type NdjsonOptions, wireEncoder } from "../records/encoders.js";
import { printStack, toError } from "../sdk/errors.js";
import { type Destination, delivered, sendHeaders, trackPipes } from "./pipes.js";
import { boundariesBefore, type Event, type Origin, origins } from "./to-run-output-events.js";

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
  if ((options as SseTransformOptions).protocol !== undefined) {
    throw new TypeError("A protocol needs server-sent events. Pass it to createSseTransform.");
  }
  return new OutputTransform(wireEncoder(options, false), NDJSON);
}

/** The twin of {@link createNdjsonTransform} for server-sent events, our own or a protocol's. */
export function createSseTransform(options: SseTransformOptions = {}): Transform {
  const { protocol } = options;
  const hasProtocol = protocol !== undefined;
  return new OutputTransform(
    wireEncoder(options, hasProtocol),
    hasProtocol ? protocolEncoding(protocol, {}) : sse(0),
  );
}

/** Encodes events as the senders do, and joins the lines of one burst into one chunk. */
export class OutputTransform extends Transform {
  readonly #encode: Encoder<Event>;
  readonly #encoding: Encoding;
  readonly #lines = new LineQueue(Infinity);
  readonly #pipes = trackPipes(this, (destination) => this.#prepare(destination));
  /** The runs that reach this stream by way of the user's own stages or loop. */
  readonly #indirect = new Set<Origin>();
  /** The runs whose Readables are piped straight into this stream. */
  readonly #direct = new Map<Readable, Origin>();
  /** The user has heard of the error on the Readable. */
  #isErrorHeard = false;
  #failure: Error | undefined;
  #hasEvent = false;

  constructor(encode: Encoder<Event>, encoding: Encoding) {
    // `Readable.toWeb` takes this mark for the length of its queue, which it discards on an error.
    super({ writableObjectMode: true, readableHighWaterMark: 1 });
    this.#encode = encode;
    this.#encoding = encoding;
    this.#lines.onReadable = () => this.#release();
    this.on("unpipe", (source) => this.#direct.delete(source));
    if (encoding.opening) this.push(encoding.opening);
  }

  /** Says that a run's Readable is being piped into this stream. */
  attach(origin: Origin, readable: Readable): void {
    this.#direct.set(readable, origin);
    origin.barriers.add(async () => (this.#direct.has(readable) ? this.#delivered() : undefined));
  }

  /** Takes over the error of the Readable that is piped into this stream. */
  inherit(readable: Readable, error: Error | undefined): void {
    this.#isErrorHeard = readable.listenerCount("error") > 0;
    readable.on("error", () => {}).unpipe(this);
    this.destroy(error);
  }

  override _transform(event: Event, _encoding: string, done: TransformCallback): void {
    try {
      if (typeof event !== "object" || ArrayBuffer.isView(event)) {
        throw new TypeError(
          "This transform takes event objects, not text or bytes. Feed it toRunOutputReadable(result).",
        );
      }
      if (this.#direct.size === 0) this.#follow(origins.get(event));
      this.#hasEvent = true;
      const line = this.#failure ? undefined : this.#encode(event, boundariesBefore.get(event));
      if (line !== undefined) this.#lines.push(line);
      // Code that writes events by hand may look for their lines before the queue's turn has come.
      if (this.#direct.size === 0 && this.#lines.unread === 1) process.nextTick(this.#lines.onReadable);
    } catch (thrown) {
      this.#fail(toError(thrown));
    }
    // A Transform waits for its reader only after a push made during this call.
    if (this.readableLength > 0) this.#release();
    if (!this.#failure) done();
  }

  override _flush(done: TransformCallback): void {
    this.#release(this.#hasEvent);
    if (!this.#failure) done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#lines.close();
    for (const { run, barriers } of this.#indirect) {
      barriers.delete(this.#indirectBarrier);
      const isLast = ![...barriers].some((barrier) => followers.has(barrier));
      if (isLast && !this.writableEnded) run.abort("disconnected", "its consumer left");
    }
    if (!this.readableEnded) this.#passOn(error);
    done(error);
  }

  #passOn(error: Error | null): void {
    const isHeard = this.#isErrorHeard || this.listenerCount("error") > 0;
    const destinations = [...this.#pipes].flatMap(([destination, { ends }]) => (ends ? [destination] : []));
    if (this.#isErrorHeard || destinations.length > 0) this.on("error", () => {});
    for (const destination of destinations) {
      this.unpipe(destination);
      if (!destination.setHeader) {
        destination.destroy(error ?? undefined);
        continue;
      }
      // A response does not emit the error that it is destroyed with.
      const isResponseHeard =
        error && destination.listenerCount("error") > 0 && destination.emit("error", error);
      if (error && !isHeard && !isResponseHeard) printStack(error);
      destination.destroy(error ?? undefined);
    }
  }

  /** Gives an HTTP response its headers, once the caller has had the chance to set its own. */
  #prepare(destination: Destination): void {
    if (!destination.setHeader) return;
    process.nextTick(() => {
      sendHeaders(destination, this.#encoding.headers);
      if (destination.req?.method === "HEAD") destination.end();
    });
  }

  #follow(origin: Origin | undefined): void {
    if (!origin || this.#indirect.has(origin)) return;
    this.#indirect.add(origin);
    void origin.run.ended.then(() => this.#indirect.delete(origin));
    followers.add(this.#indirectBarrier);
    origin.barriers.add(this.#indirectBarrier);
  }

  /** A loop that reads this stream only after its own end must not wait for it. */
  readonly #indirectBarrier = async () => (this.readableFlowing === null ? undefined : this.#delivered());

  async #delivered(): Promise<void> {
    await delivered(
      this,
      this.#pipes,
      () => this.#lines.unread > 0 || (this.writableLength > 0 && !this.#failure),
    );
  }

  /** Stops the runs at once, and destroys this stream once the earlier lines are delivered. */
  #fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = error;
    for (const origin of [...this.#direct.values(), ...this.#indirect]) origin.run.fail(error);
    void this.#indirectBarrier().then(() => this.destroy(error));
  }

  #release(isEnd = false): void {
    try {
      let text = "";
      for (let lines = this.#lines.read(); lines; lines = this.#lines.read())
        text += this.#encoding.encode(lines);
      if (isEnd) text += this.#encoding.finish?.() ?? "";
      if (text) this.push(text);
    } catch (thrown) {
      this.#lines.close();
      this.#fail(toError(thrown));
    }
  }
}

/** The barriers of the Transforms that a run reaches indirectly. The run is cancelled with the last of them. */
const followers = new WeakSet<() => Promise<void>>();
