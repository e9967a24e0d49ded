// Passes a stream's destruction forward, to every stream that it would have ended.
import { Duplex, Writable } from "node:stream";
import { abortError, printStack } from "../../sdk/errors.js";
import { isResponse, type Stream } from "./destinations.js";
import { chainFrom, hasErrorListener, isStandardOutput, type Link, ownStreams } from "./links.js";
import { readablesBefore } from "./watchers.js";

/** Returns the error of a stream whose reader has left. It has the code that `pipeline` gives to that. */
export function readerLeftError(): Error {
  return Object.assign(abortError("The stream's reader left."), { code: "ERR_STREAM_PREMATURE_CLOSE" });
}

/** Unpipes a stream that has been destroyed, and destroys the streams that it would have ended. */
export function destroyChain(first: Stream, error: Error | null): void {
  const chain = chainFrom(first);
  const ended = endedBy(first, chain);
  const isHeard = [first, ...ended].some((stream) => hasErrorListener(stream, chain));
  unpipeAll(chain.filter(({ from }) => from === first || ended.has(from)));

  // An error that nobody hears ends the process, as on any stream, unless that would cut off other work.
  if (error && !isHeard) {
    const servesClient = chain.some(({ to }) => isResponse(to));
    const sharesStream = chain.some(({ to, kind }) => kind === "shared" && !isStandardOutput(to));
    if (!servesClient && !sharesStream) {
      raise(error, first, [...ended]);
      return;
    }
    printStack(error);
    // A script whose run has failed must not pass for a success.
    if (!servesClient) process.exitCode ||= 1;
    breakResponses(chain, error);
  }

  if (error) ignoreNextError(first);
  for (const stream of ended) destroySilently(stream, error);
}

/** Destroys a stream in such a way that its error, heard or not, does not end the process. */
export function destroySilently(stream: Stream, error: Error | null): void {
  if (stream.destroyed) return;
  if (stream.setHeader && isResponse(stream)) {
    // A response does not emit the error that it is destroyed with.
    if (error && stream.listenerCount("error") > 0) stream.emit("error", error);
  } else if (error || stream instanceof Duplex) {
    // A stream from `compose` makes up an error if it is given none.
    ignoreNextError(stream);
  }
  stream.destroy?.(error ?? undefined);
}

/** Listens for a stream's error until it has come, or the stream has closed. */
export function ignoreNextError(stream: Stream): void {
  const stop = () => {
    stream.removeListener("error", stop);
    stream.removeListener("close", stop);
  };
  stream.on("error", stop);
  stream.on("close", stop);
}

/** Has one stream emit the error: the last of Node's own, since another library's may not emit it. */
function raise(error: Error, first: Stream, ended: Stream[]): void {
  const last = ended.findLast((each) => !each.destroyed && !ownStreams.has(each) && each instanceof Writable);
  if (last) ignoreNextError(first);
  last?.destroy(error);
  for (const stream of ended) destroySilently(stream, error);
}

/** Breaks the responses that nobody is left to end. Behind a shared stage, another run may still be writing. */
function breakResponses(chain: Link[], error: Error): void {
  const isAbandoned = ({ to, isBehindShared }: Link) => !isBehindShared || readablesBefore(to).length === 0;
  const links = chain.filter((link) => isResponse(link.to) && isAbandoned(link));
  unpipeAll(links);
  for (const { to } of links) destroySilently(to, error);
}

function unpipeAll(links: Link[]): void {
  for (const { from, to, kind } of links) if (kind !== "derived") from.unpipe(to);
}

/** Returns the streams that would have ended with this one. Node itself passes an error to a derived stream. */
function endedBy(first: Stream, chain: Link[]): Set<Stream> {
  const ended = new Set<Stream>();
  for (const { from, to, kind } of chain) {
    const isReached = from === first || (ended.has(from) && !takesOverError(from, chain));
    if (isReached && (kind === "pipe" || kind === "pipeline")) ended.add(to);
  }
  return ended;
}

/**
 * Recognises the inner stream of a library such as archiver, which listens for its input's error, and must keep its
 * later streams to report it. The chain leads into a shared stream there, so it has no end for us to break.
 */
function takesOverError(stream: Stream, chain: Link[]): boolean {
  if (stream instanceof Duplex || !hasErrorListener(stream, chain)) return false;
  return chainFrom(stream).some(({ kind }) => kind === "shared");
}
