// The wait that keeps an error from overtaking the data before it.
import type { Readable } from "node:stream";
import { setImmediate as nextLoopTurn } from "node:timers/promises";
import { flushWrites, type Stream, until } from "./destinations.js";
import { chainFrom, hasErrorListener, isShared, isStage, ownStreams } from "./links.js";

/** How long an error that has a listener waits for a reader too, since a framework may yet pipe the stream. */
const READER_LIMIT_MS = 1000;
/** How long an error waits while a destination takes nothing. */
const STALL_LIMIT_MS = 10_000;
/** The same for what a shared stream holds. It stays open, so it loses nothing when the error goes on. */
const SHARED_LIMIT_MS = 1000;

const READER_EVENTS = ["newListener", "resume", "close"];

/** What the caller of {@link whenWritten} knows. */
export interface WaitOptions {
  /** The error has somewhere to go even if no stream of this chain has a listener. */
  isHeard?: boolean;
  /** The first stream has failed on a write, and so will finish neither that nor a later one. */
  hasFailedWrite?: boolean;
}

/** Resolves once a stream of ours, and each one after it, has handed on all that it was given, or has stalled. */
export async function whenWritten(readable: Readable, options: WaitOptions = {}): Promise<void> {
  const first = readable as Stream;
  await whenRead(first, options.isHeard ?? false);
  const unwritten = options.hasFailedWrite ? () => 0 : flushWrites(first);
  if (!(await whenHandedOn(first, unwritten, STALL_LIMIT_MS))) return;

  for (const link of chainFrom(first)) {
    const limitMs = isShared(link) ? SHARED_LIMIT_MS : STALL_LIMIT_MS;
    const isHandedOn = await whenHandedOn(link.to, flushWrites(link.to), limitMs);
    if (!isHandedOn && !isShared(link)) return;
  }

  /** Waits for a stream to finish its writes, and then for its reader. Returns false if either has stalled. */
  async function whenHandedOn(stream: Stream, unwritten: () => number, limitMs: number): Promise<boolean> {
    if (!(await whenEmpty(first, unwritten, limitMs))) return false;
    // Our Transform pushes its lines in the next turn.
    await nextLoopTurn();
    return whenEmpty(first, () => unreadIn(stream), limitMs);
  }
}

/** Waits for the chain to get its last reader, as when a framework pipes it only after its hooks have run. */
async function whenRead(first: Stream, isHeard: boolean): Promise<void> {
  const isRead = () => !unsharedStreams(first).some(hasNoReader);
  const hasListener = () =>
    unsharedStreams(first).some((stream) => hasErrorListener(stream, chainFrom(first)));
  // There is no timer here, so that a chain which gets neither a reader nor a listener can be collected.
  while (!isRead() && !isHeard && !hasListener()) await nextEvent(unsharedStreams(first), READER_EVENTS);
  const deadline = performance.now() + READER_LIMIT_MS;
  await until(() => isRead() || performance.now() >= deadline);
}

/** Waits for `backlog` to reach 0, as long as it keeps shrinking. Returns false if it has not. */
async function whenEmpty(first: Stream, backlog: () => number, limitMs: number): Promise<boolean> {
  let lowest = Infinity;
  let movedAt = 0;
  // A loop may take as long as it likes over each event, so only a write that has not finished starts the clock.
  const isWriting = () => chainFrom(first).some(({ to }) => !ownStreams.has(to) && to.writableLength > 0);
  const isOver = () => {
    const size = backlog();
    if (size < lowest || (limitMs === STALL_LIMIT_MS && !isWriting())) movedAt = performance.now();
    lowest = Math.min(lowest, size);
    return size === 0 || isBlocked(first) || performance.now() - movedAt >= limitMs;
  };
  await until(isOver, isWriting);
  return lowest === 0;
}

/** Returns how much a stream holds for its reader. */
function unreadIn(stream: Stream): number {
  if (stream.destroyed || !isStage(stream) || hasNoReader(stream)) return 0;
  const queued = ownStreams.get(stream)?.queue?.size ?? 0;
  // A stream is paused while its destination, or the queue of `Readable.toWeb`, is full.
  const isHeldUp = stream.isPaused() && stream.listenerCount("data") > 0;
  const isWebQueueFull = isHeldUp && chainFrom(stream).length === 0;
  return queued + stream.readableLength + (isWebQueueFull ? 1 : 0);
}

/** Returns whether nothing more can move, because a stage is full and has no reader. */
function isBlocked(first: Stream): boolean {
  const stages = chainFrom(first).map(({ to }) => to);
  return stages.some((stage) => hasNoReader(stage) && stage.readableLength >= stage.readableHighWaterMark);
}

function hasNoReader(stream: Stream): boolean {
  return isStage(stream) && !stream.destroyed && stream.readableFlowing === null;
}

function unsharedStreams(first: Stream): Stream[] {
  const links = chainFrom(first).filter((link) => !isShared(link));
  return [first, ...links.map(({ to }) => to)];
}

/** Resolves when any of the streams emits any of the events, and leaves no listener behind. */
function nextEvent(streams: Stream[], names: string[]): Promise<void> {
  return new Promise((resolve) => {
    const onEvent = (_name: unknown, addedListener: unknown) => {
      if (addedListener === onEvent) return;
      for (const stream of streams) for (const name of names) stream.removeListener(name, onEvent);
      resolve();
    };
    for (const stream of streams) for (const name of names) stream.on(name, onEvent);
  });
}
