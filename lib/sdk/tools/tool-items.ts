import type { AgentInputItem, RunItem } from "@openai/agents";
import { nameOf, type ToolCall, type ToolKind } from "../../wire/tool-calls.js";
import { parseArguments } from "../parse-arguments.js";

type HostedCall = Extract<AgentInputItem, { type: "hosted_tool_call" }>;
type SearchItem = Extract<AgentInputItem, { type: "tool_search_call" | "tool_search_output" }>;

const MCP_MESSAGES = new Set(["mcp_list_tools", "mcp_approval_request", "mcp_approval_response"]);
/** The inputs of a file search, a code interpreter and an image generation. */
const HOSTED_INPUTS = new Set(["queries", "code", "revised_prompt"]);

/** Describes a call item of any kind; `undefined` for every other item. */
export function readCall(raw: AgentInputItem): ToolCall | undefined {
  switch (raw.type) {
    case "function_call":
      return call("function", raw.callId, parseArguments(raw.arguments), raw.name, raw.namespace);
    case "hosted_tool_call":
      return call("hosted", raw.id ?? "", hostedArguments(raw), raw.providerData?.name ?? raw.name);
    case "computer_call":
      return call("computer", raw.callId, raw.actions ?? raw.action);
    case "shell_call":
      return call("shell", raw.callId, raw.action);
    case "apply_patch_call":
      return call("apply_patch", raw.callId, raw.operation);
    case "program":
      return call("program", raw.callId, raw.code);
    case "tool_search_call":
      return call("tool_search", searchId(raw), parseArguments(raw.arguments));
  }
}

/** Describes a result item, or a hosted call, which is its own result; `undefined` for every other item. */
export function readResult(raw: AgentInputItem): { call: ToolCall; output: unknown } | undefined {
  switch (raw.type) {
    case "function_call_result":
      return {
        call: call("function", raw.callId, undefined, raw.name, raw.namespace),
        output: unwrapText(raw.output),
      };
    case "hosted_tool_call":
      return { call: call("hosted", raw.id ?? ""), output: hostedOutput(raw) };
    case "computer_call_result":
      return { call: call("computer", raw.callId), output: raw.output.data };
    case "shell_call_output":
      return { call: call("shell", raw.callId), output: raw.output };
    case "apply_patch_call_output":
      return { call: call("apply_patch", raw.callId), output: raw.output };
    case "program_output":
      return { call: call("program", raw.callId), output: raw.output };
    case "tool_search_output":
      return { call: call("tool_search", searchId(raw)), output: raw.tools };
  }
}

/** The SDK presents MCP listings and approval messages as hosted calls, though no tool runs. */
export function isMcpMessage(raw: AgentInputItem): boolean {
  return raw.type === "hosted_tool_call" && MCP_MESSAGES.has(raw.providerData?.type ?? raw.name);
}

/** Filters and guardrails replace items with copies, so an item is known by what it stands for. */
export function identify(item: RunItem): string {
  const raw = item.rawItem as AgentInputItem;
  const described = readResult(raw)?.call ?? readCall(raw);
  const agent = "agent" in item ? item.agent.name : "";
  return `${item.type}\n${agent}\n${described?.callId}`;
}

function call(
  kind: ToolKind,
  callId: string,
  args?: unknown,
  name: string = kind,
  namespace?: string,
): ToolCall {
  // A deferred tool that is in no namespace comes with its own name for one.
  const realNamespace = namespace === name ? undefined : namespace;
  return { ...nameOf({ callId, name, namespace: realNamespace, kind }), arguments: args };
}

function hostedArguments(raw: HostedCall): unknown {
  const data = raw.providerData ?? {};
  const inputs = Object.entries(data).filter(([key]) => HOSTED_INPUTS.has(key));
  const mcpArguments = parseArguments(raw.arguments ?? data.arguments);
  return mcpArguments ?? data.action ?? Object.fromEntries(inputs);
}

function hostedOutput({ output, providerData: data = {} }: HostedCall): unknown {
  if (data.error) return { error: data.error };
  // A provider may send `null` for none.
  return output ?? data.results ?? data.outputs ?? undefined;
}

function searchId(raw: SearchItem): string {
  return raw.providerData?.call_id ?? raw.providerData?.callId ?? raw.call_id ?? raw.callId ?? raw.id ?? "";
}

function unwrapText(output: Extract<AgentInputItem, { type: "function_call_result" }>["output"]): unknown {
  return typeof output === "object" && "type" in output && output.type === "text" ? output.text : output;
}

/** Returns the history item that gives a function call this text as its result. */
export function resultOf(
  { callId, name, namespace }: AgentInputItem & { type: "function_call" },
  text: string,
): AgentInputItem {
  return {
    type: "function_call_result",
    callId,
    name,
    ...(namespace && { namespace }),
    status: "completed",
    output: { type: "text", text },
  };
}
