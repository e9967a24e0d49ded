import { modelCallId } from "../calls.js";
import { type Fields, fieldsOf, idAt, isAbsent, LIMITS, listAt, objectAt } from "../fields.js";
import { checkWithResults, type PostedResults, type ReaderOptions, usableIds } from "../readers.js";
import { refusal } from "../refusal.js";
import type { ChatRequest, PageResult } from "../requests.js";
import { filePart, isBlankText, joinParts } from "../user-content.js";

/** What an AG-UI client asks, for `chats.send` and for `agUi`. */
export type AgUiRequest = ChatRequest & {
  /** The `threadId`. Put the user into the id that you give to the chat. */
  chatId: string;
  threadId: string;
  runId: string;
  /** The ids of the calls in the client's earlier turns. */
  takenCallIds: string[];
  /** What the page says of itself. The model sees it only if you pass it on, and it is as untrusted as a message. */
  context: { description: string; value: string }[];
};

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
  const threadId = idAt(fields.threadId, "threadId");
  const runId = idAt(fields.runId, "runId");
  const { messages = [] } = fields;
  if (!Array.isArray(messages)) throw refusal("invalid_request", "messages must be a list.");
  const history = messages.map(fieldsOf);
  const earlier = history.slice(0, Math.max(lastQuestionIn(history), 0));
  const takenCallIds = callsIn(earlier).map((call) => call.id);
  const common = { chatId: threadId, threadId, runId, takenCallIds, context: toContext(fields.context) };

  // The client puts a page's own fields into `forwardedProps`.
  const forwarded = fieldsOf(fields.forwardedProps);
  const lastSeen = fields.lastSeen ?? forwarded.lastSeen;
  const resume = objectsAt(fields.resume, "resume", LIMITS.decisions);
  // The client sends no new message without an entry for each interrupt, so it cancels them all.
  const onlyMovesOn = takenCallIds.length > 0 && resume.every((entry) => entry.status === "cancelled");
  const isNewMessage = history.at(-1)?.role === "user" && (resume.length === 0 || onlyMovesOn);
  if (!isNewMessage) return { ...common, ...readAnswers(history, resume, lastSeen) };

  const request = {
    message: toMessage(history.at(-1) as Fields, `messages[${history.length - 1}]`),
    replace: forwarded.replace === true,
    requestId: runId,
    lastSeen,
    after: branches ? usableIds(earlier.flatMap(turnIdsOf)) : undefined,
  };
  return { ...common, ...checkWithResults(request, latestResults(earlier)) };
}

/** Reads a request that goes on from a pause. */
function readAnswers(history: Fields[], resume: Fields[], lastSeen: unknown): ChatRequest {
  const posted = latestResults(history);
  if (resume.length === 0 && posted.results.length === 0) {
    const message = `The last of messages must have the role "user", or be the result of a page's tool.`;
    throw refusal("invalid_request", message);
  }
  const decisions = resume.length > 0 ? resume.map(toDecision) : undefined;
  return checkWithResults({ decisions, lastSeen }, posted);
}

function lastQuestionIn(history: Fields[]): number {
  return history.findLastIndex((message) => message.role === "user");
}

/** An edit or a regenerate may keep the id of the user's message, so only the answer tells such branches apart. */
function turnIdsOf(message: Fields): unknown[] {
  if (message.role === "user") return [message.id];
  return [message, ...callsIn([message])].map((each) => fieldsOf(each.metadata).turnId);
}

function callsIn(messages: Fields[]): (Fields & { id: string })[] {
  const calls = messages.flatMap(({ toolCalls }) => (Array.isArray(toolCalls) ? toolCalls : []));
  return calls.filter((call) => typeof call?.id === "string");
}

/** Returns a list of objects that may be absent or empty, or refuses it. */
function objectsAt(list: unknown, field: string, maxLength: number): Fields[] {
  if (isAbsent(list) || (Array.isArray(list) && list.length === 0)) return [];
  return listAt(list, field, maxLength).map((entry, index) => objectAt(entry, `${field}[${index}]`));
}

/** Returns the page's results in the last turn of a history. Of calls that share the model's id, only the latest counts. */
function latestResults(history: Fields[]): PostedResults {
  const start = lastQuestionIn(history);
  const answer = history.slice(start + 1);
  const pageCalls = callsIn(answer).filter((call) => fieldsOf(call.metadata).inBrowser !== false);
  const latestIds = new Map(pageCalls.map((call) => [modelCallId(call.id), call.id]));
  const results = answer.flatMap(({ role, toolCallId, content, error }): PageResult | [] => {
    if (role !== "tool" || typeof toolCallId !== "string") return [];
    const callId = modelCallId(toolCallId);
    if (latestIds.get(callId) !== toolCallId) return [];
    return typeof error === "string" ? { callId, error } : { callId, output: textIn(content) };
  });
  return { results, turnId: history[start]?.id };
}

function textIn(content: unknown): string {
  if (typeof content === "string") return content;
  if (!Array.isArray(content)) return "";
  const texts = content.filter((part) => part?.type === "text" && typeof part.text === "string");
  return texts.map((part) => part.text).join("");
}

function toContext(given: unknown): AgUiRequest["context"] {
  const context = objectsAt(given, "context", MAX_CONTEXT_ENTRIES).map(({ description, value }, index) => {
    if (typeof description !== "string" || typeof value !== "string")
      throw refusal("invalid_request", `context[${index}] must have a description and a value, as text.`);
    return { description, value };
  });
  const length = context.reduce((sum, entry) => sum + entry.description.length + entry.value.length, 0);
  if (length > LIMITS.textLength)
    throw refusal("too_large", `context can have at most ${LIMITS.textLength} characters.`);
  return context;
}

function toDecision({ interruptId, status, payload }: Fields, index: number): Fields {
  const field = `resume[${index}]`;
  const approvalId = idAt(interruptId, `${field}.interruptId`);
  if (status === "cancelled") return { approvalId, approved: false };
  if (status !== "resolved")
    throw refusal("invalid_request", `${field}.status must be "resolved" or "cancelled".`);
  const { approved, reason, editedArgs } = objectAt(payload, `${field}.payload`);
  if (typeof approved !== "boolean")
    throw refusal("invalid_request", `${field}.payload.approved must be true or false.`);
  if (approved && !isAbsent(editedArgs)) {
    const message =
      "A call cannot be approved with editedArgs. Approve it as it is, or reject it and say what to change.";
    throw refusal("invalid_request", message);
  }
  return { approvalId, approved, reason };
}

function toMessage({ id, content }: Fields, field: string): Fields {
  return {
    id: idAt(id, `${field}.id`),
    content: Array.isArray(content) ? toContent(content, `${field}.content`) : content,
  };
}

function toContent(posted: unknown[], field: string): unknown {
  const parts = objectsAt(posted, field, LIMITS.parts).flatMap(toSdkParts);
  const hasSkipped = parts.length < posted.length;
  return hasSkipped && parts.every(isBlankText) ? NOTHING_USABLE : joinParts(parts);
}

/** Skips audio, video, and a file that is not in the request: a URL or a handle would be read with the server's access. */
function toSdkParts({ type, text, source, metadata }: Fields): Fields[] {
  if (type === "text") return [{ type: "input_text", text }];
  if (type !== "image" && type !== "document") return [];
  const url = dataUrlOf(fieldsOf(source));
  return url ? [filePart(url, fieldsOf(metadata).filename, "A part's source.value")] : [];
}

function dataUrlOf({ type, value, mimeType }: Fields): string | undefined {
  if (typeof value !== "string") return undefined;
  if (type === "data" && typeof mimeType === "string") return `data:${mimeType};base64,${value}`;
  return type === "url" && value.startsWith("data:") ? value : undefined;
}
