import { tooSlowError } from "../sdk/errors.js";
import type { LiveEvent, RunEvent, RunOutputOptions } from "../sdk/events.js";
import { toolFiles } from "../sdk/tools/files.js";

/** The option that adds each type of event. */
export const EMIT_OPTIONS = {
  agent_updated: "emitAgentUpdates",
  tool_call: "emitToolCalls",
  tool_output: "emitToolOutputs",
  reasoning_delta: "emitReasoning",
  message_start: "emitMessageStarts",
  citation: "emitCitations",
  tool_progress: "emitToolProgress",
  file: "emitFiles",
  model_request: "emitModelRequests",
} as const;

/** Returns whether `options` asks for an event. The same holds inside sub-agents. */
export function isSelected(event: RunEvent, options: RunOutputOptions): event is LiveEvent {
  if (event.type === "text_delta") return true;
  if (event.type === "step_start" || event.type === "resumed" || !options[EMIT_OPTIONS[event.type]])
    return false;
  if (event.type === "file") return !toolFiles.has(event) || Boolean(options.emitToolOutputs);
  if (event.type !== "tool_progress") return true;
  return event.event
    ? isSelected(event.event, options)
    : event.delta === undefined || Boolean(options.emitToolCalls);
}

/**
 * Limits a consumer's unread events, since the SDK never slows the model. Past `limit` the run fails, and no
 * more are added.
 *
 * @param add queues an event, and returns how many are unread.
 */
export function limitUnread<TEvent, TExtra>(
  limit: number,
  fail: (error: Error) => boolean,
  add: (event: TEvent, extra?: TExtra) => number,
): (event: TEvent, extra?: TExtra) => void {
  let hasOverflowed = false;
  return (event, extra) => {
    if (!hasOverflowed && add(event, extra) > limit) hasOverflowed = fail(tooSlowError(limit));
  };
}
