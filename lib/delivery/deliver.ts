import type { Readable } from "node:stream";
import { abortError, toError } from "../events/errors.js";
import { bufferLimit, EventQueue } from "../events/event-queue.js";
import { RunWatcher } from "../events/run-watcher.js";
import { selectEvents } from "../events/to-run-output-events.js";
import type { AnyAgent, LastEvent, LiveEvent, RunOutputOptions, StreamedRun } from "../events/types.js";
import { checkCallbacks, eventEncoder, type NdjsonOptions } from "../ndjson/create-ndjson-transform.js";
import { Heartbeat, heartbeatDelay } from "./heartbeat.js";
import type { RunLogEntry } from "./log-records.js";
import { type RunOutcome, toOutcome } from "./outcome.js";
import { Log, type RunLog } from "./run-log.js";
import { toLines } from "./to-lines.js";

/** Options of `sendNdjson` and `toNdjsonResponse`. */
export interface SendOptions<TAgent extends AnyAgent = AnyAgent>
  extends RunOutputOptions,
    NdjsonOptions,
    RunLogEntry {
  /** Writes `{"type":"heartbeat"}` after this long without a line; 0 turns it off. @defaultValue 15,000 */
  heartbeatMs?: number;
  /** Called once, and awaited before the last line. If it throws, the last line is an error. */
  onEnd?(outcome: RunOutcome<TAgent>): unknown;
  /** Called for a failed run, and with the error of `onEnd`, `map` or `log`. By default it prints the stack. */
  onError?(error: Error): unknown;
  /** Lets the run finish for `onEnd` and `log` after the client has left. @defaultValue false */
  continueOnDisconnect?: boolean;
  /** Also writes the run to this log, with the log's own events and `map`. */
  log?: RunLog;
}

/** The headers of every response. The last three keep caches, proxies and browsers from holding lines back. */
export const HEADERS = {
  "Content-Type": "application/x-ndjson; charset=utf-8",
  "Cache-Control": "no-store, no-transform",
  "X-Accel-Buffering": "no",
  "X-Content-Type-Options": "nosniff",
};

/** One run on its way to one client. */
export interface Delivery {
  /** Whole lines, ending on one `completed` or `error`. It never errors. */
  body: Readable;
  /** Says that the client has gone. */
  leave(): void;
  /** Resolves once `onEnd` is done and the body is closed. It never rejects. */
  outcome: Promise<RunOutcome>;
}

/** Everything about serving a run that does not depend on the kind of response. */
export function deliver(result: StreamedRun, options: SendOptions, method?: string): Delivery {
  const { onEnd, onError = printStack } = options;
  checkCallbacks({ onEnd, onError });
  const delay = heartbeatDelay(options.heartbeatMs);
  const toJson = eventEncoder(options);
  const queue = new EventQueue<LiveEvent | LastEvent>(bufferLimit(options));
  const record = options.log && Log.recorder(options.log, options);

  // Claimed only now, so that a bad option leaves the run readable.
  const run = new RunWatcher(result);
  const logged = record?.(run).then(() => undefined, toError);
  queue.follow(run, selectEvents(options));

  /** Everything that went wrong, each told to `onError` once. The client hears of the first. */
  const errors: Error[] = [];
  const fail = (error: Error): void => {
    if (errors.includes(error)) return;
    errors.push(error);
    run.cancel(error);
    Promise.resolve(error).then(onError).catch(printStack);
  };

  const lines = toLines(queue, { toJson, onFault: fail });
  const body = lines.pipe(new Heartbeat(delay));
  const closed = new Promise((resolve) => body.once("close", resolve));

  let left: Error | undefined;
  const leave = (): void => {
    lines.destroy();
    body.destroy();
    if (options.continueOnDisconnect && method !== "HEAD") return;
    left ??= abortError("The run was cancelled because its client left.");
    run.cancel(left);
  };

  const finish = async (): Promise<RunOutcome> => {
    const ending = await run.ended;
    const last = (): LastEvent => (errors[0] ? { type: "error", error: errors[0] } : ending);
    const outcome = (): RunOutcome =>
      ending.type === "error" && errors.length === 0 ? { status: "disconnected" } : toOutcome(last());

    if (ending.type === "error" && ending.error !== left) fail(ending.error);
    const logError = await logged;
    if (logError) fail(logError);
    try {
      await onEnd?.(outcome());
    } catch (thrown) {
      fail(toError(thrown));
    }
    body.stop();
    queue.push(last());
    queue.end();
    await closed;
    return outcome();
  };

  if (method === "HEAD") leave();
  return { body, leave, outcome: finish() };
}

/** `console.error(error)` would print an SDK error's `state`, with the run's context and input. */
function printStack(thrown: unknown): void {
  const error = toError(thrown);
  console.error(error.stack ?? String(error));
}
