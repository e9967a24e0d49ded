import type { AgentInputItem, RunItem } from "@openai/agents";
import type { ToolKind, ToolStatus } from "../../wire/tool-calls.js";
import { warnOfSdk } from "../versions.js";
import { ABORTED, hasRewordedError, statusInText, TOOL_ERROR } from "./stock-messages.js";

type OutputItem = Extract<RunItem, { type: "tool_call_output_item" }>;
type ShellOutput = Extract<AgentInputItem, { type: "shell_call_output" }>;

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
    case "computer_call_result":
      return raw.providerData?.status === "incomplete";
    default:
      return false;
  }
}

/** Replaces what may be an exception's text in a failed shell's or patch's output, as the SDK does for a function. */
export function maskException(kind: ToolKind, output: unknown): unknown {
  if (kind === "apply_patch") return TOOL_ERROR;
  if (kind !== "shell" || !Array.isArray(output)) return output;
  return output.map((entry) =>
    entry?.outcome?.exitCode === null ? { ...entry, stderr: TOOL_ERROR } : entry,
  );
}

/** Returns how a tool finished. A run item always has a status, and a history item may not. */
export function statusOf(
  item: AgentInputItem | RunItem,
  raw: AgentInputItem,
  output: unknown,
): ToolStatus | undefined {
  if (item.type !== "tool_call_output_item") return statusInItem(raw, output);
  if (raw.type === "function_call_result") return statusOfFunction(item, raw.status, output);
  if (raw.type === "apply_patch_call_output" && wasExecuted(item) === false) return "not_run";
  // A rejected shell has text for an output. One that the provider ran has a list, and is never marked as executed.
  const isRejectedShell = raw.type === "shell_call_output" && typeof item.output === "string";
  if (isRejectedShell && !wasExecuted(item)) return "not_run";
  // Only a shell with no exit code is left without a status. It was not rejected, so it threw.
  return statusInItem(raw, output) ?? "failed";
}

function statusOfFunction(item: OutputItem, itemStatus: string, output: unknown): ToolStatus {
  // This closes a cancelled call, in other words than `isPlaceholder` knows. Its tool may have started.
  if (itemStatus === "incomplete") return "unknown";
  const hasRun = wasExecuted(item);
  if (hasRun === false) return "not_run";
  const stock = statusInText(output);
  if (stock === "failed" || isFlaggedAsError(item)) return "failed";
  // The text may as well be a guardrail's or a user's reason for turning the call down.
  if (hasRun === undefined) return stock ?? statusOfUnexplained(item);
  return hasRewordedError(item.agent) ? statusOfUnexplained(item) : "ok";
}

/** The SDK's messages are text, so any other value is one that the tool has returned. */
function statusOfUnexplained({ output }: OutputItem): ToolStatus {
  return typeof output === "string" ? "unknown" : "ok";
}

/** Returns whether the SDK has invoked the tool, or `undefined` if it no longer says so in a way that we know. */
function wasExecuted(item: OutputItem): boolean | undefined {
  if (item.executionStatus === "executed") return true;
  if (item.executionStatus === undefined && "executionStatus" in item) return false;
  warnOfSdk('no longer says whether a tool has run, so a tool that returns text has the status "unknown"');
  return undefined;
}

/** The `customDataExtractor` of an MCP server or a browser tool passes `isError` on. MCP also leaves it on a list of parts. */
function isFlaggedAsError({ customData, output }: OutputItem): boolean {
  if (customData?.isError === true) return true;
  return Array.isArray(output) && Reflect.get(output, "isError") === true;
}

function statusInItem(raw: AgentInputItem, output: unknown): ToolStatus | undefined {
  switch (raw.type) {
    case "function_call_result":
      return statusInText(output);
    case "computer_call_result":
      if (raw.output.providerData?.approvalStatus === "rejected") return "not_run";
      return output === "" ? "failed" : "ok";
    case "shell_call_output":
      return statusOfShell(raw);
    case "apply_patch_call_output":
      return statusInText(output) === "not_run" ? "not_run" : statusInFields(raw);
    default:
      return statusInFields(raw);
  }
}

/** A shell that threw and one that was rejected both have no exit code, so their items do not tell them apart. */
function statusOfShell({ output }: ShellOutput): ToolStatus | undefined {
  if (output.some(({ outcome }) => outcome?.type === "timeout")) return "failed";
  const lacksExitCode = output.some(({ outcome }) => outcome?.type === "exit" && outcome.exitCode === null);
  return lacksExitCode ? undefined : "ok";
}

function statusInFields(raw: AgentInputItem): ToolStatus {
  if (raw.providerData?.error) return "failed";
  // An MCP call is always "completed" outside, and has its real status inside.
  const statuses = ["status" in raw ? raw.status : undefined, raw.providerData?.status];
  return statuses.includes("failed") || statuses.includes("incomplete") ? "failed" : "ok";
}
