import { allParts } from "../../client/parts.js";
import { qualifiedName } from "../../wire/tool-calls.js";
import type { RunView, TextPart, ToolPart } from "../../wire/view.js";
import { errorTextOf, storedStatus, uniqueIds } from "../calls.js";
import { type ChatTurn, checkTurns } from "../requests.js";
import { type UserPart, userParts } from "../user-content.js";
import {
  metadataOf,
  type PhaseMetadata,
  phaseMetadata,
  type ToolProgressData,
  toFile,
  toPageOutput,
  toSource,
  type UiFile,
  type UiMessageMetadata,
  type UiSource,
} from "./chunks.js";

type ToolState =
  | { state: "input-available" }
  | { state: "approval-requested"; approval: { id: string } }
  | { state: "output-available"; output: unknown }
  | { state: "output-error"; errorText: string }
  | { state: "output-denied"; approval: { id: string; approved: false } };

type UiPart =
  | ({ type: "text" | "reasoning"; text: string; state?: "done" } & PhaseMetadata)
  | UserPart
  | UiFile
  | { type: "step-start" }
  | UiSource
  | { type: "data-agent"; data: { name: string } }
  | { type: "data-tool-progress"; id: string; data: ToolProgressData }
  | ({ type: `tool-${string}`; toolCallId: string; input: unknown; providerExecuted: boolean } & ToolState);

/** A message as `useChat` takes it in `messages`. */
export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  metadata?: UiMessageMetadata;
  parts: UiPart[];
}

/** Restates a chat's turns as the messages of a `useChat` page, with the ids that their streams have. */
export function toUiMessages(turns: ChatTurn[]): UiMessage[] {
  return checkTurns(turns, "toUiMessages").flatMap(messagesOf);
}

function messagesOf({ id, message, view, leftOut, leftOutVersion }: ChatTurn): UiMessage[] {
  const metadata = {
    ...metadataOf(view),
    ...(leftOut && { leftOut }),
    ...(leftOutVersion && { leftOutVersion }),
  };
  const answer: UiMessage = { id, role: "assistant", metadata, parts: answerParts(view) };
  if (!message) return [answer];
  const question: UiMessage = { id: message.id, role: "user", parts: userParts(message.content) };
  if (leftOut) question.metadata = { leftOut };
  return [question, answer];
}

function answerParts(view: RunView): UiPart[] {
  const uniqueId = uniqueIds();
  const parts = view.parts.flatMap((part, index): UiPart | UiPart[] => {
    if (part.type === "agent") return { type: "data-agent", data: { name: part.name } };
    if (part.type === "file") return toFile(part, true);
    if (part.type === "reasoning") return { type: "reasoning", text: part.text, state: "done" };
    if (part.type === "text") return textWithSources(part, index);
    return toolWithProgress(part, uniqueId(part.callId), view);
  });
  for (const part of pausedInSubAgents(view)) parts.push(toolPart(part, uniqueId(part.callId), view));

  // The client sends answers by itself only if every call of the last step is settled, and a paused sub-agent's is not.
  const lastOpen = parts.findLastIndex(isOpenOnServer);
  if (view.status === "approval_required" && lastOpen >= 0)
    parts.splice(lastOpen + 1, 0, { type: "step-start" });
  return parts;
}

function textWithSources({ text, citations, phase }: TextPart, index: number): UiPart[] {
  const sources = citations.map((citation, n) => toSource(citation, `${index}.${n}`));
  return text ? [{ type: "text", text, state: "done", ...phaseMetadata(phase) }, ...sources] : sources;
}

function toolWithProgress(part: ToolPart, id: string, view: RunView): UiPart[] {
  const call = toolPart(part, id, view);
  if (!("data" in part) && !part.parts) return [call];
  const data = { toolCallId: id, data: part.data, parts: part.parts };
  return [call, { type: "data-tool-progress", id, data }];
}

/** The calls that have paused inside sub-agents are calls of their own, as in the stream. */
function pausedInSubAgents(view: RunView): ToolPart[] {
  const inside = view.parts.flatMap((part) => (part.type === "tool" ? allParts(part.parts ?? []) : []));
  const calls = inside.filter((part) => part.type === "tool");
  return calls.filter((call) => call.approvalId || (call.inBrowser && call.state !== "not_run"));
}

function isOpenOnServer(part: UiPart): boolean {
  return "toolCallId" in part && part.state === "input-available" && part.providerExecuted;
}

function toolPart(part: ToolPart, toolCallId: string, view: RunView): UiPart {
  return {
    type: `tool-${qualifiedName(part)}`,
    toolCallId,
    input: part.arguments ?? {},
    providerExecuted: part.state !== "awaiting_result",
    ...stateOf(part, view),
  };
}

function stateOf(part: ToolPart, view: RunView): ToolState {
  const { state, output = null, approvalId, callId, inBrowser } = part;
  const status = storedStatus(part, view);
  if (state === "awaiting_approval")
    return { state: "approval-requested", approval: { id: approvalId ?? callId } };
  if (!status) return { state: "input-available" };
  if (status === "ok")
    return { state: "output-available", output: inBrowser ? toPageOutput(output) : output };
  if (status === "not_run" && approvalId)
    return { state: "output-denied", approval: { id: approvalId, approved: false } };
  return { state: "output-error", errorText: errorTextOf(status, output) };
}
