// What a protocol's client has been told of the parts so far, so that each has one start, one input and one end.
import type { MessagePhase } from "../wire/answer.js";
import type { ToolStatus } from "../wire/tool-calls.js";
import type { RunPart, ToolPart } from "../wire/view.js";
import type { Call, PartListener, SubAgentListener, TextKind } from "./part-listener.js";

/** The run's own agent, or a sub-agent. */
export interface ToldAgent<TListener extends PartListener = PartListener> {
  readonly listener: TListener;
  /** The kind of the text that has a start and no end. */
  openText: TextKind | undefined;
  /** The calls that have a start and no input. */
  readonly withoutInput: Set<ToldCall>;
}

/** A call that the client has. */
export interface ToldCall extends Call {
  /** The agent whose listener hears of it. After a pause, that is the run's own. */
  agent: ToldAgent;
  /** The whole arguments, once they are known. */
  input?: unknown;
  subAgent?: ToldAgent<SubAgentListener> | undefined;
  hasEnded: boolean;
}

/** A part carries its call under this key. The reducer copies the key with the part, and JSON leaves it out. */
const CALL = Symbol("call");
type LinkedPart = ToolPart & { [CALL]?: ToldCall };

/** Returns an agent of which nothing has been told. */
export function toldAgent<TListener extends PartListener>(listener: TListener): ToldAgent<TListener> {
  return { listener, openText: undefined, withoutInput: new Set() };
}

/** Returns a part's call, if the client has one. */
export function callOf(part: LinkedPart): ToldCall | undefined {
  return part[CALL];
}

/** Returns a part's call, if the client has one that has not ended. */
export function openCallOf(part: ToolPart): ToldCall | undefined {
  const call = callOf(part);
  return call?.hasEnded ? undefined : call;
}

/** Gives a part its call, and tells the client nothing. */
export function linkCall(agent: ToldAgent, part: LinkedPart, id: string, inPage: boolean): ToldCall {
  const call: ToldCall = { id, name: part, inPage, agent, hasEnded: false };
  part[CALL] = call;
  return call;
}

/** Tells a piece of text, with a start if it is the first. */
export function addText(agent: ToldAgent, kind: TextKind, delta: string, phase?: MessagePhase): void {
  if (agent.openText !== kind) {
    endText(agent);
    agent.listener.textStart(kind, phase);
    agent.openText = kind;
  }
  agent.listener.textDelta(delta);
}

/** Ends the text that is open, if one is. */
export function endText(agent: ToldAgent): void {
  if (agent.openText) agent.listener.textEnd(agent.openText);
  agent.openText = undefined;
}

/** Tells the start of a call. */
export function startCall(call: ToldCall): void {
  endText(call.agent);
  call.agent.withoutInput.add(call);
  call.agent.listener.callStart(call);
}

/** Tells a call's input, unless the client has it. */
export function giveInput(call: ToldCall, isAwaited = false): void {
  const { agent, input = {} } = call;
  const wasWithout = agent.withoutInput.delete(call);
  if (wasWithout) agent.listener.callInput(call, input, isAwaited);
}

/** Tells the input of a call that the server runs. That of a page's call is held back until a pause awaits it. */
export function giveServerInput(call: ToldCall): void {
  if (!call.inPage) giveInput(call);
}

/** Ends the model's response. The run has not paused, so any call of the page's in it has been turned down. */
export function endStep(agent: ToldAgent): void {
  endText(agent);
  for (const call of agent.withoutInput) {
    giveInput(call);
    if (call.inPage) endCall(call, "not_run", undefined);
  }
  agent.listener.step();
}

/** Ends a part's call, and the calls inside it. */
export function endPart(part: ToolPart): void {
  const call = openCallOf(part);
  if (call) giveInput(call);
  if (call?.subAgent) endText(call.subAgent);
  if (part.parts) toolsIn(part.parts).forEach(endPart);
  if (!call) return;
  const status = statusOf(part);
  endSubAgent(call, part, status);
  endCall(call, status, part.output);
}

/**
 * Leaves a part's call, and those inside it, as they must be at a pause. Returns the calls that stay open.
 * @param isAsked whether the run has paused for a part.
 */
export function pausePart(part: ToolPart, root: ToldAgent, isAsked: (part: ToolPart) => boolean): ToldCall[] {
  if (statusOf(part) !== "unknown" && !isAsked(part)) {
    endPart(part);
    return [];
  }
  const call = openCallOf(part);
  if (call) giveServerInput(call);
  if (call?.subAgent) endText(call.subAgent);
  const openInside = toolsIn(part.parts).flatMap((inner) => pausePart(inner, root, isAsked));
  if (!call) return openInside;
  endSubAgent(call, part, undefined);
  moveCall(call, root);
  return [call, ...openInside];
}

/** Returns the tools' parts of a list, and not those inside them. */
export function toolsIn(parts: RunPart[] = []): ToolPart[] {
  return parts.filter((part) => part.type === "tool");
}

function statusOf({ state }: ToolPart): ToolStatus {
  return state === "ok" || state === "failed" || state === "not_run" ? state : "unknown";
}

function endCall(call: ToldCall, status: ToolStatus, output: unknown): void {
  call.hasEnded = true;
  call.agent.listener.callEnd(call, call.approved === false ? "not_run" : status, output);
}

function endSubAgent(call: ToldCall, part: ToolPart, status: ToolStatus | undefined): void {
  if (part.parts) call.agent.listener.subAgentParts?.(call, part.parts);
  call.subAgent?.listener.end(status);
  call.subAgent = undefined;
}

/** A paused sub-agent's listener has ended, so another must hear of the calls that it has left open. */
function moveCall(call: ToldCall, agent: ToldAgent): void {
  if (call.agent === agent) return;
  if (call.agent.withoutInput.has(call)) agent.withoutInput.add(call);
  call.agent = agent;
}
