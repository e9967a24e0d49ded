import { onLeave } from "../client/on-leave.js";
import { cancelIfRefused } from "../sdk/claim.js";
import { abortError } from "../sdk/errors.js";
import type {
  AnyAgent,
  RunErrorEvent,
  RunOutputEvent,
  RunOutputOptions,
  StreamedRun,
} from "../sdk/events.js";
import { bufferLimit } from "./options.js";
import { toLastEvent } from "./outcome.js";
import { Queue } from "./queue.js";
import { Subscriber, selectEvents } from "./subscriber.js";
import { WatchedRun } from "./watched-run.js";

/**
 * Turns a streamed run into text deltas, the live events that `options` asks for, and one `completed`.
 *
 * A failed run throws its error after every earlier event, and an aborted one throws an `AbortError`.
 * Leaving the loop cancels the run at once. Call this straight after `run`: it starts reading right away.
 *
 * @throws TypeError if `result` is not a streamed result, or already has a reader.
 */
export function toRunOutputEvents<TAgent extends AnyAgent, const TOptions extends RunOutputOptions = object>(
  result: StreamedRun<TAgent>,
  options?: TOptions,
): AsyncGenerator<RunOutputEvent<TAgent, TOptions>, void> {
  return generateEvents(result, options ?? {}) as AsyncGenerator<RunOutputEvent<TAgent, TOptions>, void>;
}

type Event = RunOutputEvent | RunErrorEvent;

/** What a Readable needs of the generator that a loop does not. */
interface ForStream {
  /** A failure is the last event, and not a throw. */
  emitErrors?: boolean;
}

/** The most events that a stream's generator is left asleep for, within one burst. */
const BURST_SIZE = 64;

/** Returns the generator that both `toRunOutputEvents` and `toRunOutputReadable` hand out. */
export function generateEvents(
  result: StreamedRun,
  options: RunOutputOptions,
  forStream?: ForStream,
): AsyncGenerator<Event, void> {
  const inbox = cancelIfRefused(result, () => new Inbox(options, forStream));
  // A loop does not wait for tools.
  const run = WatchedRun.of(result, 0);
  run.listen(inbox);
  void run.ended.then((ending) => inbox.add(toLastEvent(ending)));
  return onLeave(inbox.read(), () => {
    inbox.leave();
    run.abort("disconnected", "its consumer left");
  });
}

/** The events that a generator has yet to yield. */
class Inbox extends Subscriber {
  readonly #forStream: ForStream | undefined;
  readonly #burstSize: number;
  #queue = new Queue<Event>();
  #hasLeft = false;
  #resume: (() => void) | undefined;

  constructor(options: RunOutputOptions, forStream: ForStream | undefined) {
    const limit = bufferLimit(options);
    super(limit, selectEvents(options));
    this.#forStream = forStream;
    // A loop gets each event at once, so that it can break in time. For a stream, waking once a burst saves promises.
    this.#burstSize = forStream ? Math.min(BURST_SIZE, limit / 2) : 0;
  }

  add(event: Event): number {
    if (!this.#hasLeft) this.#queue.push(event);
    if (this.#queue.size > this.#burstSize) this.#wake();
    else if (this.#queue.size === 1 && this.#resume) process.nextTick(this.#wake);
    return this.#queue.size;
  }

  leave(): void {
    this.#hasLeft = true;
    this.#queue = new Queue();
    this.#wake();
  }

  async *read(): AsyncGenerator<Event, void> {
    while (!this.#hasLeft) {
      const event = this.#queue.shift();
      if (!event) {
        await new Promise<void>((resolve) => {
          this.#resume = resolve;
        });
        continue;
      }
      if (event.type === "error" && !this.#forStream?.emitErrors) throw event.error;
      yield event;
      if (event.type === "completed" || event.type === "error") return;
    }
    // Readable.from takes a finished read for the end even after destroy(), and a cut-off pipeline would succeed.
    if (this.#forStream) throw abortError("The stream was destroyed before the run's last event.");
  }

  readonly #wake = (): void => {
    this.#resume?.();
    this.#resume = undefined;
  };
}
