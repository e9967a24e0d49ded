// Stores a run that awaits approvals or the page's results, and makes the state that resumes it.
import { randomUUID } from "node:crypto";
import type { AgentInputItem, RunState, RunToolApprovalItem } from "@openai/agents";
import type { Decision, PageResult } from "../../protocols/requests.js";
import type { AnyAgent, CompletedEvent, StreamedRun } from "../../sdk/events.js";
import { isBrowserCall, readInterruption } from "../../sdk/tools/browser-calls.js";
import { readCall } from "../../sdk/tools/tool-items.js";
import { unsupportedSdk } from "../../sdk/versions.js";
import { type SavedState, saveState, stringifyState } from "./saved-state.js";
import type { Sdk } from "./sdk-build.js";

/** A run that awaits approvals or the page's results, as it is stored. */
export interface Pause {
  /** The SDK's state, without its context. It has no `originalInput` either, unless it comes from chat format 1. */
  state: SavedState;
  /** Only where a handoff's filter has changed the turn's input. A number is the position of one of its items. */
  input?: (AgentInputItem | number)[] | string | undefined;
  /** One for each of the state's interruptions. */
  approvals: PausedCall[];
}

/** A call that a run has paused on. It has either an `approvalId` or `inBrowser`. */
interface PausedCall {
  callId: string;
  name?: string | undefined;
  /** The name of the agent that made it, only where another of the pause's calls has the same id. */
  agent?: string;
  approvalId?: string | undefined;
  inBrowser?: true;
}

/** What the request that resumes a run brings. */
interface Resume {
  decisions?: Decision[] | undefined;
  results?: PageResult[] | undefined;
  /** The turn's input. */
  input: AgentInputItem[];
  context: unknown;
}

/**
 * Gives each call of a pause that needs a decision its `approvalId`, and returns all of its calls.
 * @param asked the approvals that keep their ids, since no decision has come since they were asked for.
 */
export function nameApprovals({ interruptions }: CompletedEvent, asked: PausedCall[]): PausedCall[] {
  const unused = [...asked];
  const callIds = interruptions.map((item) => idOf(item).callId);
  return interruptions.map((item) => {
    const call: PausedCall = idOf(item);
    // Sub-agents that run side by side can be given the same id by their provider.
    const isShared = callIds.indexOf(call.callId) !== callIds.lastIndexOf(call.callId);
    if (isShared) call.agent = item.agent.name;
    if (isBrowserCall(item)) return { ...call, inBrowser: true };
    item.approvalId = takeStoredCall(unused, item)?.approvalId ?? randomUUID();
    return { ...call, approvalId: item.approvalId };
  });
}

/** Returns what is stored of a paused run. @param input the turn's input, which the journal has already. */
export function toPause(result: StreamedRun, approvals: PausedCall[], input: AgentInputItem[]): Pause {
  if (result.interruptions.some(isUncheckedBrowserCall)) {
    throw unsupportedSdk("has paused for a browser tool without letting us check the call's arguments");
  }
  return { state: saveState(result), input: changedInput(result.input, input), approvals };
}

/** Returns the state to resume, with the answers given and with the context of the request that gave them. */
export async function answeredState(
  sdk: Sdk,
  agent: AnyAgent,
  pause: Pause,
  resume: Resume,
): Promise<RunState<unknown, AnyAgent>> {
  const { context } = resume;
  const runContext = context instanceof sdk.RunContext ? context : new sdk.RunContext(context);
  // The SDK does not restore the usage. A context that has some is one that the user carries from run to run.
  if (runContext.usage.requests === 0) runContext.usage.add(new sdk.Usage(pause.state.context.usage));
  const originalInput = restoreInput(pause.input, resume.input);
  const json = stringifyState({ originalInput, ...pause.state });
  const state = await sdk.RunState.fromStringWithContext(agent, json, runContext);

  const unmatched = [...pause.approvals];
  for (const item of state.getInterruptions()) {
    const call = takeStoredCall(unmatched, item);
    if (call) answer(state, item, call, resume);
  }
  if (unmatched.length > 0) {
    throw unsupportedSdk("has restored a pause without one of its calls, so no answer is applied");
  }
  return state;
}

/** Approves or rejects an interruption, if the request has an answer to its call. */
function answer(
  state: RunState<unknown, AnyAgent>,
  item: RunToolApprovalItem,
  call: PausedCall,
  { decisions = [], results = [] }: Resume,
): void {
  if (call.inBrowser) {
    if (results.some(({ callId }) => callId === call.callId)) state.approve(item);
    return;
  }
  const decision = decisions.find(({ approvalId }) => approvalId === call.approvalId);
  if (!decision) return;
  if (decision.approved) state.approve(item);
  else state.reject(item, { message: decision.reason });
}

/** Removes from `calls` the one that stands for an interruption, and returns it. */
function takeStoredCall(calls: PausedCall[], item: RunToolApprovalItem): PausedCall | undefined {
  const { callId, name } = idOf(item);
  const index = calls.findIndex((call) => {
    if (call.callId !== callId) return false;
    // What an earlier release has stored may have neither of these.
    if (call.name !== undefined && call.name !== name) return false;
    return call.agent === undefined || call.agent === item.agent.name;
  });
  return index < 0 ? undefined : calls.splice(index, 1)[0];
}

function idOf({ rawItem }: RunToolApprovalItem): Pick<PausedCall, "callId" | "name"> {
  const call = readCall(rawItem as AgentInputItem);
  return { callId: call?.callId ?? "", name: call?.name };
}

/** A browser tool lets only an object through, so the SDK has not asked it about any other arguments. */
function isUncheckedBrowserCall(item: RunToolApprovalItem): boolean {
  const call = readInterruption(item);
  if (!call?.inBrowser) return false;
  return typeof call.arguments !== "object" || call.arguments === null || Array.isArray(call.arguments);
}

/** Returns the run's input if it is not the turn's, with each item that the turn has replaced by its position there. */
function changedInput(actual: string | AgentInputItem[], input: AgentInputItem[]): Pause["input"] {
  if (typeof actual === "string") return actual;
  const texts = input.map((item) => JSON.stringify(item));
  const actualTexts = actual.map((item) => JSON.stringify(item));
  const isSame = actual.length === input.length && actualTexts.every((text, index) => text === texts[index]);
  if (isSame) return undefined;
  const positions = new Map(texts.map((text, index) => [text, index]));
  return actual.map((item, index) => positions.get(actualTexts[index] as string) ?? item);
}

/** Undoes `changedInput`. */
function restoreInput(changed: Pause["input"], input: AgentInputItem[]): unknown {
  if (!Array.isArray(changed)) return changed ?? input;
  return changed.map((item) => (typeof item === "number" ? input[item] : item));
}
