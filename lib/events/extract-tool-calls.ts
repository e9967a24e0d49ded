import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ExtractedToolCall, ToolCall } from "./terms.js";
import { isMcpMessage, readCall, readResult } from "./tool-items.js";
import type { AnyAgent, ToolCallEvent, ToolOutputEvent } from "./types.js";

/**
 * Lists the tool calls in history items or run items, in call order, each with its output.
 * An output with no call is kept. History shows a handoff as a function call; run items tell them apart.
 */
export function extractToolCalls(items: readonly (AgentInputItem | RunItem)[]): ExtractedToolCall[] {
  if (!Array.isArray(items)) {
    throw new TypeError("extractToolCalls takes an array, such as result.history or result.newItems.");
  }
  const pairing = new ToolPairing();
  for (const item of items) pairing.add(item);
  return pairing.calls;
}

/** Run items that look like calls inside: handoffs, and the approval that repeats its call. */
const NOT_TOOLS = new Set(["handoff_call_item", "handoff_output_item", "tool_approval_item"]);

/** Matches outputs to calls, one item at a time. */
export class ToolPairing {
  /** Every call so far, in call order. */
  readonly calls: ExtractedToolCall[] = [];
  /** The calls that have no output yet, oldest first under each key. */
  readonly open = new Map<string, { agent?: AnyAgent; call: ExtractedToolCall }[]>();

  /** Takes the next item and returns the events that it amounts to. A finished hosted call gives two. */
  add(item: AgentInputItem | RunItem): (ToolCallEvent | ToolOutputEvent)[] {
    const rawItem = ("rawItem" in item ? item.rawItem : item) as AgentInputItem;
    if (NOT_TOOLS.has(item.type ?? "") || isMcpMessage(rawItem)) return [];
    const agent = "agent" in item ? item.agent : undefined;
    const events: (ToolCallEvent | ToolOutputEvent)[] = [];

    const call = readCall(rawItem);
    // A hosted call that was still running comes again, as its own result.
    if (call && !(call.kind === "hosted" && this.open.has(keyOf(call, agent)))) {
      const key = keyOf(call, agent);
      const waiting = this.open.get(key) ?? [];
      waiting.push({ agent, call: this.#record(call) });
      this.open.set(key, waiting);
      events.push({ type: "tool_call", item: { ...call, rawItem } });
    }

    const result = readResult(rawItem);
    if (result) {
      const output = item.type === "tool_call_output_item" ? item.output : result.output;
      const answered = this.#close(result.call, agent) ?? this.#record(result.call);
      const { hasOutput: _, ...description } = answered;
      answered.hasOutput = true;
      if (output !== undefined) answered.output = output;
      events.push({ type: "tool_output", item: { ...description, rawItem }, output });
    }
    return events;
  }

  #record(call: ToolCall): ExtractedToolCall {
    const entry = { ...call, hasOutput: false };
    this.calls.push(entry);
    return entry;
  }

  #close(result: ToolCall, agent?: AnyAgent): ExtractedToolCall | undefined {
    const key = keyOf(result, agent);
    const waiting = this.open.get(key) ?? [];
    const match = waiting.findIndex(({ call }) => call.callId === result.callId);
    const [oldest] = waiting.splice(Math.max(match, 0), 1);
    if (waiting.length === 0) this.open.delete(key);
    return oldest?.call;
  }
}

/** A search that the server ran shares no id with its output, so searches wait in one line. */
function keyOf({ kind, callId }: ToolCall, agent?: AnyAgent): string {
  return `${kind}\n${agent?.name}\n${kind === "tool_search" ? "" : callId}`;
}
