import { qualifiedName } from "../../wire/tool-calls.js";
import type { ReasoningPart, RunPart, TextPart, ToolPart } from "../../wire/view.js";
import { storedStatus, uniqueIds } from "../calls.js";
import { type ChatMessage, type ChatTurn, checkTurns } from "../requests.js";
import { type UserPart, userParts } from "../user-content.js";
import { type MessageIds, messageIds } from "./message-ids.js";
import { type AgUiMessage, toFileContent, toResult, type UserContentPart } from "./messages.js";

/** Whose parts are being restated. */
interface Source {
  turn: ChatTurn;
  /** Those of the turn's own agent, or of a sub-agent. */
  ids: MessageIds;
  uniqueId: (callId: string) => string;
}

/** Restates a chat's turns as the messages of an AG-UI client, with the ids that their streams have. */
export function toAgUiMessages(turns: ChatTurn[]): AgUiMessage[] {
  const uniqueId = uniqueIds();
  return checkTurns(turns, "toAgUiMessages").flatMap((turn) => {
    const answer = messagesOf(turn.view.parts, { turn, ids: messageIds(turn.id), uniqueId });
    return turn.message ? [userMessage(turn.message, turn.leftOut), ...answer] : answer;
  });
}

function messagesOf(parts: RunPart[], source: Source): AgUiMessage[] {
  return parts.flatMap((part): AgUiMessage | AgUiMessage[] => {
    if (part.type === "agent") return [];
    if (part.type === "tool") return callMessages(part, source);
    if (part.type !== "file") return textMessages(part, source);
    return {
      id: source.ids.nextFile(),
      role: "activity",
      activityType: "file",
      content: toFileContent(part),
    };
  });
}

function textMessages(part: TextPart | ReasoningPart, { turn, ids }: Source): AgUiMessage[] {
  const id = ids.ofText(part.type);
  const content = part.text;
  ids.countText(part.type, content);
  if (part.type === "reasoning") return [{ id, role: "reasoning", content, metadata: { turnId: turn.id } }];
  const metadata = { turnId: turn.id, ...(part.phase && { phase: part.phase }) };
  return content ? [{ id, role: "assistant", content, metadata }] : [];
}

/** Returns a call, its result if it has one, and the messages of its sub-agent. */
function callMessages(part: ToolPart, source: Source): AgUiMessage[] {
  const { turn, ids, uniqueId } = source;
  const id = uniqueId(part.callId);
  const called = { name: qualifiedName(part), arguments: JSON.stringify(part.arguments ?? {}) };
  const metadata = { inBrowser: Boolean(part.inBrowser), turnId: turn.id };
  const own: AgUiMessage[] = [
    { id, role: "assistant", toolCalls: [{ id, type: "function", function: called, metadata }] },
  ];

  const status = storedStatus(part, turn.view);
  if (status) {
    const result = toResult(status, part.output);
    const error = status === "ok" ? {} : { error: result.content };
    own.push({ id: ids.ofResult(id), toolCallId: id, ...result, ...error });
  }
  if (!part.parts) return own;

  const { ids: innerIds, subagentRunId } = ids.enter(id);
  const inner = messagesOf(part.parts, { ...source, ids: innerIds });
  return own.concat(inner.map((message) => ({ subagentRunId, ...message })));
}

function userMessage({ id, content }: ChatMessage, leftOut: true | undefined): AgUiMessage {
  const shown = typeof content === "string" ? content : userParts(content).map(toContentPart);
  return { id, role: "user", content: shown, ...(leftOut && { metadata: { leftOut } }) };
}

function toContentPart(part: UserPart): UserContentPart {
  if (part.type === "text") return part;
  const { mediaType: mimeType, url, filename } = part;
  const start = `data:${mimeType};base64,`;
  return {
    type: mimeType.startsWith("image/") ? "image" : "document",
    source: url.startsWith(start)
      ? { type: "data", value: url.slice(start.length), mimeType }
      : { type: "url", value: url },
    ...(filename && { metadata: { filename } }),
  };
}
