import type { AgentInputItem, RunItem } from "@openai/agents";
import { type ExtractedToolCall, nameOf, type ToolCall, type ToolStatus } from "../../protocol/tool-calls.js";
import type { AnyAgent, ToolCallEvent, ToolOutputEvent } from "../events.js";
import { isMcpMessage, readCall, readResult } from "./tool-items.js";
import { isPlaceholder, statusOf } from "./tool-status.js";

/** Run items that look like calls inside: handoffs, and the approval that repeats its call. */
const NOT_TOOLS = new Set(["handoff_call_item", "handoff_output_item", "tool_approval_item"]);
/** A hosted call that was left with one of these may come once more, with its result. */
const UNSETTLED = new Set<unknown>(["in_progress", "searching", "interpreting", "generating", "calling"]);

/** Each finished call's result item. It is the `rawItem` of the call's `tool_output`, and so links the two. */
export const resultItems = new WeakMap<ExtractedToolCall, object>();

/** Matches outputs to calls, one item at a time. */
export class ToolPairing {
  /** Every call so far, in call order. */
  readonly calls: ExtractedToolCall[] = [];
  /** The calls that may yet get an output, oldest first under each key. */
  readonly #open = new Map<string, ExtractedToolCall[]>();
  readonly #handoffs = new Set<string>();

  /**
   * Takes the next item and returns the events that it amounts to. A hosted call gives two.
   * @param knownStatus overrules what the item says.
   */
  add(item: AgentInputItem | RunItem, knownStatus?: ToolStatus): (ToolCallEvent | ToolOutputEvent)[] {
    const rawItem = ("rawItem" in item ? item.rawItem : item) as AgentInputItem;
    const agent = "agent" in item ? item.agent : undefined;
    const call = readCall(rawItem);
    if (call && item.type === "handoff_call_item") this.#handoffs.add(keyOf(call, agent));
    if (NOT_TOOLS.has(item.type ?? "") || isMcpMessage(rawItem)) return [];
    const events: (ToolCallEvent | ToolOutputEvent)[] = [];

    const isRepeat = call?.kind === "hosted" && this.#open.has(keyOf(call, agent));
    if (call && !isRepeat) {
      this.#wait(this.#record(call), agent);
      events.push({ type: "tool_call", item: { ...call, rawItem } });
    }

    const result = readResult(rawItem);
    if (!result || isPlaceholder(rawItem, result.output)) return events;
    const waiting = this.#close(result.call, agent);
    // Of several handoffs at once the SDK takes one, and answers the others as if they were tools.
    if (!waiting && this.#handoffs.has(keyOf(result.call, agent))) return events;

    const entry = waiting ?? this.#record(result.call);
    const output = item.type === "tool_call_output_item" ? item.output : result.output;
    const status = knownStatus ?? statusOf(item, rawItem, result.output);
    Object.assign(entry, { hasOutput: true }, output !== undefined && { output }, status && { status });
    resultItems.set(entry, rawItem);
    if (rawItem.type === "hosted_tool_call" && rawItem.id && UNSETTLED.has(rawItem.status)) {
      this.#wait(entry, agent);
    }
    if (isRepeat && output === undefined) return events;
    const described = { ...nameOf(entry), arguments: entry.arguments, rawItem };
    return [...events, { type: "tool_output", item: described, output, status: status ?? "ok" }];
  }

  #record(call: ToolCall): ExtractedToolCall {
    const entry = { ...call, hasOutput: false };
    this.calls.push(entry);
    return entry;
  }

  #wait(entry: ExtractedToolCall, agent?: AnyAgent): void {
    const key = keyOf(entry, agent);
    const waiting = this.#open.get(key) ?? [];
    waiting.push(entry);
    this.#open.set(key, waiting);
  }

  #close(result: ToolCall, agent?: AnyAgent): ExtractedToolCall | undefined {
    const key = keyOf(result, agent);
    const waiting = this.#open.get(key) ?? [];
    const match = waiting.findIndex(({ callId }) => callId === result.callId);
    const [oldest] = waiting.splice(Math.max(match, 0), 1);
    if (waiting.length === 0) this.#open.delete(key);
    return oldest;
  }
}

/** A search that the server ran shares no id with its output, so searches wait in one line. */
function keyOf({ kind, callId }: ToolCall, agent?: AnyAgent): string {
  return `${kind}\n${agent?.name}\n${kind === "tool_search" ? "" : callId}`;
}
