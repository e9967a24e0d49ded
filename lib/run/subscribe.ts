import { tooSlowError } from "../sdk/errors.js";
import type { LiveEvent, RunOutputOptions } from "../sdk/events.js";
import type { Listener, WatchedRun } from "./watched-run.js";

/** Where one consumer's events wait. The SDK never slows the model, so they have to wait somewhere. */
export interface Subscriber {
  /** The most unread events to hold. */
  limit: number;
  wants(event: LiveEvent): boolean;
  add: Listener;
  unread(): number;
}

/** Feeds a subscriber, and cancels the run once it has too many events unread. */
export function subscribe(run: WatchedRun, { limit, wants, add, unread }: Subscriber): void {
  let overflowed = false;
  run.listen((event, time) => {
    if (overflowed || !wants(event)) return;
    add(event, time);
    overflowed = unread() > limit && run.fail(tooSlowError(limit));
  });
}

/** Returns the test for the live events that `options` asks for. It holds inside sub-agents too. */
export function selectEvents(options: RunOutputOptions): (event: LiveEvent) => boolean {
  const wanted: Record<LiveEvent["type"], boolean | undefined> = {
    text_delta: true,
    agent_updated: options.emitAgentUpdates,
    tool_call: options.emitToolCalls,
    tool_output: options.emitToolOutputs,
    reasoning_delta: options.emitReasoning,
    message_start: options.emitMessageStarts,
    citation: options.emitCitations,
    tool_progress: options.emitToolProgress,
  };
  return function wants(event): boolean {
    if (!wanted[event.type]) return false;
    if (event.type !== "tool_progress") return true;
    return event.event ? wants(event.event) : event.delta === undefined || Boolean(wanted.tool_call);
  };
}
