import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ToolKind, ToolStatus } from "../../wire/tool-calls.js";

/** The text that the SDK puts in place of the output of a tool that was cancelled. */
export const ABORTED = "aborted";

/** What the SDK tells the model of a tool that threw, or whose arguments do not fit its schema. */
export const TOOL_ERROR = "An error occurred while running the tool. Please try again.";

/** The SDK sets no flag on a tool that throws or times out. Only these stock messages show it. */
const FAILED =
  /^(An error occurred while running the tool\. Please try again\.( Error: .*)?|Tool '.*' timed out after [\d.]+ms\.)$/s;
const NOT_RUN =
  /^(Tool execution was not approved\.|An error occurred while parsing tool arguments\. Please try again with valid JSON\.)$/;

/** Recognises the result that the SDK makes up to close a cancelled call. It is not an output. */
export function isPlaceholder(raw: AgentInputItem, output: unknown): boolean {
  switch (raw.type) {
    case "function_call_result":
    case "program_output":
      return raw.status === "incomplete" && output === ABORTED;
    case "shell_call_output":
      return raw.status === "incomplete" && raw.output[0]?.stderr === ABORTED;
    case "apply_patch_call_output":
      return raw.status === "failed" && output === ABORTED;
    default:
      return raw.type === "computer_call_result" && raw.providerData?.status === "incomplete";
  }
}

/** Returns what a function tool's text says of how it went, if it is one of the SDK's stock messages. */
export function statusInText(text: unknown): ToolStatus | undefined {
  if (typeof text !== "string") return undefined;
  return FAILED.test(text) ? "failed" : NOT_RUN.test(text) ? "not_run" : undefined;
}

/** Replaces what may be an exception's text in a failed shell's or patch's output, as the SDK does for a function. */
export function maskException(kind: ToolKind, output: unknown): unknown {
  if (kind === "apply_patch") return TOOL_ERROR;
  if (kind !== "shell" || !Array.isArray(output)) return output;
  return output.map((entry) =>
    entry?.outcome?.exitCode === null ? { ...entry, stderr: TOOL_ERROR } : entry,
  );
}

/** Returns how a tool finished. A run item always shows it; a history item may not. */
export function statusOf(
  item: AgentInputItem | RunItem,
  raw: AgentInputItem,
  output: unknown,
): ToolStatus | undefined {
  if (item.type !== "tool_call_output_item") return statusInItem(raw, output);
  if (item.executionStatus !== "executed" && runsLocally(raw, item.output)) return "not_run";
  // What is left open is a function's own output, or a shell that either threw or was rejected.
  const status = statusInItem(raw, output);
  if (raw.type === "function_call_result") return status === "failed" || isFlagged(item) ? "failed" : "ok";
  return status ?? "failed";
}

/** The `customDataExtractor` of an MCP server or a browser tool passes `isError` on. MCP also leaves it on a list of parts. */
function isFlagged({ customData, output }: Extract<RunItem, { type: "tool_call_output_item" }>): boolean {
  return customData?.isError === true || (Array.isArray(output) && Reflect.get(output, "isError") === true);
}

/** Only a tool that the SDK runs itself is ever marked as executed. A rejected shell has text for an output. */
function runsLocally({ type }: AgentInputItem, output: unknown): boolean {
  if (type === "shell_call_output") return typeof output === "string";
  return type === "function_call_result" || type === "apply_patch_call_output";
}

function statusInItem(raw: AgentInputItem, output: unknown): ToolStatus | undefined {
  switch (raw.type) {
    case "function_call_result":
      return statusInText(output);
    case "computer_call_result":
      if (raw.output.providerData?.approvalStatus === "rejected") return "not_run";
      return output === "" ? "failed" : "ok";
    case "shell_call_output":
      if (raw.output.some(({ outcome }) => outcome?.type === "timeout")) return "failed";
      return raw.output.some(({ outcome }) => outcome?.type === "exit" && outcome.exitCode === null)
        ? undefined
        : "ok";
    default: {
      if (raw.type === "apply_patch_call_output" && statusInText(output) === "not_run") return "not_run";
      // An MCP call is always "completed" outside, and has its real status inside.
      const statuses = ["status" in raw && raw.status, raw.providerData?.status];
      const failed =
        raw.providerData?.error || statuses.includes("failed") || statuses.includes("incomplete");
      return failed ? "failed" : "ok";
    }
  }
}
