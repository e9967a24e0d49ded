// The SDK's items of one turn, as a model may be given them. Every call has a result.
import type { AgentInputItem, UserMessageItem } from "@openai/agents";
import { encodeValue } from "../../records/encode-value.js";
import { readCall, readResult, resultOf } from "../../sdk/tools/tool-items.js";
import type { ToolCall } from "../../wire/tool-calls.js";
import type { Step, Turn } from "../turns/facts.js";
import { latestText } from "../turns/turn-lines.js";
import type { Part } from "./left-out.js";

/** Takes the place of the result of a call that was under way when its turn ended. */
export const MAY_HAVE_RUN =
  "This call was under way when its turn ended. It may have had its effect, so check before you repeat it.";
/** Takes the place of the result of a call that was never approved. */
export const NOT_RUN = "This call was not run: the user went on without approving it.";
const NOT_RESUMED = "This call was not run: its turn could not be resumed.";
const RESULT_LEFT_OUT =
  "This tool ran, but its result could not be sent to you. Do not run it again for that result.";
/** Providers refuse a tool call that follows no user's message. */
const REMOVED = "[This message was removed.]";

const CALLS_WITH_RESULTS = new Set([
  "function_call",
  "shell_call",
  "apply_patch_call",
  "computer_call",
  "program",
]);

/** Returns a turn's items. @param without the parts of this turn that are left out. */
export function turnItems(turn: Turn, without: Part[] = []): AgentInputItem[] {
  const steps = turn.steps.flatMap((step, index) => {
    const items = stepItems(turn, index);
    const isLeftOut = without.some((part) => part.kind === "results" && part.step === index);
    return isLeftOut ? withoutResults(items, step) : items;
  });
  if (!turn.message) return steps;

  const lacks = (kind: Part["kind"]) => without.some((part) => part.kind === kind);
  if (!isMessageUsable(turn) || lacks("message")) {
    return steps.length > 0 ? [userMessage(REMOVED), ...steps] : [];
  }
  const { content } = turn.message;
  return [userMessage(lacks("files") ? withoutFiles(content) : content), ...steps];
}

/** Returns a step's items. Of a response that was cut, that is the text which was sent. */
export function stepItems(turn: Turn, index: number): AgentInputItem[] {
  const step = turn.steps[index] as Step;
  const isLast = index === turn.steps.length - 1;
  if (!step.items) {
    const text = isLast && !turn.end?.isWithdrawn ? latestText(turn.lines.slice(step.after)) : "";
    return text ? [assistantMessage(text)] : [];
  }
  // In a finished step, only a handoff can lack its result, which its input filter has erased.
  const isFinished = !isLast || (turn.end?.status === "completed" && !turn.asked);
  const items = answerCalls(step.items, (call) => (isFinished ? undefined : noteOn(turn, call)));
  // Reasoning at a step's end would be taken to belong to the next step's first item.
  const lastKept = items.findLastIndex(({ type }) => type !== "reasoning");
  return items.slice(0, lastKept + 1);
}

/** Returns whether the input guardrails let the model see a turn's message. */
export function isMessageUsable({ isChecked, end }: Turn): boolean {
  return isChecked && !end?.isBlocked;
}

/** Returns whether a message has anything but text. */
export function hasFiles(content: UserMessageItem["content"]): boolean {
  return typeof content !== "string" && content.some(({ type }) => type !== "input_text");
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

/** Distinguishes a system item from every other item. */
export function isSystemItem(item: AgentInputItem): boolean {
  return "role" in item && item.role === "system";
}

/** Distinguishes a call whose result is an item of its own from every other item. */
export function needsResult({ type = "message" }: AgentInputItem): boolean {
  return CALLS_WITH_RESULTS.has(type);
}

/** Distinguishes the result of a tool that ran here from every other item. */
export function isResult(item: AgentInputItem | undefined): boolean {
  const kind = item && readResult(item)?.call.kind;
  return kind !== undefined && kind !== "hosted" && kind !== "tool_search";
}

/** Distinguishes the result of one of a step's calls that has run, or may have, from every other item. */
export function hasRun(item: AgentInputItem, { rejected }: Step): boolean {
  const result = readResult(item);
  if (!result || rejected?.includes(result.call.callId)) return false;
  return result.output !== NOT_RUN && result.output !== NOT_RESUMED;
}

/** Returns the results that end a step's items and that hold what a tool, a page or a user gave, and not our note. */
export function realResults(items: AgentInputItem[]): AgentInputItem[] {
  const notes = new Set<unknown>([MAY_HAVE_RUN, NOT_RUN, NOT_RESUMED]);
  return items.slice(resultsStart(items)).filter((item) => !notes.has(readResult(item)?.output));
}

/** Returns the items with this note in place of each result that ends them. */
export function withNotes(items: AgentInputItem[], note: string): AgentInputItem[] {
  return answerCalls(items.slice(0, resultsStart(items)), () => note);
}

function resultsStart(items: AgentInputItem[]): number {
  return items.findLastIndex((item) => !isResult(item)) + 1;
}

/** The result of a rejected call holds the user's reason, so it goes too, but its note must not say that the tool ran. */
function withoutResults(items: AgentInputItem[], { rejected }: Step): AgentInputItem[] {
  const results = realResults(items);
  const rest = items.filter((item) => !results.includes(item));
  const wasRejected = (call: AgentInputItem) => rejected?.includes(toCall(call).callId);
  return answerCalls(rest, (call) => (wasRejected(call) ? NOT_RUN : RESULT_LEFT_OUT));
}

function userMessage(content: UserMessageItem["content"]): AgentInputItem {
  return { type: "message", role: "user", content };
}

function withoutFiles(content: UserMessageItem["content"]): UserMessageItem["content"] {
  const text = typeof content === "string" ? content : content.filter(({ type }) => type === "input_text");
  return text.length > 0 ? text : REMOVED;
}

/** Says what became of a call that has no result in the step where its turn stopped. */
function noteOn({ asked, end }: Turn, call: AgentInputItem): string {
  const { callId, name } = toCall(call);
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
  const answered = new Set(items.map(idAnsweredBy));
  const kept: AgentInputItem[] = [];
  const notes: AgentInputItem[] = [];
  for (const item of items) {
    if (!awaitsAnswer(item, answered)) {
      kept.push(item);
      continue;
    }
    // An MCP server's request for approval takes a decision, and not a note.
    const note = isMcpRequest(item) ? undefined : noteFor(item);
    if (note === undefined) continue;
    const call = item.type === "computer_call" ? asFunctionCall(item) : item;
    kept.push(call);
    notes.push(textResult(call, note));
  }
  return [...kept, ...notes];
}

function awaitsAnswer(item: AgentInputItem, answeredIds: Set<string | undefined>): boolean {
  if (isMcpRequest(item)) return !answeredIds.has(item.providerData?.id ?? item.id);
  return needsResult(item) && !answeredIds.has(toCall(item).callId);
}

/** Returns the id of the call, or of the MCP server's request for approval, that an item answers. */
function idAnsweredBy(item: AgentInputItem): string | undefined {
  if (item.type === "hosted_tool_call") return item.providerData?.approval_request_id;
  return isResult(item) ? readResult(item)?.call.callId : undefined;
}

function isMcpRequest(item: AgentInputItem): boolean {
  return (
    item.type === "hosted_tool_call" && (item.providerData?.type ?? item.name) === "mcp_approval_request"
  );
}

function toCall(call: AgentInputItem): ToolCall {
  return readCall(call) as ToolCall;
}

/** A computer's result must be a picture, so its call is restated as a function's, which every provider takes. */
function asFunctionCall(call: AgentInputItem): AgentInputItem {
  const { callId, name, arguments: input } = toCall(call);
  return { type: "function_call", callId, name, arguments: encodeValue({ input }, 0) as string };
}

function textResult(call: AgentInputItem, text: string): AgentInputItem {
  const caller = "caller" in call ? { caller: call.caller } : {};
  if (call.type === "function_call") return { ...resultOf(call, text), ...caller } as AgentInputItem;
  const shellOutput = [{ stdout: text, stderr: "", outcome: { type: "exit", exitCode: null } }];
  const output = call.type === "shell_call" ? shellOutput : text;
  const { callId } = toCall(call);
  return { type: `${call.type}_output`, callId, status: "completed", output, ...caller } as AgentInputItem;
}
