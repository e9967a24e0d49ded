import { setImmediate as nextLoopTurn } from "node:timers/promises";
import { printStack } from "../sdk/errors.js";
import type { RunErrorEvent, RunOutputEvent, StreamedRun } from "../sdk/events.js";
import type { Boundary } from "../wire/records.js";
import { Queue } from "./queue.js";
import { type RunOptions, readRun } from "./read-run.js";
import type { Run } from "./run.js";
import { iterate, type Source } from "./source.js";

/** Any event of a loop or a Readable. */
export type OutputEvent = RunOutputEvent | RunErrorEvent;

/** A stream that the events were written to. The run's error must not overtake them there. */
export interface Outlet {
  whenWritten(): Promise<void>;
}

/** The queue of each event. Events are the user's to see, so they get no field for it. */
const queues = new WeakMap<object, EventQueue>();
const boundaries = new WeakMap<object, Boundary[]>();
/** The errors that runs have ended on. `isUnprinted` is set while the default `onError` leaves one to the consumer. */
const runErrors = new WeakMap<Error, { isRecord: boolean; isUnprinted: boolean }>();

/** Returns the queue that an event came from. */
export const queueOf = (event: object) => queues.get(event);

/** Returns the boundaries that came before an event, which a protocol needs. */
export const boundariesOf = (event: object) => boundaries.get(event);

/** Returns whether a run has ended on this error. */
export const isRunError = (error: Error) => runErrors.has(error);

/** Says that a run's error has become a record, so that no code of the user's will be given its cause. */
export function noteErrorRecord(error: Error): void {
  const state = runErrors.get(error);
  if (!state || state.isRecord) return;
  state.isRecord = true;
  if (state.isUnprinted) printStack(error);
}

/** A run's unread events, and the generator that yields them. The SDK never waits, so the run is read at once. */
export class EventQueue implements Source<OutputEvent> {
  ended = false;
  error: Error | undefined;
  onReadable = (): void => {};
  /** The generator has yielded every event so far, and has been asked for the next. */
  isWaiting = false;
  /** Yields what `read` gives. Both `toRunOutputEvents` and `Readable.from` use it. */
  readonly generator = iterate<OutputEvent>(this);
  readonly outlets = new Set<Outlet>();
  readonly run: Run;
  /** Set by a Readable, which then takes a failed run's error in place of the generator. */
  onFailure: ((error: Error) => void) | undefined;
  /** Set by a Readable. Returns the event to queue, or nothing if it has passed the event on by itself. */
  bypass: ((event: OutputEvent, before: Boundary[] | undefined) => OutputEvent | undefined) | undefined;
  #events = new Queue<OutputEvent>();
  /** The error to throw once every event has been read. */
  #failure: Error | undefined;
  /** The error that the consumer is given. */
  #errorForConsumer: Error | undefined;

  constructor(result: StreamedRun, options: RunOptions & { emitErrors?: boolean | undefined }) {
    const { onError = (error) => this.#printUnlessConsumerHasIt(error), emitErrors } = options;
    const reading = readRun(
      result,
      { ...options, onError },
      {
        add: (event, before) => this.#add(event, before),
        end: (event, before) => this.#end(event, before, emitErrors),
      },
    );
    this.run = reading.run;
    void reading.finish();
  }

  /** How many events are unread. */
  get size(): number {
    return this.#events.size;
  }

  read(): OutputEvent | undefined {
    const event = this.#events.shift();
    this.isWaiting = event === undefined;
    if (this.isWaiting && this.#failure) void this.#throwWhenWritten(this.#failure);
    return event;
  }

  /** Cancels the run and drops its unread events. The generator then throws `error`, or else returns. */
  close(error?: Error): void {
    this.run.abort("disconnected", "its consumer left");
    this.#events = new Queue();
    this.#failure = undefined;
    this.#finish(error);
  }

  /** Resolves once every outlet has written what it was given. */
  async whenOutletsWritten(): Promise<void> {
    await Promise.all(Array.from(this.outlets, (outlet) => outlet.whenWritten()));
  }

  /** Notes where an event came from, for a Transform that gets it later. Returns the event. */
  noteSource(event: OutputEvent, before: Boundary[] | undefined): OutputEvent {
    queues.set(event, this);
    if (before) boundaries.set(event, before);
    return event;
  }

  #add(event: OutputEvent, before: Boundary[] | undefined): number {
    if (this.ended) return 0;
    const waiting = this.bypass ? this.bypass(event, before) : event;
    if (waiting === undefined) return 0;
    this.#events.push(this.noteSource(waiting, before));
    this.isWaiting = false;
    this.onReadable();
    return this.size;
  }

  #end(event: OutputEvent, before: Boundary[] | undefined, emitErrors: boolean | undefined): void {
    if (this.ended) return;
    if (event.type === "error") {
      this.#errorForConsumer = event.error;
      runErrors.set(event.error, { isRecord: false, isUnprinted: false });
    }
    if (event.type !== "error" || emitErrors) {
      this.#add(event, before);
      this.#finish();
    } else if (this.onFailure) {
      this.onFailure(event.error);
    } else {
      this.#failure = event.error;
      this.onReadable();
    }
  }

  async #throwWhenWritten(error: Error): Promise<void> {
    this.#failure = undefined;
    // A stream that reads ahead has not yet written the last event.
    await nextLoopTurn();
    await this.whenOutletsWritten();
    if (!this.ended) this.#finish(error);
  }

  #finish(error?: Error): void {
    this.ended = true;
    this.error ??= error;
    this.onReadable();
  }

  /** The default `onError`. The consumer is given the run's error itself, unless a Transform makes a record of it. */
  async #printUnlessConsumerHasIt(error: Error): Promise<void> {
    await this.run.handled;
    const state = error === this.#errorForConsumer ? runErrors.get(error) : undefined;
    if (state && !state.isRecord) state.isUnprinted = true;
    else printStack(error);
  }
}
