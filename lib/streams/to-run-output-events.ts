import { Readable } from "node:stream";
import { snapshot } from "../records/encode-value.js";
import { type RunOptions, readRun } from "../run/read-run.js";
import { iterate, type Source } from "../run/source.js";
import { printStack } from "../sdk/errors.js";
import type { AnyAgent, Enabled, RunErrorEvent, RunOutputEvent, StreamedRun } from "../sdk/events.js";
import type { Boundary } from "../wire/records.js";
import { chainFrom, failed, follow, isUnread, type Link, shortcut, soleDestination } from "./chain.js";

/** Options of `toRunOutputEvents` and `toRunOutputReadable`. */
export interface RunEventOptions<TAgent extends AnyAgent = AnyAgent> extends RunOptions<TAgent> {
  /** Ends a failed run normally, on `{ type: "error", error }`, in place of a throw. @defaultValue false */
  emitErrors?: boolean;
}

/** The events that `TOptions` lets through, with the error event where it asks for that. */
export type EventOf<TAgent extends AnyAgent, TOptions> =
  RunOutputEvent<TAgent, TOptions> | Enabled<TOptions, "emitErrors", RunErrorEvent>;

/** Any event of a loop or a Readable. */
export type Event = RunOutputEvent | RunErrorEvent;

/** A loop that is waiting is handed its event, which spares the two ticks that a `push` schedules. */
type Loop = Source<Event> & { handed: Event[]; isWaiting?: boolean; onWait?(): void };
/** By event: the first link of its chain, which a Transform joins when no pipe leads to it, and its boundaries. */
export const labels = new WeakMap<object, { first: Link; boundaries: Boundary[] | undefined }>();

/**
 * Turns a streamed run into text deltas, the live events that `options` asks for, and one `completed`.
 *
 * A failed run throws its error after every earlier event, and an aborted one throws an `AbortError`.
 * Leaving the loop cancels the run at once. Call this straight after `run`: it starts reading right away.
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputEvents<
  TAgent extends AnyAgent,
  const TOptions extends RunEventOptions<TAgent> = object,
>(
  result: StreamedRun<TAgent>,
  options?: TOptions & RunEventOptions<TAgent>,
): AsyncGenerator<EventOf<TAgent, TOptions>, void> {
  const loop: Loop = { handed: [], ended: false, onReadable() {}, read, close: () => readable.destroy() };
  const readable = openReadable(result, { ...options, holdText: options?.holdText ?? false }, loop);
  const end = (error?: Error) => loop.ended || Object.assign(loop, { ended: true, error }).onReadable();
  readable.pause().on("error", end).on("close", end);
  return iterate(loop) as AsyncGenerator<EventOf<TAgent, TOptions>, void>;

  function read(): Event | undefined {
    loop.isWaiting = loop.handed.length + readable.readableLength === 0;
    if (loop.isWaiting) loop.onWait?.();
    return loop.handed.pop() ?? readable.read() ?? undefined;
  }
}

/** Reads a run into a Readable, which is the first link of a chain. Destroying it cancels the run. */
export function openReadable(result: StreamedRun, options: RunEventOptions, loop?: Loop): Readable {
  let reported: Error | undefined;
  let close: (() => void) | undefined; // waits for an empty buffer, or a destroy could leave `pipeline` hanging
  // The consumer gets the first error itself, so only the others are printed.
  const onError = (error: Error) => run.handled.then(() => error === reported || printStack(error));
  const { run, finish } = readRun(result, { ...options, onError: options.onError ?? onError }, { add, end });
  // At a high-water mark of 1, `read` is called only as the buffer runs empty.
  const readable = new Readable({ objectMode: true, highWaterMark: 1, read });
  const first = follow(readable, { isOwned: true, isPrompt: true, run });
  if (loop) loop.onWait = read;
  void finish();
  return readable;

  function add(given: Event, boundaries?: Boundary[]): number {
    if (shortcut(first)?.takeNow?.(given, boundaries) || readable.destroyed) return 0;
    // When no code of the user's sees the events, they may wait as copies.
    const event = soleDestination(first)?.takeNow ? withOutputCopied(given) : given;
    first.shortcut = undefined;
    labels.set(event, { first, boundaries });
    if (loop?.isWaiting) Object.assign(loop, { isWaiting: false }).handed.push(event);
    else readable.push(event);
    loop?.onReadable();
    return readable.readableLength;
  }

  function end(event: Event, boundaries?: Boundary[]): void {
    if (readable.destroyed) return;
    reported = event.type === "error" ? event.error : undefined;
    const error = options.emitErrors ? undefined : reported;
    if (!error) add(event, boundaries);
    const settle = () => (error && !first.isLost ? readable.destroy(error) : readable.push(null));
    close = error ? () => failed(first, error).then(settle) : settle;
    if (readable.readableLength === 0 || (error && chainFrom(first).some(isUnread))) read();
  }

  function read(): void {
    if (loop && !loop.isWaiting) return;
    close?.();
    close = undefined;
  }
}

/** A tool may change the object that it returned while the event waits for a slow destination. */
function withOutputCopied<TEvent extends Event>(event: TEvent): TEvent {
  if (event.type === "tool_output") return { ...event, output: snapshot(event.output) };
  const inner = event.type === "tool_progress" && event.event;
  return inner ? { ...event, event: withOutputCopied(inner) } : event;
}
