import type { AgentInputItem } from "@openai/agents";
import { toError } from "../events/errors.js";
import type { ExtractedToolCall, ToolCall } from "../events/terms.js";
import { readCall } from "../events/tool-items.js";
import type { CompletedEvent, RunErrorEvent, RunOutputEvent } from "../events/types.js";
import type { CompletedRecord, ErrorRecord, RunErrorCode, RunOutputRecord } from "./records.js";

/** How much a record tells: `"public"` is for a browser, `"full"` for your own storage. */
export type Detail = "public" | "full";

const MESSAGES: Record<RunErrorCode, string> = {
  run_failed: "The run failed.",
  run_aborted: "The run was aborted.",
  guardrail_tripped: "A guardrail stopped the run.",
  max_turns: "The run reached its limit of turns.",
  consumer_too_slow: "The output was not read fast enough.",
};

/** Picks the fields of an event that may be written. An object of any other type is returned as it is. */
export function toRecord(event: RunOutputEvent | RunErrorEvent, detail: Detail): RunOutputRecord {
  switch (event.type) {
    case "text_delta":
    case "reasoning_delta":
      return { type: event.type, delta: event.delta };
    case "agent_updated":
      return { type: event.type, agent: { name: event.agent.name } };
    case "tool_call":
      return { type: event.type, item: withArguments(event.item) };
    case "tool_output":
      return { type: event.type, item: named(event.item), output: safeOutput(event.item, event.output) };
    case "completed":
      return toCompletedRecord(event, detail);
    case "error":
      return toErrorRecord(toError(event.error), detail);
    default:
      return event;
  }
}

/** Lists calls, with their arguments and outputs at full detail. */
export function toCallRecords(calls: ExtractedToolCall[], detail: Detail): CompletedRecord["toolCalls"] {
  return calls.map((call) =>
    detail === "full"
      ? { ...withArguments(call), hasOutput: call.hasOutput, output: safeOutput(call, call.output) }
      : { ...named(call), hasOutput: call.hasOutput },
  );
}

function toCompletedRecord(event: CompletedEvent, detail: Detail): CompletedRecord {
  return {
    type: "completed",
    finalOutput: event.finalOutput,
    structuredOutput: event.structuredOutput,
    finishReason: event.finishReason,
    lastAgent: { name: event.lastAgent.name },
    toolCalls: toCallRecords(event.toolCalls, detail),
    interruptions: event.interruptions.flatMap(({ rawItem }) => readCall(rawItem as AgentInputItem) ?? []),
    ...(detail === "full" && { history: event.history.map(safeHistoryItem), usage: event.usage }),
  };
}

function toErrorRecord(error: Error, detail: Detail): ErrorRecord {
  const code = codeOf(error);
  const told = detail === "full" ? { name: error.name, message: error.message } : { message: MESSAGES[code] };
  return { type: "error", error: { code, ...told } };
}

/** Goes by name, because the SDK's ESM and CommonJS builds have separate classes. */
function codeOf(error: Error & { error?: Error }): RunErrorCode {
  if (error.name === "AbortError") return "run_aborted";
  if (error.name === "MaxTurnsExceededError") return "max_turns";
  if (error.name === "ConsumerTooSlowError") return "consumer_too_slow";
  // A tool's guardrail arrives wrapped in a ToolCallError.
  const cause = error.name === "ToolCallError" ? error.error : error;
  return /GuardrailTripwireTriggered$/.test(String(cause?.name)) ? "guardrail_tripped" : "run_failed";
}

function named({ callId, name, kind }: ToolCall): Omit<ToolCall, "arguments"> {
  return { callId, name, kind };
}

function withArguments(call: ToolCall): ToolCall {
  return { ...named(call), arguments: call.arguments };
}

function safeOutput({ kind }: ToolCall, output: unknown): unknown {
  return kind === "tool_search" && Array.isArray(output) ? output.map(safeTool) : output;
}

function safeHistoryItem(item: AgentInputItem): unknown {
  return item.type === "tool_search_output" ? { ...item, tools: item.tools.map(safeTool) } : item;
}

/** A tool search returns a hosted MCP tool whole. Its URL can hold a key just as its headers can. */
function safeTool(tool: Record<string, unknown>): unknown {
  const { type, server_label, server_description, tools } = tool;
  if (type === "mcp") return { type, server_label, server_description };
  return Array.isArray(tools) ? { ...tool, tools: tools.map(safeTool) } : tool;
}
