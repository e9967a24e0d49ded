// Node's `.pipe()` passes an end forward, and nothing else. This folder adds two rules to the streams that we made:
// an error goes forward, after all earlier data, and the loss of the last reader goes back, as far as the run.
// On a stream that we did not make, we only listen and call public methods.
import nodeStream, { addAbortSignal, type Readable } from "node:stream";
import { isClosed, isResponse, type Stream, sendHeaders } from "./destinations.js";
import { destroyChain } from "./destroy.js";
import { chainFrom, linksFrom, type OwnStream, ownStreams } from "./links.js";
import { loseReader, noteClosed, updateWatchers } from "./watch.js";
import { whenWritten } from "./when-written.js";

/** With `compose`, these are the methods that return another stream, which reads this one without a pipe. */
const OPERATORS = ["map", "filter", "flatMap", "drop", "take"] as const;

/** Puts a stream that we made under the two rules. */
export function makePipeSafe(
  readable: Readable,
  facts: Pick<OwnStream, "queue" | "headers" | "addLine">,
): OwnStream {
  const stream = readable as Stream;
  const own: OwnStream = { stream, ...facts, derived: new Set(), sources: new Set(), watched: new Set() };
  ownStreams.set(stream, own);
  watchPipes(own);
  passOnDestroy(stream);
  coverDerivedStreams(own);
  return own;
}

function watchPipes({ stream, headers }: OwnStream): void {
  const { pipe } = stream;
  stream.pipe = (destination, options) => {
    const to = destination as unknown as Stream;
    if (isClosed(to)) {
      // It will not say again that it has closed, and a write to it could raise an error.
      process.nextTick(loseReader, { from: stream, to, kind: "shared" });
      return destination;
    }
    pipe.call(stream, destination, options);
    updateWatchers(stream);
    if (stream.closed && !stream.readableEnded) {
      // The headers cannot wait for the next tick, or Fastify would answer with the error's message.
      for (const link of chainFrom(stream)) if (headers && isResponse(link.to)) sendHeaders(link.to, headers);
      destroyChain(stream, stream.errored);
    }
    return destination;
  };
}

function passOnDestroy(stream: Stream): void {
  const { _destroy } = stream;
  stream._destroy = (error, done) => {
    if (!stream.readableEnded) {
      noteClosed(stream);
      destroyChain(stream, error);
    }
    updateWatchers(stream);
    _destroy.call(stream, error, done);
  };
}

function coverDerivedStreams(own: OwnStream): void {
  const { stream } = own;
  for (const name of OPERATORS) {
    const operator = stream[name] as (...args: unknown[]) => Readable;
    stream[name] = (...args: unknown[]) => addDerived(own, operator.apply(stream, args), own.headers);
  }
  // On Node 20, the method hides the composed stream inside another, where nobody can hear its error.
  stream.compose = ((stage: object, options?: { signal?: AbortSignal }) => {
    const { compose } = nodeStream as unknown as { compose(...streams: object[]): Readable };
    const composed = addDerived(own, compose(stream, stage), ownStreams.get(stage)?.headers ?? own.headers);
    return options?.signal ? addAbortSignal(options.signal, composed) : composed;
  }) as Stream["compose"];
}

function addDerived(parent: OwnStream, readable: Readable, headers: OwnStream["headers"]): Readable {
  const { stream } = makePipeSafe(readable, { headers });
  parent.derived.add(stream);
  updateWatchers(parent.stream);

  // Node destroys this stream as soon as an error reaches it, so the error does its waiting here.
  const { _destroy } = stream;
  stream._destroy = (error, done) => {
    if (!error || linksFrom(stream).length === 0) return _destroy.call(stream, error, done);
    noteClosed(stream);
    void whenWritten(stream).then(() => _destroy.call(stream, error, done));
  };
  return stream;
}
