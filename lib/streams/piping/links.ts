// What a chain of streams looks like just now. Nothing here changes a stream.
import { Socket } from "node:net";
import type { EventQueue, OutputEvent } from "../../run/event-queue.js";
import type { Boundary } from "../../wire/records.js";
import { isResponse, type Stream } from "./destinations.js";

/** What we know of a stream that we made: the Readable, a Transform, or what their `map` and the like return. */
export interface OwnStream {
  readonly stream: Stream;
  /** On the Readable: its run's events. */
  readonly queue?: EventQueue | undefined;
  /** From a Transform on: what a response gets. */
  readonly headers?: Record<string, string> | undefined;
  /** On a Transform: encodes an event, as a `write` would. */
  readonly addLine?: ((event: OutputEvent, boundaries: Boundary[] | undefined) => void) | undefined;
  /** What its `map`, `filter` and so on have returned. Those read it without a pipe. */
  readonly derived: Set<Stream>;
  /** The streams that are piped into it. */
  readonly sources: Set<Stream>;
  /** The streams after it, on which we listen. */
  watched: Set<Stream>;
  /** Set while it is piped to exactly one stream. */
  soleDestination?: Stream | undefined;
}

/** How one stream's data gets to the next. Only with `"shared"` does the next outlive it. */
export type LinkKind = "pipe" | "pipeline" | "shared" | "derived";

/** One step of a chain. */
export interface Link {
  readonly from: Stream;
  readonly to: Stream;
  readonly kind: LinkKind;
  /** An earlier link is shared, so `from` is not this run's alone. */
  readonly isBehindShared?: boolean;
}

/** The streams that we made. */
export const ownStreams = new WeakMap<object, OwnStream>();

/** Returns every link that leads on from a stream, the nearest first. */
export function chainFrom(first: Stream): Link[] {
  const links = linksFrom(first);
  const seen = new Set([first]);
  for (const { to, kind, isBehindShared } of links) {
    if (seen.has(to) || !isStage(to)) continue;
    seen.add(to);
    for (const link of linksFrom(to))
      links.push({ ...link, isBehindShared: isBehindShared || kind === "shared" });
  }
  return links;
}

/** Returns the links to a stream's own readers. */
export function linksFrom(from: Stream): Link[] {
  const links = pipesFrom(from);
  for (const to of ownStreams.get(from)?.derived ?? []) links.push({ from, to, kind: "derived" });
  return links;
}

/** Returns whether a link's destination serves other writers too, or lies behind one that does. */
export function isShared(link: Link): boolean {
  return link.kind === "shared" || link.isBehindShared === true;
}

/** Returns whether a stream hands on what it is given. The chain ends at any other. */
export function isStage(stream: Stream): boolean {
  if (ownStreams.has(stream)) return true;
  // minipass and streamx do not say how they are read.
  if (stream.readableFlowing === undefined) return false;
  if ("_transform" in stream) return true;
  // What a socket gives to its reader is not what was written to it. A Duplex from `compose` looks like a socket,
  // so it counts as a stage only where a client is waiting for its output.
  return !(stream instanceof Socket) && !isResponse(stream) && leadsToResponse(stream, new Set());
}

/** Returns whether all of a stream's data goes to `target`. */
export function leadsOnlyTo(stream: Stream, target: Stream): boolean {
  if (stream === target) return true;
  const links = isStage(stream) ? linksFrom(stream) : [];
  return links.length > 0 && links.every(({ to }) => leadsOnlyTo(to, target));
}

/** Returns whether anyone listens for a stream's error. Each pipe into it adds a listener that does not count. */
export function hasErrorListener(stream: Stream, chain: Link[]): boolean {
  const pipesInChain = chain.filter(({ to, kind }) => to === stream && kind !== "derived");
  const pipeCount = Math.max(pipesInChain.length, ownStreams.get(stream)?.sources.size ?? 0);
  return stream.listenerCount("error") > pipeCount;
}

function leadsToResponse(stream: Stream, seen: Set<Stream>): boolean {
  if (seen.has(stream)) return false;
  seen.add(stream);
  return isResponse(stream) || linksFrom(stream).some(({ to }) => leadsToResponse(to, seen));
}

/**
 * Returns a stream's pipes. Nothing public says where a stream is piped, or with which options, so this function
 * rests on two things inside Node: `_readableState.pipes`, and the names in {@link pipeKinds}.
 * spec/streams/links.spec.js holds both, on each version of Node.
 */
function pipesFrom(from: Stream): Link[] {
  const { _readableState } = from as { _readableState?: { pipes?: Stream[] | Stream | null } };
  // Before its release 4, the package readable-stream keeps a single destination without an array.
  const pipes = _readableState?.pipes ?? [];
  const destinations = Array.isArray(pipes) ? pipes : [pipes];
  if (destinations.length === 0) return [];
  const kinds = pipeKinds(from);
  return destinations.map((to, index) => {
    const isStdio = isStandardOutput(to);
    // Where we cannot tell, the destination is left open.
    const kind = kinds.length === destinations.length && !isStdio ? kinds[index] : undefined;
    return { from, to, kind: kind ?? "shared" };
  });
}

/**
 * Each `pipe` adds one `once("end")` listener to its source: `onend`, or `unpipe` with `{ end: false }`.
 * `pipeline` always pipes with `{ end: false }`, and then adds `endFn` if it is to end the destination.
 */
function pipeKinds(source: Stream): LinkKind[] {
  const kinds: LinkKind[] = [];
  for (const wrapper of source.rawListeners("end")) {
    const name = (wrapper as { listener?: () => void }).listener?.name;
    if (name === "onend") kinds.push("pipe");
    if (name === "unpipe") kinds.push("shared");
    if (name === "endFn" && kinds.at(-1) === "shared") kinds[kinds.length - 1] = "pipeline";
  }
  return kinds;
}

/** Recognises stdout and stderr, which Node never ends. */
export function isStandardOutput(stream: object): boolean {
  return stream === process.stdout || stream === process.stderr;
}
