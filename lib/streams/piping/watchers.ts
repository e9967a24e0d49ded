import type { Stream } from "./destinations.js";
import { leadsOnlyTo, type OwnStream } from "./links.js";

/** By stream: those of ours that come before it in a chain, and are still open. */
export const watchers = new WeakMap<Stream, Set<OwnStream>>();

/** Returns the Readables whose events reach a stream by pipes. */
export function readablesBefore(stream: Stream): OwnStream[] {
  return [...(watchers.get(stream) ?? [])].filter(({ queue }) => queue);
}

/** Returns the Readables whose events go to this stream and to no other branch. */
export function readablesOnlyFor(stream: Stream): OwnStream[] {
  return readablesBefore(stream).filter((readable) => leadsOnlyTo(readable.stream, stream));
}
