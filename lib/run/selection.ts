import { tooSlowError } from "../sdk/errors.js";
import type { LiveEvent, RunEvent, RunOutputOptions } from "../sdk/events.js";
import { toolFiles, withFilesApart } from "../sdk/tools/files.js";
import type { Boundary, ResumedBoundary } from "../wire/records.js";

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
} as const satisfies Record<Exclude<LiveEvent["type"], "text_delta">, keyof RunOutputOptions>;

/** Returns whether `options` asks for an event. The same holds inside sub-agents. */
export function isSelected(event: RunEvent, options: RunOutputOptions): event is LiveEvent {
  if (event.type === "text_delta") return true;
  if (event.type === "step_start" || event.type === "resumed") return false;
  if (!options[EMIT_OPTIONS[event.type]]) return false;
  if (event.type === "file" && toolFiles.has(event)) return Boolean(options.emitToolOutputs);
  if (event.type !== "tool_progress") return true;
  if (event.event) return isSelected(event.event, options);
  const isPieceOfArguments = event.delta !== undefined;
  return !isPieceOfArguments || Boolean(options.emitToolCalls);
}

/** Passes on the events that a reader's options ask for. */
export interface EventSelection {
  take(event: RunEvent): void;
  /** Returns the boundaries that no selected event has followed yet. */
  pendingBoundaries(): Boundary[] | undefined;
}

/** Returns a selection that gives each event to `add`, with the boundaries since the event before. */
export function selectEvents(
  options: RunOutputOptions,
  add: (event: LiveEvent, boundaries?: Boundary[]) => void,
): EventSelection {
  let pending: Boundary[] | undefined;

  function keepIfBoundary(event: RunEvent): void {
    if (event.type === "resumed") {
      pending = [withKnownCalls(event, options)];
    } else if (event.type === "step_start" || event.type === "message_start") {
      // A step or a message that gave this reader no event is replaced by the next.
      const others = pending?.filter(({ type }) => type !== event.type) ?? [];
      pending = [...others, event];
    }
  }

  return {
    take(event) {
      if (!isSelected(event, options)) return keepIfBoundary(event);
      const boundaries = pending;
      pending = undefined;
      add(options.emitFiles ? withFilesApart(event) : event, boundaries);
    },
    pendingBoundaries: () => pending,
  };
}

/** Keeps only the calls that the client was sent before the pause. By default, it was sent only those to approve. */
function withKnownCalls(boundary: ResumedBoundary, options: RunOutputOptions): ResumedBoundary {
  const sawCalls = options.emitToolCalls || options.emitToolProgress;
  const sawFinished = sawCalls || options.emitToolOutputs;
  return {
    ...boundary,
    finished: sawFinished ? boundary.finished : [],
    running: sawCalls ? boundary.running : [],
  };
}

/**
 * Limits a consumer's unread events, since the SDK never slows the model. Past `limit` the run fails, and no
 * more are added.
 *
 * @param fail returns false if the run's ending was already decided. Its last few events are then still added.
 * @param add queues an event, and returns how many are unread.
 */
export function limitUnread<TEvent>(
  limit: number,
  fail: (error: Error) => boolean,
  add: (event: TEvent, boundaries?: Boundary[]) => number,
): (event: TEvent, boundaries?: Boundary[]) => void {
  let hasOverflowed = false;
  return (event, boundaries) => {
    if (hasOverflowed) return;
    const unread = add(event, boundaries);
    if (unread > limit) hasOverflowed = fail(tooSlowError(limit));
  };
}
