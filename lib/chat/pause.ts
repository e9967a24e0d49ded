import type { AgentInputItem, RunState } from "@openai/agents";
import type { Decision } from "../protocol/requests.js";
import type { AnyAgent, CompletedEvent, StreamedRun } from "../sdk/events.js";
import { readCall } from "../sdk/tools/tool-items.js";
import type { Sdk } from "./sdk-build.js";

/** A run that awaits approval, as it is stored. */
export interface Pause {
  /** The SDK's state, without its context. */
  state: string;
  /** The state's interruptions, in order. */
  approvals: { approvalId: string; callId: string }[];
}

/** Returns what is stored of a paused run. */
export function toPause({ state, runContext }: StreamedRun, { interruptions }: CompletedEvent): Pause {
  const approvals = interruptions.map(({ approvalId = "", rawItem }) => ({
    approvalId,
    callId: readCall(rawItem as AgentInputItem)?.callId ?? "",
  }));
  // The context need not be fit for JSON at all.
  const { context } = runContext;
  runContext.context = {};
  try {
    return { state: withoutContext(state.toString()), approvals };
  } finally {
    runContext.context = context;
  }
}

/** Returns the state to resume, with the decisions made and with the context of the request that made them. */
export async function decidedState(
  sdk: Sdk,
  agent: AnyAgent,
  pause: Pause,
  decisions: Decision[],
  context: unknown,
): Promise<RunState<unknown, AnyAgent>> {
  const runContext = context instanceof sdk.RunContext ? context : new sdk.RunContext(context);
  const state = await sdk.RunState.fromStringWithContext(agent, pause.state, runContext);
  for (const [index, item] of state.getInterruptions().entries()) {
    const decision = decisions.find(({ approvalId }) => approvalId === pause.approvals[index]?.approvalId);
    if (decision?.approved) state.approve(item);
    else if (decision) state.reject(item, { message: decision.reason });
  }
  return state;
}

/** Each paused sub-agent's state is inside its parent's, and holds the context too. */
function withoutContext(json: string): string {
  const saved = JSON.parse(json);
  saved.context.context = {};
  for (const [key, inner] of Object.entries<string>(saved.pendingAgentToolRuns ?? {}))
    saved.pendingAgentToolRuns[key] = withoutContext(inner);
  return JSON.stringify(saved);
}
