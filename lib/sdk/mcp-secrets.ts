import type { AgentInputItem } from "@openai/agents";
import type { ToolCallName } from "../wire/tool-calls.js";

/** Returns a tool's output without the credentials that a tool search can put into it. */
export function scrubOutput({ kind }: ToolCallName, output: unknown): unknown {
  return kind === "tool_search" && Array.isArray(output) ? output.map(scrubTool) : output;
}

/** Returns an item of the history without the credentials that a tool search can put into it. */
export function scrubHistoryItem(item: AgentInputItem): unknown {
  return item.type === "tool_search_output" ? { ...item, tools: item.tools.map(scrubTool) } : item;
}

/** A tool search returns a hosted MCP tool whole. Its URL can hold a key just as its headers can. */
function scrubTool(tool: Record<string, unknown>): unknown {
  const { type, server_label, server_description, tools } = tool;
  if (type === "mcp") return { type, server_label, server_description };
  return Array.isArray(tools) ? { ...tool, tools: tools.map(scrubTool) } : tool;
}
