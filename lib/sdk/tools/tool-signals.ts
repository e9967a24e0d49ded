// The SDK's stream reports a tool only when all of its turn's tools are done. What happens in between comes
// from an Agent's hooks and from the tool itself. Both know a call by one object, the `rawItem` of its item,
// and that alone distinguishes runs: ids and contexts can be shared.
import type { RunStreamEvent } from "@openai/agents";
import type { AnyAgent } from "../events.js";

/** Something that has happened to a running call. `time` is by `performance.now()`. */
export type ToolSignal =
  | { type: "start"; time: number; isAgent: boolean }
  | { type: "end"; time: number; isAgent: boolean; text: string; hasOutputChecks: boolean }
  | { type: "data"; data: unknown }
  | { type: "event"; event: RunStreamEvent; agent: AnyAgent };

type Listener = (signal: ToolSignal) => void;
type Details = { toolCall: object };

const listeners = new WeakMap<object, Listener>();
/** A tool can start before its run has read the call, so a signal waits out the current turn of the event loop. */
const unclaimed = new Map<object, ToolSignal[]>();
/** By agent: the runs that have hooked it, and how to take the hooks off. */
const hooked = new WeakMap<AnyAgent, { runs: Set<(callId: string) => void>; unhook(): void }>();

/** Passes a signal to the run that owns the call, if there is one. */
export function sendSignal(toolCall: object, signal: ToolSignal): void {
  const listener = listeners.get(toolCall);
  if (listener) {
    listener(signal);
    return;
  }
  if (unclaimed.size === 0) setImmediate(() => unclaimed.clear());
  const waiting = unclaimed.get(toolCall) ?? [];
  waiting.push(signal);
  unclaimed.set(toolCall, waiting);
}

/** Sends a call's signals to `listener`, first those that are waiting. Returns the function that stops this. */
export function listenToCall(toolCall: object, listener: Listener): () => void {
  listeners.set(toolCall, listener);
  for (const signal of unclaimed.get(toolCall)?.splice(0) ?? []) listener(signal);
  return () => listeners.get(toolCall) === listener && listeners.delete(toolCall);
}

/**
 * Turns an agent's hooks into signals, with one pair of listeners however many runs share the agent.
 * Returns the function that undoes this.
 *
 * @param onInvalidArguments hears of each such call to this agent, in any run. The SDK hooks it as a copy
 * with its arguments removed, and then reports it just like a tool that threw.
 */
export function hookAgent(agent: AnyAgent, onInvalidArguments: (callId: string) => void): () => void {
  const hooks = hooked.get(agent) ?? addHooks(agent);
  hooks.runs.add(onInvalidArguments);
  return () => {
    if (hooks.runs.delete(onInvalidArguments) && hooks.runs.size === 0) hooks.unhook();
  };
}

function addHooks(agent: AnyAgent) {
  const runs = new Set<(callId: string) => void>();
  // Of all tools, only one from asTool has an `on` method.
  const onStart = (_context: unknown, tool: object, { toolCall }: Details) =>
    sendSignal(toolCall, { type: "start", time: performance.now(), isAgent: "on" in tool });
  const onEnd = (_context: unknown, tool: object, text: string, { toolCall }: Details) => {
    const hasOutputChecks = (tool as { outputGuardrails?: unknown[] }).outputGuardrails?.length !== 0;
    sendSignal(toolCall, {
      type: "end",
      time: performance.now(),
      isAgent: "on" in tool,
      text,
      hasOutputChecks,
    });
    const { callId = "", arguments: args } = toolCall as { callId?: string; arguments?: string };
    if (args === "") for (const notify of runs) notify(callId);
  };
  agent.on("agent_tool_start", onStart);
  agent.on("agent_tool_end", onEnd);
  const hooks = {
    runs,
    unhook() {
      agent.off("agent_tool_start", onStart);
      agent.off("agent_tool_end", onEnd);
      hooked.delete(agent);
    },
  };
  hooked.set(agent, hooks);
  return hooks;
}
