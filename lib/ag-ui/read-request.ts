import {
  type ChatRequest,
  checkRequest,
  clientToolRefusal,
  filePart,
  idAt,
  LIMITS,
  listAt,
  objectAt,
  refusal,
  toContent,
} from "../protocol/requests.js";
import type { AgUiOptions } from "./ag-ui.js";

/** What an AG-UI client asks, for `chats.send` and for `agUi`. */
export type AgUiRequest = ChatRequest &
  Required<AgUiOptions> & {
    /** The `threadId`. Put the user into the id that you give to the chat. */
    chatId: string;
  };

/** A message of the client's history, in which any field may be anything. */
type Unchecked = { role?: unknown; toolCalls?: { id?: unknown }[] } | null;

/**
 * Reads the body that an AG-UI client posts. It takes only the newest user message, or the decisions in `resume`,
 * since the client can write anything into its history. `tools`, `state` and `context` are ignored.
 *
 * @throws an error with the `status` 400 or 413, whose message names the field.
 */
export function readAgUiRequest(body: unknown): AgUiRequest {
  const { threadId, runId, messages = [], resume, forwardedProps } = objectAt(body, "The body");
  const ids = {
    chatId: idAt(threadId, "threadId"),
    threadId: threadId as string,
    runId: idAt(runId, "runId"),
  };
  if (!Array.isArray(messages)) throw refusal("invalid_request", "messages must be a list.");
  const history: Unchecked[] = messages;
  const earlierTurns = history.slice(
    0,
    Math.max(
      history.findLastIndex((message) => message?.role === "user"),
      0,
    ),
  );
  const takenCallIds = earlierTurns.flatMap((message) =>
    Array.isArray(message?.toolCalls) ? message.toolCalls.map((call) => String(call?.id)) : [],
  );

  const hasResume = resume !== undefined && resume !== null && (resume as unknown[]).length !== 0;
  const entries = hasResume
    ? listAt(resume, "resume", LIMITS.decisions).map((entry, index) => objectAt(entry, `resume[${index}]`))
    : [];
  // The client sends no new message without an entry for each interrupt, so it cancels them all.
  const movesOn =
    history.at(-1)?.role === "user" &&
    takenCallIds.length > 0 &&
    entries.every(({ status }) => status === "cancelled");
  if (hasResume && !movesOn)
    return { ...ids, takenCallIds, ...checkRequest({ decisions: entries.map(toDecision) }) };

  const field = `messages[${history.length - 1}]`;
  const { id, role, content } = objectAt(listAt(history, "messages").at(-1), field);
  if (role === "tool") throw clientToolRefusal(field);
  if (role !== "user") throw refusal("invalid_request", `${field}.role must be "user".`);
  const parts =
    Array.isArray(content) &&
    listAt(content, `${field}.content`, LIMITS.parts).map((part, index) =>
      toPart(part, `${field}.content[${index}]`),
    );
  const message = { id: idAt(id, `${field}.id`), content: parts ? toContent(parts) : content };
  const replace = (forwardedProps as { replace?: unknown } | null | undefined)?.replace === true;
  return { ...ids, takenCallIds, ...checkRequest({ message, replace }) };
}

function toDecision({ interruptId, status, payload }: Record<string, unknown>, index: number): object {
  const field = `resume[${index}]`;
  const approvalId = idAt(interruptId, `${field}.interruptId`);
  if (status === "cancelled") return { approvalId, approved: false };
  if (status !== "resolved")
    throw refusal("invalid_request", `${field}.status must be "resolved" or "cancelled".`);
  const { approved, reason } = objectAt(payload, `${field}.payload`);
  if (typeof approved !== "boolean")
    throw refusal("invalid_request", `${field}.payload.approved must be true or false.`);
  return { approvalId, approved, reason };
}

function toPart(part: unknown, field: string): object {
  const { type, text, source, metadata } = objectAt(part, field);
  if (type === "text") return { type: "input_text", text };
  if (type !== "image" && type !== "document")
    throw refusal("invalid_request", `${field}.type must be "text", "image" or "document".`);
  const { type: kind, value, mimeType } = objectAt(source, `${field}.source`);
  const isInline = kind === "data" && typeof value === "string" && typeof mimeType === "string";
  const filename = (metadata as { filename?: unknown } | null | undefined)?.filename;
  return filePart(isInline ? `data:${mimeType};base64,${value}` : value, filename, `${field}.source.value`);
}
