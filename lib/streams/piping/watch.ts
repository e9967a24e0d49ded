// Listens on the streams that come after ours, and passes the loss of a reader back towards the run.
import { errorMonitor } from "node:events";
import { isClosed, isResponse, type Stream, sendHeaders } from "./destinations.js";
import { destroyChain, destroySilently, readerLeftError } from "./destroy.js";
import { chainFrom, isShared, isStage, type Link, linksFrom, type OwnStream, ownStreams } from "./links.js";
import { readablesOnlyFor, watchers } from "./watchers.js";

/** A stream gets one set of these, however many runs feed it. `errorMonitor` hears an error and does not handle it. */
const LISTENERS = [
  ["close", onClosed],
  ["finish", onClosed],
  [errorMonitor, onClosed],
  ["end", onEnd],
  ["unpipe", updateWatchers],
  ["newListener", onNewListener],
] as const;

/** Moves our listeners to where they now belong, after a stream's pipes have changed or it was destroyed. */
export function updateWatchers(stream: Stream): void {
  const own = ownStreams.get(stream);
  if (own) watchChain(own);
  for (const watcher of watchers.get(stream) ?? []) watchChain(watcher);
}

/** Says that a stream takes no more. It is acted on at the next tick, so a listener can still pipe elsewhere. */
export function noteClosed(stream: Stream): void {
  for (const link of linksInto(stream)) process.nextTick(loseReader, link);
}

/** Undoes a link whose destination has closed. If that was the source's last reader, the source is destroyed too. */
export function loseReader(link: Link): void {
  const { from, to, kind } = link;
  // Nothing else would close what comes after a stage of the user's that was destroyed.
  const isBrokenStage = to.destroyed && !to.readableEnded && !ownStreams.has(to) && isStage(to);
  if (isBrokenStage && !isShared(link)) destroyChain(to, null);

  const own = ownStreams.get(from);
  if (from.destroyed || from.readableEnded || (link.isBehindShared && !own)) return;
  if (kind === "derived") own?.derived.delete(to);
  else from.unpipe(to);

  if (linksFrom(from).length > 0) {
    // Node 20 would go on waiting for the lost destination to drain.
    if (kind !== "derived") from.resume();
    return;
  }
  noteClosed(from);
  // `pipeline` can wait for ever for a source that had pushed its end and is destroyed with no error.
  destroySilently(from, kind === "pipeline" ? readerLeftError() : null);
}

function linksInto(stream: Stream): Link[] {
  const before = [...(watchers.get(stream) ?? [])];
  return before.flatMap((own) => chainFrom(own.stream)).filter(({ to }) => to === stream);
}

function watchChain(own: OwnStream): void {
  const chain = own.stream.destroyed ? [] : chainFrom(own.stream);
  const before = own.watched;
  own.watched = new Set(chain.map(({ to }) => to));
  const pipes = chain.filter(({ from, kind }) => from === own.stream && kind !== "derived");
  own.soleDestination = pipes.length === 1 ? pipes[0]?.to : undefined;
  for (const stream of before) if (!own.watched.has(stream)) unwatch(stream, own);
  for (const stream of own.watched) if (!before.has(stream)) watch(stream, own);
}

function watch(stream: Stream, own: OwnStream): void {
  const others = watchers.get(stream);
  if (others) others.add(own);
  else {
    watchers.set(stream, new Set([own]));
    // Ours come first, since those of `pipe` undo the link that we need to see.
    for (const [name, listener] of LISTENERS) stream.prependListener?.(name, listener);
  }

  if (isClosed(stream)) noteClosed(stream);
  // The caller may still set headers in this tick.
  else if (own.headers && isResponse(stream)) process.nextTick(beginResponse, stream, own.headers);
}

function unwatch(stream: Stream, own: OwnStream): void {
  const others = watchers.get(stream);
  others?.delete(own);
  if (others?.size) return;
  watchers.delete(stream);
  for (const [name, listener] of LISTENERS) stream.removeListener(name, listener);
}

function beginResponse(response: Stream, headers: Record<string, string>): void {
  sendHeaders(response, headers);
  if (response.req?.method === "HEAD") endWithoutBody(response);
}

/** Unpipes first, since a line that was waiting would be a write after the end, whose error ends the process. */
function endWithoutBody(response: Stream): void {
  const links = linksInto(response);
  noteClosed(response);
  for (const { from } of links) from.unpipe(response);
  response.end();
}

function onClosed(this: Stream): void {
  noteClosed(this);
}

/** A stage that ends its output early stops its runs. They end normally, or `pipeline` would cut that output. */
function onEnd(this: Stream): void {
  if (!this.writable || !isStage(this)) return;
  for (const { queue } of readablesOnlyFor(this)) queue?.close();
}

/** `pipe` adds a listener for `data`, which is the only sign that a stream of the user's has a new destination. */
function onNewListener(this: Stream, name: string | symbol): void {
  if (name === "data") updateWatchers(this);
}
