import { modelCallId } from "../calls.js";
import { type Fields, fieldsOf, idAt, LIMITS, listAt, objectAt } from "../fields.js";
import { checkWithResults, type ReaderOptions, usableIds } from "../readers.js";
import { refusal } from "../refusal.js";
import type { ChatRequest, PageResult } from "../requests.js";
import { filePart, joinParts } from "../user-content.js";
import type { UiMessagesOptions } from "./ui-messages.js";

/** What a `useChat` page asks, for `chats.send` and for `uiMessages`. */
export type UiMessageRequest = ChatRequest &
  Pick<UiMessagesOptions, "messageId" | "isRetry"> & {
    /** As the client names it. Put the user into the id that you give to the chat. */
    chatId: string;
  };

/**
 * Reads the body that `useChat` posts. It takes only the newest user message, the decisions, and the results of the
 * page's own tools, since the client can write anything into its history.
 *
 * @throws a refusal with the `status` 400 or 413, whose message names the field.
 */
export function readUiMessageRequest(body: unknown, { branches }: ReaderOptions = {}): UiMessageRequest {
  const fields = objectAt(body, "The body");
  const { id, messages, trigger = "submit-message", messageId, requestId, lastSeen } = fields;
  const chatId = idAt(id, "id");
  if (trigger !== "submit-message" && trigger !== "regenerate-message")
    throw refusal("invalid_request", 'trigger must be "submit-message" or "regenerate-message".');
  const posted = listAt(messages, "messages");
  const history = posted.map(fieldsOf);
  const field = `messages[${posted.length - 1}]`;
  const last = objectAt(posted.at(-1), field);
  const lastId = idAt(last.id, `${field}.id`);

  if (last.role === "user") {
    // An edit, and a retry of a message that has no answer, name it in `messageId`.
    const replace = trigger === "regenerate-message" || messageId === lastId;
    return { chatId, ...readMessage(history, { replace, requestId, lastSeen }, branches) };
  }
  if (last.role !== "assistant")
    throw refusal("invalid_request", `${field}.role must be "user" or "assistant".`);

  const decisions = decisionsIn(last, field);
  const results = resultsIn(last);
  if (decisions.length > 0 || results.length > 0) {
    const request = { decisions: decisions.length > 0 ? decisions : undefined, lastSeen };
    return { chatId, messageId: lastId, ...checkWithResults(request, { results, turnId: turnIdOf(last) }) };
  }

  // This is `sendMessage()` with no argument.
  if (!canBeRetried(last) || history.at(-2)?.role !== "user") {
    const message = `${field} is the assistant's, and has no decision, no result and no failure.`;
    throw refusal("invalid_request", message);
  }
  const retry = readMessage(history.slice(0, -1), { replace: true, requestId, lastSeen }, branches);
  return { chatId, messageId: lastId, isRetry: true, ...retry };
}

/** Reads the user's message that ends `history`, into a request that has `others` too. */
function readMessage(history: Fields[], others: Fields, branches: boolean | undefined): ChatRequest {
  const earlier = history.slice(0, -1);
  const { id, parts } = history.at(-1) as Fields;
  const field = `messages[${earlier.length}].parts`;
  const content = listAt(parts, field, LIMITS.parts).flatMap((part, index) =>
    toSdkParts(part, `${field}[${index}]`),
  );
  const message = { id, content: joinParts(content) };
  const after = branches ? usableIds(earlier.map(turnIdOf)) : undefined;

  const previous = earlier.at(-1) ?? {};
  // At a new message, assistant-ui gives each open call an error of its own, although the call may have run.
  const results = resultsIn(previous).filter((result) => result.error === undefined);
  return checkWithResults({ ...others, message, after }, { results, turnId: turnIdOf(previous) });
}

/** An answer whose connection broke has no status. */
function canBeRetried(answer: Fields): boolean {
  const { status } = fieldsOf(answer.metadata);
  return status !== "completed" && status !== "approval_required";
}

/** An answer has its turn's id, unless a retry has gone on in the same message. */
function turnIdOf({ id, role, metadata }: Fields): unknown {
  const { turnId } = fieldsOf(metadata);
  return role === "assistant" && turnId ? turnId : id;
}

function answerParts({ role, parts }: Fields): Fields[] {
  return role === "assistant" && Array.isArray(parts) ? parts.map(fieldsOf) : [];
}

function decisionsIn(answer: Fields, field: string): Fields[] {
  return answerParts(answer).flatMap(({ state, approval }, index) => {
    if (state !== "approval-responded") return [];
    const { id, approved, reason } = objectAt(approval, `${field}.parts[${index}].approval`);
    return { approvalId: id, approved, reason };
  });
}

function resultsIn(message: Fields): PageResult[] {
  const latestCalls = new Map<string, Fields>();
  for (const part of answerParts(message)) {
    // The server's own calls are `providerExecuted`, and so is a page's call once its result has been confirmed.
    if (typeof part.toolCallId !== "string" || part.providerExecuted) continue;
    latestCalls.set(modelCallId(part.toolCallId), part);
  }
  return [...latestCalls].flatMap(([callId, { state, output = "", errorText }]): PageResult | [] => {
    if (state === "output-error") return { callId, error: toText(errorText ?? "") };
    return state === "output-available" ? { callId, output: toText(output) } : [];
  });
}

function toText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function toSdkParts(part: unknown, field: string): Fields[] {
  const { type, text, url, filename } = objectAt(part, field);
  if (type === "text") return [{ type: "input_text", text }];
  if (type === "file") return [filePart(url, filename, `${field}.url`)];
  // A data part is the page's own, and `ai` itself does not give one to the model.
  if (typeof type === "string" && type.startsWith("data-")) return [];
  throw refusal("invalid_request", `${field}.type must be "text" or "file".`);
}
