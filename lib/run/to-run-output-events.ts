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

/** How the generator ends for a stream. */
interface StreamEndings {
  /** A failure is the last event, and not a throw. */
  emitErrors?: boolean;
  /** A read that is pending when the consumer leaves throws, instead of saying that the run is done. */
  failPendingRead?: boolean;
}

/** Returns the generator that both `toRunOutputEvents` and `toRunOutputReadable` hand out. */
export function generateEvents(
  result: StreamedRun,
  options: RunOutputOptions,
  endings: StreamEndings = {},
): AsyncGenerator<Event, void> {
  const inbox = cancelIfRefused(result, () => new Inbox(bufferLimit(options), selectEvents(options)));
  // A loop does not wait for tools.
  const run = WatchedRun.of(result, 0);
  run.listen(inbox);
  void run.ended.then((ending) => inbox.add(toLastEvent(ending)));
  return onLeave(inbox.read(endings), () => {
    inbox.leave();
    run.abort("disconnected", "its consumer left");
  });
}

/** The events that a generator has yet to yield. */
class Inbox extends Subscriber {
  #queue = new Queue<Event>();
  #hasLeft = false;
  #wake: (() => void) | undefined;

  add(event: Event): number {
    if (!this.#hasLeft) this.#queue.push(event);
    this.#wake?.();
    this.#wake = undefined;
    return this.#queue.size;
  }

  leave(): void {
    this.#hasLeft = true;
    this.#queue = new Queue();
    this.#wake?.();
  }

  async *read({ emitErrors, failPendingRead }: StreamEndings): AsyncGenerator<Event, void> {
    while (!this.#hasLeft) {
      const event = this.#queue.shift();
      if (!event) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
        continue;
      }
      if (event.type === "error" && !emitErrors) throw event.error;
      yield event;
      if (event.type === "completed" || event.type === "error") return;
    }
    if (failPendingRead) throw abortError("The stream was destroyed before the run's last event.");
  }
}
