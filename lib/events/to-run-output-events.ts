import { abortError } from "./errors.js";
import { bufferLimit, EventQueue } from "./event-queue.js";
import { RunWatcher } from "./run-watcher.js";
import type {
  AnyAgent,
  LiveEvent,
  RunErrorEvent,
  RunOutputEvent,
  RunOutputOptions,
  StreamedRun,
} from "./types.js";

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
  return queueRun(result, options ?? {}, false).events() as AsyncGenerator<
    RunOutputEvent<TAgent, TOptions>,
    void
  >;
}

/** Starts queueing a run for one consumer. With `emitErrors` a failure is the last event, not a throw. */
export function queueRun(
  result: StreamedRun,
  options: RunOutputOptions,
  emitErrors: boolean,
): EventQueue<RunOutputEvent | RunErrorEvent> {
  const queue = new EventQueue<RunOutputEvent | RunErrorEvent>(bufferLimit(options));
  const run = new RunWatcher(result);
  queue.follow(run, selectEvents(options));
  run.ended.then((last) => {
    if (last.type === "error" && !emitErrors) return queue.end(last.error);
    queue.push(last);
    queue.end();
  });
  queue.onLeave(() => run.cancel(abortError("The run was cancelled because its consumer left.")));
  return queue;
}

/** Returns a filter that passes the live events that `options` asks for. */
export function selectEvents(options: RunOutputOptions): (event: LiveEvent) => LiveEvent | undefined {
  const wanted: Record<LiveEvent["type"], boolean | undefined> = {
    text_delta: true,
    agent_updated: options.emitAgentUpdates,
    tool_call: options.emitToolCalls,
    tool_output: options.emitToolOutputs,
    reasoning_delta: options.emitReasoning,
    message_start: options.emitMessageStarts,
  };
  return (event) => (wanted[event.type] ? event : undefined);
}
