import { setImmediate as nextTurn } from "node:timers/promises";
import { Queue } from "../run/queue.js";
import { type RunOptions, readRun } from "../run/read-run.js";
import type { Run } from "../run/run.js";
import { iterate, type Source } from "../run/source.js";
import { printStack } from "../sdk/errors.js";
import type { AnyAgent, Enabled, RunErrorEvent, RunOutputEvent, StreamedRun } from "../sdk/events.js";
import type { Boundary } from "../wire/records.js";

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

/** Where events come from, as the streams that they pass through know it. */
export interface Origin {
  readonly run: Run;
  /** Each resolves once a stream has delivered what it holds. The run's error waits for them. */
  readonly barriers: Set<() => Promise<void>>;
}

/** By event: its run, so that a Transform can stop that even behind a stage of the user's. */
export const origins = new WeakMap<object, Origin>();
/** By event: the boundaries that precede it, for a Transform with a protocol. */
export const boundariesBefore = new WeakMap<object, Boundary[]>();

/**
 * Turns a streamed run into text deltas, the live events that `options` asks for, and one `completed`.
 *
 * A failed run throws its error after every earlier event, and an aborted one throws an `AbortError`.
 * Leaving the loop cancels the run at once. Call this straight after `run`: it starts reading right away.
 *
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputEvents<
  TAgent extends AnyAgent,
  const TOptions extends RunEventOptions<TAgent> = object,
>(
  result: StreamedRun<TAgent>,
  options?: TOptions & RunEventOptions<TAgent>,
): AsyncGenerator<EventOf<TAgent, TOptions>, void> {
  const events = openEvents(result, { ...options, holdText: options?.holdText ?? false });
  return iterate(events) as AsyncGenerator<EventOf<TAgent, TOptions>, void>;
}

/** How a Readable takes events. */
export interface Outlet {
  /** Takes an event at once if it can. It is called only while no earlier event waits. */
  take(event: Event): boolean;
  /** Returns the event to queue in this one's place. */
  beforeWait(event: Event): Event;
}

/** Reads a run into a queue of events. Closing it cancels the run. */
export function openEvents(
  result: StreamedRun,
  options: RunEventOptions,
  outlet?: Outlet,
): Source<Event> & Origin {
  let queue: Queue<Event> | undefined = new Queue();
  /** The consumer has asked for an event, and there was none. */
  let isWaiting = false;
  let reported: Error | undefined;
  let failure: Error | undefined;

  function add(given: Event, boundaries?: Boundary[]): number {
    if (boundaries) boundariesBefore.set(given, boundaries);
    if (!queue || (isWaiting && outlet?.take(given))) return 0;
    const event = outlet?.beforeWait(given) ?? given;
    if (boundaries) boundariesBefore.set(event, boundaries);
    isWaiting = false;
    queue.push(event);
    events.onReadable();
    return queue.size;
  }

  async function failOnceDelivered(error: Error): Promise<void> {
    // The last event may still be on its way through a stage of the user's.
    if (events.barriers.size > 0) await nextTurn();
    for (const barrier of events.barriers) await barrier();
    Object.assign(events, { ended: true, error }).onReadable();
  }

  // The consumer gets the first error itself, so only the others are printed.
  const { onError = (error: Error) => run.handled.then(() => error === reported || printStack(error)) } =
    options;
  const { run, finish } = readRun(
    result,
    { ...options, onError },
    {
      add,
      end(event, boundaries) {
        if (event.type === "error" && queue) reported = event.error;
        if (event.type === "error" && !options.emitErrors) failure = event.error;
        else {
          add(event, boundaries);
          events.ended = true;
        }
        events.onReadable();
      },
    },
  );

  const events = {
    run,
    barriers: new Set<() => Promise<void>>(),
    ended: false,
    onReadable() {},
    read(): Event | undefined {
      const event = queue?.shift();
      isWaiting = !event;
      if (event) origins.set(event, events);
      else if (failure) {
        void failOnceDelivered(failure);
        failure = undefined;
      }
      return event;
    },
    close() {
      queue = undefined;
      run.abort("disconnected", "its consumer left");
    },
  };
  void finish();
  return events;
}
