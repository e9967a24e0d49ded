import { Readable } from "node:stream";
import { snapshot } from "../records/encode-value.js";
import { iterate } from "../run/source.js";
import { abortError } from "../sdk/errors.js";
import type { AnyAgent, LiveEvent, StreamedRun } from "../sdk/events.js";
import { delivered, type Pipes, trackPipes } from "./pipes.js";
import {
  type Event,
  type EventOf,
  type Origin,
  openEvents,
  origins,
  type RunEventOptions,
} from "./to-run-output-events.js";
import { OutputTransform } from "./transforms.js";

/** Options of {@link toRunOutputReadable}. */
export type RunOutputReadableOptions<TAgent extends AnyAgent = AnyAgent> = RunEventOptions<TAgent>;

/** An object-mode Readable whose events are typed in a `for await`. */
export type RunOutputReadable<TEvent = Event> = {
  [Symbol.asyncIterator](): AsyncIterableIterator<TEvent>;
} & Readable;

/** The methods that return another Readable, which learns that it was destroyed only at its next event. */
const OPERATORS = ["map", "filter", "flatMap", "drop", "take"] as const;

/**
 * Returns a run's output events as an object-mode Readable. The run's error destroys it once every earlier event
 * has been delivered. Destroying it, or losing its last destination, cancels the run at once.
 *
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputReadable<
  TAgent extends AnyAgent,
  const TOptions extends RunEventOptions<TAgent> = object,
>(
  result: StreamedRun<TAgent>,
  options?: TOptions & RunEventOptions<TAgent>,
): RunOutputReadable<EventOf<TAgent, TOptions>> {
  const events = openEvents(result, options ?? {}, {
    // While the stream flows, an event need not wait for the generator, whose promises cost more than all else.
    take(event) {
      if (!readable.readableFlowing || readable.readableLength > 0) return false;
      if (!isOnlyEncoded) origins.set(event, events);
      readable.push(event);
      return true;
    },
    beforeWait: (event) => (isOnlyEncoded ? withOutputCopied(event) : event),
  });
  // Readable.from takes a finished read for the end even after destroy(), and a cut-off pipeline would succeed.
  const generator = iterate(events, () =>
    abortError("The stream was destroyed before the run's last event."),
  );
  // At a high-water mark of 1, the generator is read only when the buffer is empty, so its error discards nothing.
  const readable = Readable.from(generator, { objectMode: true, highWaterMark: 1 });
  /** The stream is piped to our Transforms alone, so no code of the user's sees its events. */
  let isOnlyEncoded = false;
  const pipes: Pipes = link(readable, events, () => {
    isOnlyEncoded = [...pipes.keys()].every((destination) => destination instanceof OutputTransform);
  });
  return readable as RunOutputReadable<EventOf<TAgent, TOptions>>;
}

/** Ties a Readable of a run's events to its destinations, and likewise each Readable that is derived from it. */
function link(readable: Readable, origin: Origin, onPipe?: () => void): Pipes {
  const pipes = trackPipes(readable, (destination) => {
    if (destination instanceof OutputTransform) destination.attach(origin, readable);
    onPipe?.();
  });
  origin.barriers.add(async () => (pipes.size > 0 ? delivered(readable, pipes) : undefined));

  beforeDestroy(readable, (error) => {
    for (const [destination, { ends }] of readable.readableEnded ? [] : pipes) {
      if (ends && destination instanceof OutputTransform) destination.inherit(readable, error);
    }
  });

  for (const name of OPERATORS) {
    readable[name] = (...args: unknown[]) => {
      const derived: Readable = Reflect.apply(Readable.prototype[name], readable, args);
      beforeDestroy(derived, () => readable.destroy());
      link(derived, origin);
      return derived;
    };
  }
  return pipes;
}

/** `Readable.from` emits neither `error` nor `close` before its pending read has ended. */
function beforeDestroy(readable: Readable, listener: (error: Error | undefined) => void): void {
  const { destroy } = readable;
  readable.destroy = (...args) => {
    if (!readable.destroyed) listener(args[0] ?? undefined);
    return destroy.apply(readable, args);
  };
}

/** A tool may change the object that it returned while the event waits for a slow destination. */
function withOutputCopied<TEvent extends Event | LiveEvent>(event: TEvent): TEvent {
  if (event.type === "tool_output") return { ...event, output: snapshot(event.output) };
  return event.type === "tool_progress" && event.event
    ? { ...event, event: withOutputCopied(event.event) }
    : event;
}
