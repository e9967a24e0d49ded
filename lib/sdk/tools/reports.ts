import type { RunStreamEvent } from "@openai/agents";
import type { AnyAgent } from "../events.js";
import { sendSignal } from "./tool-signals.js";

/**
 * Reports from inside a function tool, as the `data` of a `tool_progress` event.
 * It does nothing if the run has no adapter, or once the tool has finished.
 *
 * @param details the third argument of the tool's `execute`.
 */
export function reportProgress(details: { toolCall?: object } | undefined, data: unknown): void {
  if (details?.toolCall) sendSignal(details.toolCall, { type: "data", data });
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
