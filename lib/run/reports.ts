import type { RunStreamEvent } from "@openai/agents";
import { snapshot } from "../records/encode-value.js";
import type { AnyAgent } from "../sdk/events.js";
import { sendSignal } from "../sdk/tools/tool-signals.js";

/**
 * Reports from inside a function tool, as the `data` of a `tool_progress` event. The event holds a copy, so
 * the tool may go on to change its object.
 * It does nothing if this library is not reading the run, or once the tool has finished.
 *
 * @param details the third argument of the tool's `execute`.
 */
export function reportProgress(details: { toolCall?: object } | undefined, data: unknown): void {
  if (details?.toolCall) sendSignal(details.toolCall, { type: "data", data: snapshot(data) });
}

/**
 * Reports a sub-agent's events, each as the `event` of a `tool_progress`, and its tool calls to the run log.
 * Pass it as `onStream` to `agent.asTool`.
 */
export function reportSubAgent(streamed: {
  event: RunStreamEvent;
  agent: AnyAgent;
  toolCall?: object;
}): void {
  const { event, agent, toolCall } = streamed;
  if (toolCall) sendSignal(toolCall, { type: "event", event, agent });
}
