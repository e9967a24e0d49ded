import { tooSlowError } from "../sdk/errors.js";
import type { LiveEvent, RunOutputOptions } from "../sdk/events.js";
import type { Listener, WatchedRun } from "./watched-run.js";

/** Tells the live events that a consumer has asked for. */
export type Selection = (event: LiveEvent) => boolean;

/** One consumer's unread events. The SDK never slows the model, so they have to wait somewhere. */
export abstract class Subscriber implements Listener {
  readonly #limit: number;
  readonly #wants: Selection;
  #hasOverflowed = false;

  /** @param limit past this many unread events, the run is cancelled. */
  constructor(limit: number, wants: Selection) {
    this.#limit = limit;
    this.#wants = wants;
  }

  onEvent(event: LiveEvent, run: WatchedRun, time?: number): void {
    if (this.#hasOverflowed || !this.#wants(event)) return;
    if (this.add(event, time) > this.#limit) this.#hasOverflowed = run.fail(tooSlowError(this.#limit));
  }

  /** Queues an event, and returns how many are unread. */
  protected abstract add(event: LiveEvent, time?: number): number;
}

const OPTIONS = {
  agent_updated: "emitAgentUpdates",
  tool_call: "emitToolCalls",
  tool_output: "emitToolOutputs",
  reasoning_delta: "emitReasoning",
  message_start: "emitMessageStarts",
  citation: "emitCitations",
  tool_progress: "emitToolProgress",
} as const;

/** Returns the selection that `options` asks for. It holds inside sub-agents too. */
export function selectEvents({ ...options }: RunOutputOptions): Selection {
  return function wants(event): boolean {
    if (event.type === "text_delta") return true;
    if (!options[OPTIONS[event.type]]) return false;
    if (event.type !== "tool_progress") return true;
    return event.event ? wants(event.event) : event.delta === undefined || Boolean(options.emitToolCalls);
  };
}
