import { modelCallId } from "../calls.js";
import {
  type Posted,
  type ReaderOptions,
  usableIds,
  withoutBlankText,
  withResults,
} from "../page-messages.js";
import {
  type ChatRequest,
  filePart,
  idAt,
  LIMITS,
  listAt,
  objectAt,
  type PageResult,
  refusal,
  toContent,
} from "../requests.js";
import type { AgUiOptions } from "./ag-ui.js";

/** What an AG-UI client asks, for `chats.send` and for `agUi`. */
export type AgUiRequest = ChatRequest &
  Required<Omit<AgUiOptions, "turns">> & {
    /** The `threadId`. Put the user into the id that you give to the chat. */
    chatId: string;
    /** What the page says of itself. The model sees it only if you pass it on, and it is as untrusted as a message. */
    context: { description: string; value: string }[];
  };

type Fields = Record<string, unknown>;
type PostedCall = { id?: unknown; metadata?: { inBrowser?: unknown; turnId?: unknown } | null } | null;

const MAX_CONTEXT_ENTRIES = 1000;
/** AG-UI forbids failing a run for a part that we cannot use, and a message cannot be empty. */
const NOTHING_USABLE = "[The user sent an attachment of a kind that cannot be read.]";

/**
 * Reads the body that an AG-UI client posts. It takes only the newest user message, the decisions in `resume`, and the
 * results of the page's own tools, since the client can write anything into its history. `tools` and `state` are ignored.
 *
 * @throws a refusal with the `status` 400 or 413, whose message names the field.
 */
export function readAgUiRequest(body: unknown, { branches }: ReaderOptions = {}): AgUiRequest {
  const fields = objectAt(body, "The body");
  const { threadId, runId, messages = [], resume, context, forwardedProps } = fields;
  const lastSeen = fields.lastSeen ?? Object(forwardedProps).lastSeen;
  const ids = {
    chatId: idAt(threadId, "threadId"),
    threadId: threadId as string,
    runId: idAt(runId, "runId"),
  };
  if (!Array.isArray(messages)) throw refusal("invalid_request", "messages must be a list.");
  const history: Posted[] = messages;
  const earlier = history.slice(0, Math.max(lastQuestionIn(history), 0));
  const takenCallIds = earlier.flatMap(callsOf).map((call) => String(call?.id));
  const common = { ...ids, takenCallIds, context: toContext(context) };

  const entries = objectsAt(resume, "resume", LIMITS.decisions);
  // The client sends no new message without an entry for each interrupt, so it cancels them all.
  const isNewMessage =
    history.at(-1)?.role === "user" &&
    (entries.length === 0 ||
      (takenCallIds.length > 0 && entries.every(({ status }) => status === "cancelled")));
  if (!isNewMessage) {
    const [results, turnId] = latestResults(history);
    if (entries.length + results.length === 0)
      throw refusal(
        "invalid_request",
        `The last of messages must have the role "user", or be the result of a page's tool.`,
      );
    const request = entries.length > 0 ? { decisions: entries.map(toDecision), lastSeen } : { lastSeen };
    return { ...common, ...withResults(request, results, turnId) };
  }

  const field = `messages[${history.length - 1}]`;
  const { id, content } = history.at(-1) as Fields;
  const request = {
    message: { id: idAt(id, `${field}.id`), content: toUserContent(content, `${field}.content`) },
    replace: (forwardedProps as Fields | null | undefined)?.replace === true,
    requestId: runId,
    lastSeen,
    after: branches ? usableIds(earlier.flatMap(turnIdsOf)) : undefined,
  };
  return { ...common, ...withResults(request, ...latestResults(earlier)) };
}

function lastQuestionIn(history: Posted[]): number {
  return history.findLastIndex((message) => message?.role === "user");
}

/** An edit or a regenerate may keep the id of the user's message, so only the answer tells such branches apart. */
function turnIdsOf(message: Posted): unknown[] {
  if (message?.role === "user") return [message.id];
  return [message, ...callsOf(message)].map((each) => each?.metadata?.turnId);
}

function callsOf(message: Posted): PostedCall[] {
  const calls = (message as Fields | null)?.toolCalls;
  return Array.isArray(calls) ? calls : [];
}

/** Returns a list of objects that may be absent or empty, or refuses it. */
function objectsAt(list: unknown, field: string, maxLength: number): Fields[] {
  if (list === undefined || list === null || (Array.isArray(list) && list.length === 0)) return [];
  return listAt(list, field, maxLength).map((entry, index) => objectAt(entry, `${field}[${index}]`));
}

/** Returns the page's results in the last turn of a history, and the id of that turn's message. */
function latestResults(history: Posted[]): [PageResult[], turnId: unknown] {
  const start = lastQuestionIn(history);
  const turn = history.slice(start + 1);
  const ownCalls = turn.flatMap(callsOf).filter((call) => call?.metadata?.inBrowser !== false);
  const latest = new Map(ownCalls.map((call) => [modelCallId(String(call?.id)), call?.id]));
  const results = turn.flatMap((message): PageResult | [] => {
    const { role, toolCallId, content, error }: Fields = Object(message);
    const callId = modelCallId(String(toolCallId));
    if (role !== "tool" || !latest.has(callId) || latest.get(callId) !== toolCallId) return [];
    if (typeof error === "string") return { callId, error };
    const texts = Array.isArray(content)
      ? content.map((part) => part?.type === "text" && part.text)
      : [content];
    return { callId, output: texts.filter((text) => typeof text === "string").join("") };
  });
  return [results, history[start]?.id];
}

function toContext(given: unknown): AgUiRequest["context"] {
  let length = 0;
  return objectsAt(given, "context", MAX_CONTEXT_ENTRIES).map(({ description, value }, index) => {
    if (typeof description !== "string" || typeof value !== "string")
      throw refusal("invalid_request", `context[${index}] must have a description and a value, as text.`);
    length += description.length + value.length;
    if (length > LIMITS.textLength)
      throw refusal("too_large", `context can have at most ${LIMITS.textLength} characters.`);
    return { description, value };
  });
}

function toDecision({ interruptId, status, payload }: Fields, index: number): object {
  const field = `resume[${index}]`;
  const approvalId = idAt(interruptId, `${field}.interruptId`);
  if (status === "cancelled") return { approvalId, approved: false };
  if (status !== "resolved")
    throw refusal("invalid_request", `${field}.status must be "resolved" or "cancelled".`);
  const { approved, reason, editedArgs } = objectAt(payload, `${field}.payload`);
  if (typeof approved !== "boolean")
    throw refusal("invalid_request", `${field}.payload.approved must be true or false.`);
  if (approved && editedArgs !== undefined && editedArgs !== null)
    throw refusal(
      "invalid_request",
      "A call cannot be approved with editedArgs. Approve it as it is, or reject it and say what to change.",
    );
  return { approvalId, approved, reason };
}

function toUserContent(content: unknown, field: string): unknown {
  if (!Array.isArray(content)) return content;
  const parts = objectsAt(content, field, LIMITS.parts).flatMap(toPart);
  const isBlank = parts.every((part) => "text" in part && String(part.text).trim() === "");
  return isBlank && parts.length < content.length ? NOTHING_USABLE : toContent(withoutBlankText(parts));
}

/** Skips audio, video, and a file that is not in the request: a URL or a handle would be read with the server's access. */
function toPart({ type, text, source, metadata }: Fields): object {
  if (type === "text") return { type: "input_text", text };
  const { type: kind, value, mimeType }: Fields = Object(source);
  if ((type !== "image" && type !== "document") || typeof value !== "string") return [];
  const url =
    kind === "data" && typeof mimeType === "string"
      ? `data:${mimeType};base64,${value}`
      : kind === "url"
        ? value
        : "";
  return url.startsWith("data:") ? filePart(url, Object(metadata).filename, "A part's source.value") : [];
}
