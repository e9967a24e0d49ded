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
import { EventQueue } from "./event-queue.js";
import { bufferLimit } from "./options.js";
import { toLastEvent } from "./outcome.js";
import { selectEvents, subscribe } from "./subscribe.js";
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
  { emitErrors, failPendingRead }: StreamEndings = {},
): AsyncGenerator<RunOutputEvent | RunErrorEvent, void> {
  const limit = cancelIfRefused(result, () => bufferLimit(options));
  const run = WatchedRun.of(result, 0);
  const queue = new EventQueue<RunOutputEvent | RunErrorEvent | { type: "left" }>();
  subscribe(run, {
    limit,
    wants: selectEvents(options),
    add: (event) => queue.push(event),
    unread: () => queue.size,
  });
  void run.ended.then((ending) => queue.push(toLastEvent(ending)));

  async function* events(): AsyncGenerator<RunOutputEvent | RunErrorEvent, void> {
    for (;;) {
      const event = queue.shift();
      if (!event) await queue.pushed();
      else if (event.type === "left") break;
      else if (event.type === "error" && !emitErrors) throw event.error;
      else {
        yield event;
        if (event.type === "completed" || event.type === "error") return;
      }
    }
    if (failPendingRead) throw abortError("The stream was destroyed before the run's last event.");
  }

  return onLeave(events(), () => {
    queue.clear();
    queue.push({ type: "left" });
    run.abort("disconnected", "its consumer left");
  });
}
