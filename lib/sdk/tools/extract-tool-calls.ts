import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ExtractedToolCall } from "../../wire/tool-calls.js";
import { ToolPairing } from "./tool-pairing.js";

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
