// The SDK's stream reports a tool only when all of its step's tools are done. What happens in between comes
// from an Agent's hooks and from the tool itself. Both know a call by one object, the `rawItem` of its item,
// and that alone distinguishes runs: ids and contexts can be shared.
import type { RunStreamEvent } from "@openai/agents";
import type { AnyAgent } from "../events.js";
import { hasRewordedError } from "./stock-messages.js";

/** A tool has returned or thrown. */
export interface EndSignal {
  type: "end";
  time: number;
  isAgent: boolean;
  /** The text of its result, or of its exception. */
  text: string;
  /** The tool has guardrails that can throw even after it was cancelled. */
  hasOutputChecks: boolean;
  /** Its SDK has a message for a tool that threw which we do not know. */
  hasRewordedError: boolean;
  /** After this time, the SDK answers for the tool with its stock message. */
  timeoutMs: number | undefined;
}

/** Something that has happened to a running call. `time` is by `performance.now()`. */
export type ToolSignal =
  | { type: "start"; time: number; isAgent: boolean }
  | EndSignal
  | { type: "data"; data: unknown }
  | { type: "event"; event: RunStreamEvent; agent: AnyAgent };

type Listener = (signal: ToolSignal) => void;

/** The fields that we read of the tool that a hook is given. Only a function tool has them. */
interface HookedTool {
  outputGuardrails?: unknown[];
  timeoutMs?: number;
  timeoutErrorFunction?: unknown;
}

interface HookDetails {
  toolCall: object;
}

/** The hooks on one agent, which all of its runs share. */
interface Hooks {
  /** One `onInvalidArguments` for each run. */
  runs: Set<(callId: string) => void>;
  remove(): void;
}

const listeners = new WeakMap<object, Listener>();
/** A tool can start before its run has read the call, so a signal waits out the current turn of the event loop. */
const unclaimed = new Map<object, ToolSignal[]>();
const hooksByAgent = new WeakMap<AnyAgent, Hooks>();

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
  const waiting = unclaimed.get(toolCall)?.splice(0) ?? [];
  for (const signal of waiting) listener(signal);
  return () => {
    if (listeners.get(toolCall) === listener) listeners.delete(toolCall);
  };
}

/**
 * Turns an agent's hooks into signals, with one pair of listeners however many runs share the agent.
 * Returns the function that undoes this.
 *
 * @param onInvalidArguments hears of each such call to this agent, in any run. The SDK hooks it as a copy
 * with its arguments removed, and then reports it just like a tool that threw.
 */
export function hookAgent(agent: AnyAgent, onInvalidArguments: (callId: string) => void): () => void {
  const hooks = hooksByAgent.get(agent) ?? addHooks(agent);
  hooks.runs.add(onInvalidArguments);
  return () => {
    const wasHooked = hooks.runs.delete(onInvalidArguments);
    if (wasHooked && hooks.runs.size === 0) hooks.remove();
  };
}

function addHooks(agent: AnyAgent): Hooks {
  const runs: Hooks["runs"] = new Set();

  function onStart(_context: unknown, tool: object, { toolCall }: HookDetails): void {
    sendSignal(toolCall, { type: "start", time: performance.now(), isAgent: isAgentTool(tool) });
  }

  function onEnd(_context: unknown, tool: object, text: string, { toolCall }: HookDetails): void {
    sendSignal(toolCall, endSignal(agent, tool, text));
    const { callId = "", arguments: args } = toolCall as { callId?: string; arguments?: string };
    if (args !== "") return;
    for (const onInvalidArguments of runs) onInvalidArguments(callId);
  }

  function remove(): void {
    agent.off("agent_tool_start", onStart);
    agent.off("agent_tool_end", onEnd);
    hooksByAgent.delete(agent);
  }

  agent.on("agent_tool_start", onStart);
  agent.on("agent_tool_end", onEnd);
  const hooks = { runs, remove };
  hooksByAgent.set(agent, hooks);
  return hooks;
}

function endSignal(agent: AnyAgent, tool: HookedTool, text: string): EndSignal {
  return {
    type: "end",
    time: performance.now(),
    isAgent: isAgentTool(tool),
    text,
    hasOutputChecks: tool.outputGuardrails?.length !== 0,
    hasRewordedError: hasRewordedError(agent),
    timeoutMs: tool.timeoutErrorFunction ? undefined : tool.timeoutMs,
  };
}

/** Of all tools, only one from `asTool` has an `on` method. */
function isAgentTool(tool: object): boolean {
  return "on" in tool;
}
