import type { AgentInputItem, RunToolApprovalItem } from "@openai/agents";
import { qualifiedName, type ToolCall, type ToolCallName } from "../../wire/tool-calls.js";
import type { AnyAgent } from "../events.js";
import { namespaceOf } from "../private-members.js";
import { readCall } from "./tool-items.js";

/** The property that marks a tool made by `browserTool`. The SDK's copies of a tool keep it. */
export const IN_BROWSER = Symbol.for("run-output-stream.inBrowser");

/** Returns the call with `inBrowser` set, if it is to one of `agent`'s browser tools. */
export function markBrowserCall<TCall extends ToolCallName>(call: TCall, agent: AnyAgent): TCall {
  if (call.kind !== "function") return call;
  const wanted = qualifiedName(call);
  const tools = agent.tools.filter(
    (tool) => qualifiedName({ name: tool.name, namespace: namespaceOf(tool) }) === wanted,
  );
  // If a server's tool has the same name, a page must not be able to approve it by sending a result.
  const isInBrowser = tools.length > 0 && tools.every((tool) => IN_BROWSER in tool);
  return isInBrowser ? { ...call, inBrowser: true } : call;
}

/** Describes the call that a run has paused for. */
export function readInterruption({ rawItem, agent }: RunToolApprovalItem): ToolCall | undefined {
  const call = readCall(rawItem as AgentInputItem);
  return call && markBrowserCall(call, agent);
}

/** Returns whether a run has paused for the page's result, and not for an approval. */
export function isBrowserCall(item: RunToolApprovalItem): boolean {
  return readInterruption(item)?.inBrowser === true;
}
