// AG-UI's messages, and the pieces that a stream and a stored chat must restate alike.
import type { MessagePhase } from "../../wire/answer.js";
import type { FileRecord } from "../../wire/records.js";
import type { ToolStatus } from "../../wire/tool-calls.js";
import { errorTextOf } from "../calls.js";
import { capped } from "./sizes.js";

/** The content of an activity of the type `"file"`. */
export type FileContent = Omit<FileRecord, "type">;

/** The metadata of a text. The client posts it back, and `turnId` then names its branch of the chat. */
export type TextMetadata = { turnId?: string; phase?: MessagePhase };

/** The metadata of a call. The client posts it back, which shows the reader whose result it is, and of which turn. */
export type CallMetadata = { inBrowser: boolean; turnId?: string };

/** A part of a user's message. */
export type UserContentPart =
  | { type: "text"; text: string }
  | {
      type: "image" | "document";
      source: { type: "data"; value: string; mimeType: string } | { type: "url"; value: string };
      metadata?: { filename: string };
    };

/** The fields of a call's result, as an event and as a message. */
export type ResultFields = { role: "tool"; content: string; metadata: { status: ToolStatus } };

/** A message as an AG-UI client takes it in `initialMessages` or `setMessages`. */
export type AgUiMessage = { id: string; subagentRunId?: string } & (
  | { role: "user"; content: string | UserContentPart[]; metadata?: { leftOut: true } }
  | { role: "assistant"; content: string; metadata: TextMetadata & { turnId: string } }
  | {
      role: "assistant";
      toolCalls: {
        id: string;
        type: "function";
        function: { name: string; arguments: string };
        metadata: CallMetadata;
      }[];
    }
  | (ResultFields & { toolCallId: string; error?: string })
  | { role: "reasoning"; content: string; metadata: { turnId: string } }
  | { role: "activity"; activityType: "file"; content: FileContent }
);

/** Restates a call's result. */
export function toResult(status: ToolStatus, output: unknown = ""): ResultFields {
  const text = typeof output === "string" ? output : JSON.stringify(output);
  const content = capped(status === "ok" ? text : errorTextOf(status, text));
  return { role: "tool", content, metadata: { status } };
}

/** Restates a generated file. */
export function toFileContent({ mediaType, filename, callId, url }: FileRecord): FileContent {
  return { mediaType, ...(filename && { filename }), callId, url: capped(url) };
}
