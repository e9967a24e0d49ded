import { qualifiedName, uniqueIds } from "../protocol/calls.js";
import type { ChatMessage, ChatTurn } from "../protocol/requests.js";
import type { RunPart, ToolPart } from "../wire/view.js";
import {
  errorTextOf,
  type ToolProgressData,
  toSource,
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
  | { type: "text" | "reasoning"; text: string; state?: "done" }
  | { type: "file"; mediaType: string; url: string; filename?: string }
  | { type: "step-start" }
  | UiSource
  | { type: "data-agent"; data: { name: string } }
  | { type: "data-tool-progress"; id: string; data: ToolProgressData }
  | ({ type: `tool-${string}`; toolCallId: string; input: unknown; providerExecuted: true } & ToolState);

/** A message as `useChat` takes it in `messages`. */
export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  metadata?: UiMessageMetadata;
  parts: UiPart[];
}

/** Restates a chat's turns as the messages of a `useChat` page, with the ids that their streams have. */
export function toUiMessages(turns: ChatTurn[]): UiMessage[] {
  if (!Array.isArray(turns))
    throw new TypeError("toUiMessages takes what chats.turns resolves with. Is an `await` missing?");
  return turns.flatMap(
    ({ id, message, view: { parts, status, finishReason, structuredOutput, error } }): UiMessage[] => [
      ...(message ? [{ id: message.id, role: "user" as const, parts: userParts(message.content) }] : []),
      {
        id,
        role: "assistant",
        metadata: { status, finishReason, structuredOutput, error },
        parts: answerParts(parts),
      },
    ],
  );
}

function userParts(content: ChatMessage["content"]): UiPart[] {
  if (typeof content === "string") return [{ type: "text", text: content }];
  return content.flatMap((part): UiPart | [] => {
    if (part.type === "input_text") return { type: "text", text: part.text };
    const url = part.type === "input_image" ? part.image : part.type === "input_file" ? part.file : undefined;
    if (typeof url !== "string") return [];
    const mediaType =
      /^data:([^;,]+)/.exec(url)?.[1] ??
      (part.type === "input_image" ? "image/*" : "application/octet-stream");
    return { type: "file", mediaType, url, ...("filename" in part && { filename: part.filename }) };
  });
}

function answerParts(parts: RunPart[]): UiPart[] {
  const uniqueId = uniqueIds();
  /** The approvals inside sub-agents. They go into a step of their own, as in the stream. */
  const inner: UiPart[] = [];
  const findInner = (list: RunPart[] = []): void => {
    for (const part of list) {
      if (part.type !== "tool") continue;
      if (part.approvalId) inner.push(toolPart(part, uniqueId(part.callId)));
      findInner(part.parts);
    }
  };
  const converted = parts.flatMap((part, index): UiPart | UiPart[] => {
    if (part.type === "agent") return { type: "data-agent", data: { name: part.name } };
    if (part.type === "reasoning") return { type: "reasoning", text: part.text, state: "done" };
    if (part.type === "text") {
      return [
        { type: "text", text: part.text, state: "done" },
        ...part.citations.map((citation, n) => toSource(citation, `${index}.${n}`)),
      ];
    }
    if (part.type === "file") return [];
    const id = uniqueId(part.callId);
    findInner(part.parts);
    const progress: UiPart = {
      type: "data-tool-progress",
      id,
      data: { toolCallId: id, data: part.data, parts: part.parts },
    };
    return "data" in part || part.parts ? [toolPart(part, id), progress] : toolPart(part, id);
  });
  return inner.length > 0 ? [...converted, { type: "step-start" }, ...inner] : converted;
}

function toolPart(part: ToolPart, toolCallId: string): UiPart {
  return {
    type: `tool-${qualifiedName(part)}`,
    toolCallId,
    input: part.arguments ?? {},
    providerExecuted: true,
    ...stateOf(part),
  };
}

function stateOf({ state, output = null, approvalId, callId }: ToolPart): ToolState {
  if (state === "ok") return { state: "output-available", output };
  if (state === "awaiting_approval")
    return { state: "approval-requested", approval: { id: approvalId ?? callId } };
  if (state === "not_run" && approvalId)
    return { state: "output-denied", approval: { id: approvalId, approved: false } };
  if (state === "preparing" || state === "running" || state === "awaiting_result")
    return { state: "input-available" };
  return { state: "output-error", errorText: errorTextOf(state === "finished" ? "unknown" : state, output) };
}
