import type { FileRecord } from "../../wire/records.js";
import type { ToolStatus } from "../../wire/tool-calls.js";
import { qualifiedName } from "../../wire/tool-calls.js";
import type { RunPart } from "../../wire/view.js";
import { errorTextOf, storedStatus, uniqueIds } from "../calls.js";
import { checkTurns, userParts } from "../page-messages.js";
import type { TextKind } from "../parts.js";
import type { ChatMessage, ChatTurn } from "../requests.js";
import { capped } from "./sizes.js";

/** The content of an activity of the type `"file"`. */
export type FileContent = Omit<FileRecord, "type">;

/** The metadata of a call. The client posts it back, which shows the reader whose result it is, and of which turn. */
export type CallMetadata = { inBrowser: boolean; turnId?: string };

type UserContentPart =
  | { type: "text"; text: string }
  | {
      type: "image" | "document";
      source: { type: "data"; value: string; mimeType: string } | { type: "url"; value: string };
      metadata?: { filename: string };
    };

/** A message as an AG-UI client takes it in `initialMessages` or `setMessages`. */
export type AgUiMessage = { id: string; subagentRunId?: string } & (
  | { role: "user"; content: string | UserContentPart[]; metadata?: { leftOut: true } }
  | { role: "assistant"; content: string; metadata: { turnId: string } }
  | {
      role: "assistant";
      toolCalls: {
        id: string;
        type: "function";
        function: { name: string; arguments: string };
        metadata: CallMetadata;
      }[];
    }
  | { role: "tool"; toolCallId: string; content: string; error?: string; metadata: { status: ToolStatus } }
  | { role: "reasoning"; content: string; metadata: { turnId: string } }
  | { role: "activity"; activityType: "file"; content: FileContent }
);

/** Names one agent's messages by what a stream and a view both know. */
export interface MessageIds {
  /** How many characters of each kind have come before. A view may join two messages, so it cannot count those. */
  counts: Record<TextKind, number>;
  next(kind: TextKind): string;
  nextFile(): string;
  ofResult(callId: string): string;
  /** Returns the ids of a call's sub-agent, and its `subagentRunId`, which is a new one after each pause. */
  enter(callId: string): [MessageIds, string];
}

/** Restates a chat's turns as the messages of an AG-UI client, with the ids that their streams have. */
export function toAgUiMessages(turns: ChatTurn[]): AgUiMessage[] {
  const uniqueId = uniqueIds();
  return checkTurns(turns, "toAgUiMessages").flatMap(({ id: turnId, message, view, leftOut }) => {
    const convert = (parts: RunPart[], ids: MessageIds): AgUiMessage[] =>
      parts.flatMap((part): AgUiMessage | AgUiMessage[] => {
        if (part.type === "agent") return [];
        if (part.type === "file")
          return { id: ids.nextFile(), role: "activity", activityType: "file", content: toFileContent(part) };
        if (part.type !== "tool") {
          const said = { id: ids.next(part.type), content: part.text, metadata: { turnId } };
          ids.counts[part.type] += part.text.length;
          if (part.type === "reasoning") return { ...said, role: "reasoning" };
          return part.text ? { ...said, role: "assistant" } : [];
        }
        const [id, status] = [uniqueId(part.callId), storedStatus(part, view)];
        const called = { name: qualifiedName(part), arguments: JSON.stringify(part.arguments ?? {}) };
        const metadata = { inBrowser: Boolean(part.inBrowser), turnId };
        const own: AgUiMessage[] = [
          { id, role: "assistant", toolCalls: [{ id, type: "function", function: called, metadata }] },
        ];
        if (status) {
          const result = toResult(status, part.output);
          own.push({
            id: ids.ofResult(id),
            toolCallId: id,
            ...result,
            ...(status !== "ok" && { error: result.content }),
          });
        }
        const [innerIds, subagentRunId] = ids.enter(id);
        return own.concat(convert(part.parts ?? [], innerIds).map((inner) => ({ subagentRunId, ...inner })));
      });
    const answer = convert(view.parts, messageIds(turnId));
    if (!message) return answer;
    return [{ ...toUserMessage(message), ...(leftOut && { metadata: { leftOut } }) }, ...answer];
  });
}

/** Returns the ids of an answer's messages. A call is a message of its own, which has the call's id. */
export function messageIds(answerId: string, prefix = answerId): MessageIds {
  const counts = { text: 0, reasoning: 0 };
  const subAgents = new Map<string, [MessageIds, entries: number]>();
  let files = 0;
  return {
    counts,
    next: (kind) => `${prefix}-${kind}${counts[kind]}`,
    nextFile: () => `${prefix}-file${files++}`,
    ofResult: (callId) => `${answerId}-result-${callId}`,
    enter(callId) {
      const [ids, entries] = subAgents.get(callId) ?? [messageIds(answerId, `${answerId}-${callId}`), 0];
      subAgents.set(callId, [ids, entries + 1]);
      return [ids, `${answerId}-agent${entries}-${callId}`];
    },
  };
}

/** Returns the fields of a call's result, as an event and as a message. */
export function toResult(status: ToolStatus, output: unknown = "") {
  const text = typeof output === "string" ? output : JSON.stringify(output);
  const content: string = capped(status === "ok" ? text : errorTextOf(status, text));
  return { role: "tool" as const, content, metadata: { status } };
}

/** Restates a generated file. */
export function toFileContent({ mediaType, filename, callId, url }: FileRecord): FileContent {
  return { mediaType, ...(filename && { filename }), callId, url: capped(url) };
}

function toUserMessage({ id, content }: ChatMessage): AgUiMessage & { role: "user" } {
  if (typeof content === "string") return { id, role: "user", content };
  const parts = userParts(content).map((part): UserContentPart => {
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
  });
  return { id, role: "user", content: parts };
}
