// What the model is given of a chat, as a pure function of the turns.
import type { AgentInputItem } from "@openai/agents";
import { encodeValue } from "../../records/encode-value.js";
import { readCall, readResult, resultOf } from "../../sdk/tools/tool-items.js";
import type { ToolCall } from "../../wire/tool-calls.js";
import type { Snapshot, StoredTurn } from "../journal/snapshot.js";
import type { Step, Turn } from "../turns/facts.js";
import { latestText } from "../turns/turn-lines.js";
import { cleanItems } from "./clean-items.js";

/** Takes the place of the result of a call that was under way when its turn ended. */
export const MAY_HAVE_RUN =
  "This call was under way when its turn ended. It may have had its effect, so check before you repeat it.";
/** Takes the place of the result of a call that was never approved. */
export const NOT_RUN = "This call was not run: the user went on without approving it.";
const NOT_RESUMED = "This call was not run: its turn could not be resumed.";
const SET_ASIDE =
  "This tool ran, but its result could not be sent to you. Do not run it again for that result.";
/** Providers refuse a tool call that follows no user's message. */
const REMOVED = "[This message was removed.]";

/** Returns the items of these turns, which are in order on one branch. A compaction stands for all before it. */
export function historyOf(turns: Turn[]): AgentInputItem[] {
  const setAside = new Set(turns.flatMap((turn) => turn.setAside));
  const items = turns.flatMap((turn) =>
    setAside.has(`${turn.number}+`) ? turnItems(turn, setAside).flatMap(plainOf) : turnItems(turn, setAside),
  );
  const compaction = items.findLastIndex(({ type }) => type === "compaction");
  return compaction > 0 ? items.slice(compaction) : items;
}

/** Resolves with the items that the next turn's model would get before its message. */
export async function nextHistory(
  chat: Snapshot,
  limit: number | undefined,
  freshest: (turn: StoredTurn) => Turn,
) {
  const turns = await chat.branch(chat.count, limit ?? Infinity);
  return cleanItems(await chat.load(historyOf(turns.map(freshest))));
}

/** Returns whether an appended turn has what not every provider takes: a file, or a system item after the chat's start. */
export function hasExtras(turn: Turn): boolean {
  const isOpening = turn.parent === 0 && !turn.message;
  return !isOpening && turnItems(turn, new Set()).some((item) => plainOf(item) !== item);
}

/** Returns the input of a turn's first run, at any later time too. */
export function inputOf(earlier: Turn[], turn: Turn): AgentInputItem[] {
  const steps = turn.steps.slice(0, turn.keptSteps);
  return historyOf([...earlier, { ...turn, steps, isChecked: true, end: undefined, asked: undefined }]);
}

/** Returns the items of each step that a regenerate keeps: those up to the last call that has, or may have, run. */
export function keptSteps(turn: Turn): AgentInputItem[][] {
  const hasRun = (item: AgentInputItem, { rejected }: Step) => {
    const result = readResult(item);
    // A generated picture is part of the answer that the user wants again.
    if (!result || readCall(item)?.name === "image_generation_call") return false;
    return (
      !rejected?.includes(result.call.callId) && result.output !== NOT_RUN && result.output !== NOT_RESUMED
    );
  };
  const steps = stepItems(turn, new Set(turn.setAside));
  const count =
    steps.findLastIndex((items, at) => items.some((item) => hasRun(item, turn.steps[at] as Step))) + 1;
  const kept = steps.slice(0, count);
  const last = kept.pop();
  return last ? [...kept, last.slice(0, last.findLastIndex(readResult) + 1)] : [];
}

/** Returns an assistant's message with this text. */
export function assistantMessage(text: string): AgentInputItem {
  return {
    type: "message",
    role: "assistant",
    status: "completed",
    content: [{ type: "output_text", text }],
  };
}

/** Distinguishes a call whose result is an item of its own from every other item. */
export function needsResult({ type = "message" }: AgentInputItem): boolean {
  return ["function_call", "shell_call", "apply_patch_call", "computer_call", "program"].includes(type);
}

/** Distinguishes the result of a tool that ran here from every other item. */
export function isResult(item: AgentInputItem | undefined): boolean {
  return item !== undefined && !["hosted", "tool_search", undefined].includes(readResult(item)?.call.kind);
}

/** Returns the items with this note in place of each result that ends them. */
export function withNotes(items: AgentInputItem[], note: string): AgentInputItem[] {
  const start = items.findLastIndex((item) => !isResult(item)) + 1;
  return answerCalls(items.slice(0, start), () => note);
}

/** Returns whether the input guardrails let the model see a turn's message. */
export function isMessageUsable({ isChecked, end }: Turn): boolean {
  return isChecked && !end?.isBlocked;
}

/** Returns each step's items. Every call has a result, and a response that was cut is the text that was sent of it. */
function stepItems(turn: Turn, setAside: Set<string>): AgentInputItem[][] {
  const hasCompleted = turn.end?.status === "completed" && !turn.asked;
  return turn.steps.map((step, index) => {
    if (!step.items) {
      const text = cutText(turn, step);
      return text ? [assistantMessage(text)] : [];
    }
    // In a finished step, only a handoff can lack its result, which its input filter has erased.
    const isFinished = hasCompleted || index < turn.steps.length - 1;
    const answered = answerCalls(step.items, (call) => (isFinished ? undefined : noteOn(turn, call)));
    // Reasoning belongs to the item after it, and the next step's first item is not that.
    const items = answered.slice(0, answered.findLastIndex(({ type }) => type !== "reasoning") + 1);
    return setAside.has(`${turn.number}.${index}`) ? withNotes(items, SET_ASIDE) : items;
  });
}

/** Returns the text that was sent of the response that was cut, if this step has that response. */
export function cutText(turn: Turn, step: Step): string {
  return step !== turn.steps.at(-1) || turn.end?.isWithdrawn ? "" : latestText(turn.lines.slice(step.after));
}

/** Says what became of a call that has no result in the step where its turn stopped. */
function noteOn({ asked, end }: Turn, call: AgentInputItem): string {
  const { callId, name } = readCall(call) ?? {};
  const question = asked?.approvals.find((each) => each.callId === callId && (each.name ?? name) === name);
  if (!question) return MAY_HAVE_RUN;
  if (question.inBrowser) {
    const result = asked?.results?.find((each) => each.callId === callId);
    return result ? (result.output ?? result.error) : MAY_HAVE_RUN;
  }
  const decision = asked?.decisions?.find(({ approvalId }) => approvalId === question.approvalId);
  if (!decision?.approved) return NOT_RUN;
  return end?.neverStarted ? NOT_RESUMED : MAY_HAVE_RUN;
}

/** Gives each call without a result the note that `noteFor` returns, or else leaves that call out. */
function answerCalls(
  items: AgentInputItem[],
  noteFor: (call: AgentInputItem) => string | undefined,
): AgentInputItem[] {
  if (items.every(({ type }) => type === "message" || type === "reasoning")) return items;
  const answered = new Set(
    items.map((item) => (isResult(item) ? readResult(item)?.call.callId : approvalIdIn(item))),
  );
  const results: AgentInputItem[] = [];
  const kept = items.flatMap((item) => {
    if (isMcpRequest(item)) return answered.has(item.providerData?.id ?? item.id) ? item : [];
    if (!needsResult(item) || answered.has(readCall(item)?.callId)) return item;
    const note = noteFor(item);
    if (note === undefined) return [];
    const [call, result] = withResult(item, note);
    results.push(result);
    return call;
  });
  return [...kept, ...results];
}

function isMcpRequest(item: AgentInputItem): boolean {
  return (
    item.type === "hosted_tool_call" && (item.providerData?.type ?? item.name) === "mcp_approval_request"
  );
}

function approvalIdIn(item: AgentInputItem): string | undefined {
  return item.type === "hosted_tool_call" ? item.providerData?.approval_request_id : undefined;
}

/** A computer's result must be a picture, so that call is restated as a function's, which every provider takes. */
function withResult(call: AgentInputItem, text: string): [call: AgentInputItem, result: AgentInputItem] {
  const { callId, name, arguments: input } = readCall(call) as ToolCall;
  if (call.type === "computer_call")
    return withResult(
      { type: "function_call", callId, name, arguments: encodeValue({ input }, 0) as string },
      text,
    );
  const output =
    call.type === "shell_call"
      ? [{ stdout: text, stderr: "", outcome: { type: "exit", exitCode: null } }]
      : text;
  const result =
    call.type === "function_call"
      ? resultOf(call, text)
      : { type: `${call.type}_output`, callId, status: "completed", output };
  return [call, { ...result, ...("caller" in call && { caller: call.caller }) } as AgentInputItem];
}

function turnItems(turn: Turn, setAside: Set<string>): AgentInputItem[] {
  const steps = stepItems(turn, setAside).flat();
  if (!turn.message) return steps;
  const isGiven = isMessageUsable(turn) && !setAside.has(`${turn.number}`);
  const content = isGiven ? turn.message.content : REMOVED;
  return isGiven || steps.length > 0 ? [{ type: "message", role: "user", content }, ...steps] : [];
}

function plainOf(item: AgentInputItem): AgentInputItem | [] {
  if (!("role" in item)) return item;
  if (item.role === "system") return [];
  if (item.role !== "user" || typeof item.content === "string") return item;
  const content = item.content.filter(({ type }) => type === "input_text");
  return content.length === item.content.length
    ? item
    : { ...item, content: content.length > 0 ? content : REMOVED };
}
