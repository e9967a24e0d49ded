/** The family of a tool call. */
export type ToolKind =
  "function" | "hosted" | "computer" | "shell" | "apply_patch" | "program" | "tool_search";

/**
 * How a tool finished. `"failed"`: it threw or timed out, or its provider says that it failed.
 * `"not_run"`: it was rejected, was blocked by a guardrail, or had invalid arguments.
 * `"unknown"`: it ended in a turn that broke off, and the SDK does not say whether it returned or threw.
 */
export type ToolStatus = "ok" | "failed" | "not_run" | "unknown";

/** Where a call stands: the model is writing it, the tool is at work, or the tool is done. */
export type ToolStage = "preparing" | "running" | "finished";

/** What distinguishes one call from another. */
export interface ToolCallName {
  /** Not unique: providers reuse ids across runs, and across agents in one run. */
  callId: string;
  name: string;
  /** Only for a tool in a namespace. */
  namespace?: string;
  kind: ToolKind;
  /** Only for a call to a `browserTool`, which the page runs. */
  inBrowser?: true;
}

/** A tool call as the model made it. */
export interface ToolCall extends ToolCallName {
  /** Parsed JSON, or the raw text where the model sent invalid JSON. */
  arguments: unknown;
}

/** A tool call together with its output, if it has finished. */
export interface ExtractedToolCall extends ToolCall {
  hasOutput: boolean;
  output?: unknown;
  /** Only with an output. A history item does not always show it. */
  status?: ToolStatus;
}

/** How a call went in the page: the text that it returned, or the text of its error. */
export type BrowserResult = { output: string; error?: undefined } | { error: string; output?: undefined };

/** Picks the fields that name a call, and leaves its data behind. */
export function nameOf({ callId, name, namespace, kind, inBrowser }: ToolCallName): ToolCallName {
  const named: ToolCallName = namespace ? { callId, name, namespace, kind } : { callId, name, kind };
  if (inBrowser) named.inBrowser = true;
  return named;
}

/** Returns a tool's name with its namespace, if it has one. */
export function qualifiedName({ name, namespace }: Pick<ToolCallName, "name" | "namespace">): string {
  return namespace ? `${namespace}.${name}` : name;
}
