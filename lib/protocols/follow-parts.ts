// Gives a response's records to the view's reducer, and tells a protocol's listener what became of each part.
// The reducer alone decides which part a record is about, how a call has ended, and whether the answer has streamed.
import { addRecord, innermost, innermostPlacement, type Placement } from "../client/add-record.js";
import { append, type Draft, draftOf } from "../client/draft.js";
import { beginRun, endRun, type LastRecord, type Question } from "../client/end-run.js";
import { newTool } from "../client/parts.js";
import type { LiveRecord, ResumedBoundary, StepStartBoundary, ToolProgressRecord } from "../wire/records.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunView, TextPart, ToolPart, ToolState } from "../wire/view.js";
import type { Call, PartListener } from "./part-listener.js";
import type { ProtocolRecord, ProtocolResponse } from "./protocol.js";
import {
  addText,
  callOf,
  endPart,
  endStep,
  endText,
  giveInput,
  giveServerInput,
  linkCall,
  openCallOf,
  pausePart,
  startCall,
  type ToldAgent,
  type ToldCall,
  toldAgent,
  toolsIn,
} from "./told.js";

/** Takes the records of one response. */
export interface PartFollower {
  add(record: Exclude<ProtocolRecord, LastRecord>): void;
  /** Ends every part, but for the calls that go on after a pause. */
  end(record: LastRecord): FollowedEnd;
}

/** How a run has ended. */
export interface FollowedEnd {
  view: RunView;
  /** The calls that await approval, or that did before their turn went on. */
  approvals: Approval[];
}

/** A call that needs the user's decision. */
export interface Approval {
  call: Call;
  approvalId: string;
}

interface Following {
  readonly response: Pick<ProtocolResponse<unknown>, "isTurn" | "position" | "after">;
  readonly uniqueId: (callId: string) => string;
  readonly root: ToldAgent;
  draft: Draft;
}

/** @param uniqueId gives each call an id that no other has. */
export function followParts(
  listener: PartListener,
  uniqueId: Following["uniqueId"],
  response: Following["response"],
): PartFollower {
  const following: Following = { response, uniqueId, root: toldAgent(listener), draft: draftOf({}, true) };
  return {
    add(record) {
      if (record.type === "resumed") resume(following, record);
      else tell(following, following.root, record, addRecord(following.draft, record as LiveRecord));
    },
    end: (record) => end(following, record),
  };
}

/** Tells of a record that the reducer has taken. */
function tell(
  following: Following,
  agent: ToldAgent,
  record: LiveRecord | StepStartBoundary,
  placement: Placement | undefined,
): void {
  if (record.type === "step_start") endStep(agent);
  if (record.type === "model_request") agent.listener.modelRequest(record);
  // The records above have no part in a view. Any other that the reducer has skipped is not passed on.
  if (!placement) return;

  switch (record.type) {
    case "text_delta":
      addText(agent, "text", record.delta, (placement.part as TextPart).phase);
      break;
    case "reasoning_delta":
      addText(agent, "reasoning", record.delta);
      break;
    case "message_start":
      endText(agent);
      break;
    case "citation":
      agent.listener.citation(record.citation);
      break;
    case "file":
      endText(agent);
      agent.listener.file(record);
      break;
    case "agent_updated":
      endText(agent);
      agent.listener.handoff(record.agent.name);
      break;
    case "tool_call":
      tellInput(callFor(following, agent, placement.part as ToolPart), record.item.arguments);
      break;
    case "tool_progress":
      tellProgress(following, agent, record, placement);
      break;
    case "tool_output":
      tellOutput(following, agent, placement.part as ToolPart);
  }
}

/** Returns a part's open call, and starts one if it has none. */
function callFor({ response, uniqueId }: Following, agent: ToldAgent, part: ToolPart): ToldCall {
  const open = openCallOf(part);
  if (open) return open;
  const call = linkCall(agent, part, uniqueId(part.callId), response.isTurn && part.inBrowser === true);
  startCall(call);
  return call;
}

function tellInput(call: ToldCall, input: unknown): void {
  call.input = input;
  giveServerInput(call);
}

function tellOutput(following: Following, agent: ToldAgent, part: ToolPart): void {
  // The output of a call that has ended already must not start another.
  if (!callOf(part)) callFor(following, agent, part);
  endPart(part);
}

function tellProgress(
  following: Following,
  agent: ToldAgent,
  record: ToolProgressRecord,
  placement: Placement,
): void {
  const part = placement.part as ToolPart;
  const call = callFor(following, agent, part);
  const { listener } = call.agent;
  // A tool at the provider runs before its call is sent, and its pieces are not JSON.
  const isFunction = part.kind === "function";
  if (record.stage === "preparing") {
    if (isFunction && typeof record.delta === "string") listener.callDelta(call, record.delta);
    return;
  }
  if (isFunction) giveServerInput(call);
  if ("data" in record) listener.report(call, record.data);
  if (record.event) tellSubAgent(following, agent, call, record.event, placement);
  if (record.stage !== "finished") return;
  if (call.subAgent) endStep(call.subAgent);
  if (part.parts) listener.subAgentParts?.(call, part.parts);
}

function tellSubAgent(
  following: Following,
  agent: ToldAgent,
  call: ToldCall,
  event: LiveRecord,
  { part, inner }: Placement,
): void {
  if (agent.listener.subAgentStart) {
    call.subAgent ??= toldAgent(agent.listener.subAgentStart(call));
    tell(following, call.subAgent, event, inner);
    return;
  }
  if (!inner) return;
  // This client has a sub-agent's call as a call only if the run has paused for it.
  const record = innermost(event);
  if (record.type === "tool_output") endPart(innermostPlacement(inner).part as ToolPart);
  agent.listener.subAgentParts?.(call, (part as ToolPart).parts ?? [], record);
}

/** Gives parts to the calls that the client has from the response before this one. */
function resume(following: Following, { finished, running, interruptions }: ResumedBoundary): void {
  const { draft, root, uniqueId } = following;
  // A chat's turn is read from its start, so it has those parts.
  if (draft.parts.some((part) => part.type === "tool")) return;

  function addCall(name: ToolCallName, state: ToolState): ToldCall {
    const part = { ...newTool(name), state };
    append(draft, part);
    return linkCall(root, part, uniqueId(name.callId), false);
  }

  for (const callId of finished) uniqueId(callId);
  for (const name of running) addCall(name, "unknown");
  for (const asked of interruptions) {
    const call = addCall(asked, "awaiting_approval");
    call.approved = asked.approved;
    if (asked.arguments !== undefined && running.length === 0)
      root.listener.callResumed?.(call, asked.arguments);
  }
}

function end(following: Following, record: LastRecord): FollowedEnd {
  const { root } = following;
  const { view, questions, unstreamed } = endRun(following.draft, record);
  endText(root);
  const stillOpen = closeCalls(root, toolsIn(view.parts), questions);
  if (unstreamed) addText(root, "text", unstreamed.text);
  endText(root);

  // A pause that is replayed does not ask the page to run its call again.
  const isAwaited = record.type === "completed" || following.response.position <= following.response.after;
  const known = [...questions].filter(([part]) => openCallOf(part));
  const unknown = [...questions].filter(([part]) => !openCallOf(part));
  for (const [part, question] of known) ask(following, part, question, isAwaited);
  // useChat sends decisions by itself only if every call of the last step is settled, and a paused sub-agent's is not.
  if (unknown.length > 0 && stillOpen.length > known.length) root.listener.step();
  for (const [part, question] of unknown) ask(following, part, question, isAwaited);

  following.draft = draftOf(beginRun(view), true);
  return { view, approvals: approvalsIn(questions) };
}

/** Ends the calls that are over with their run. Returns those that stay open across its pause. */
function closeCalls(root: ToldAgent, parts: ToolPart[], questions: Map<ToolPart, Question>): ToldCall[] {
  if (questions.size === 0) {
    for (const part of parts) endPart(part);
    return [];
  }
  for (const [part, question] of questions) {
    const call = openCallOf(part);
    if (call) call.input = question.arguments;
  }
  return parts.flatMap((part) => pausePart(part, root, (each) => questions.has(each)));
}

/** Tells of a call that the run has paused for. One that the client does not have yet starts at the top. */
function ask(following: Following, part: ToolPart, question: Question, isAwaited: boolean): void {
  const call = callFor(following, following.root, part);
  tellInput(call, question.arguments);
  if (!call.inPage) call.approved = question.approved;
  else if (question.result) endPart(part);
  else if (isAwaited) giveInput(call, true);
}

function approvalsIn(questions: Map<ToolPart, Question>): Approval[] {
  return [...questions].flatMap(([part, { approvalId, callId }]) => {
    const call = callOf(part) as ToldCall;
    return call.inPage ? [] : { call, approvalId: approvalId ?? callId };
  });
}
