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
import type { UiMessagesOptions } from "./ui-messages.js";

/** What a `useChat` page asks, for `chats.send` and for `uiMessages`. */
export type UiMessageRequest = ChatRequest &
  UiMessagesOptions & {
    /** As the client names it. Put the user into the id that you give to the chat. */
    chatId: string;
  };

type Part = Record<string, unknown>;

/**
 * Reads the body that `useChat` posts. It takes only the newest user message, the decisions, and the results of the
 * page's own tools, since the client can write anything into its history.
 *
 * @throws a refusal with the `status` 400 or 413, whose message names the field.
 */
export function readUiMessageRequest(body: unknown, { branches }: ReaderOptions = {}): UiMessageRequest {
  const {
    id,
    messages,
    trigger = "submit-message",
    messageId,
    requestId,
    lastSeen,
  } = objectAt(body, "The body");
  const chatId = idAt(id, "id");
  if (trigger !== "submit-message" && trigger !== "regenerate-message")
    throw refusal("invalid_request", 'trigger must be "submit-message" or "regenerate-message".');
  const history = listAt(messages, "messages") as Posted[];
  const field = `messages[${history.length - 1}]`;
  const last: Posted = objectAt(history.at(-1), field);
  const lastId = idAt(last.id, `${field}.id`);

  function readMessage(index: number, replace: boolean): ChatRequest {
    const [at, before] = [`messages[${index}]`, history[index - 1]];
    const { id: ownId, parts } = history[index] as Part;
    const content = listAt(parts, `${at}.parts`, LIMITS.parts).flatMap((part, n) =>
      toPart(part, `${at}.parts[${n}]`),
    );
    const message = { id: ownId, content: toContent(withoutBlankText(content)) };
    const after = branches ? usableIds(history.slice(0, index).map(turnIdOf)) : undefined;
    const request = { message, replace, requestId, after, lastSeen };
    // At a new message, assistant-ui gives each open call an error of its own, although the call may have run.
    const outputs = resultsIn(before).filter(({ error }) => error === undefined);
    return withResults(request, outputs, turnIdOf(before));
  }

  // An edit, and a retry of a message that has no answer, name it in `messageId`.
  if (last.role === "user")
    return {
      chatId,
      ...readMessage(history.length - 1, trigger === "regenerate-message" || messageId === lastId),
    };
  if (last.role !== "assistant")
    throw refusal("invalid_request", `${field}.role must be "user" or "assistant".`);

  const decisions = partsOf(last).flatMap(({ state, approval }, index) => {
    if (state !== "approval-responded") return [];
    const { id: approvalId, approved, reason } = objectAt(approval, `${field}.parts[${index}].approval`);
    return { approvalId, approved, reason };
  });
  const results = resultsIn(last);
  if (decisions.length + results.length > 0) {
    const request = decisions.length > 0 ? { decisions, lastSeen } : { lastSeen };
    return { chatId, messageId: lastId, ...withResults(request, results, turnIdOf(last)) };
  }
  // This is `sendMessage()` with no argument. An answer whose connection broke has no status.
  const { status } = last.metadata ?? {};
  if (status !== "completed" && status !== "approval_required" && history.at(-2)?.role === "user")
    return { chatId, messageId: lastId, isRetry: true, ...readMessage(history.length - 2, true) };
  throw refusal(
    "invalid_request",
    `${field} is the assistant's, and has no decision, no result and no failure.`,
  );
}

function turnIdOf(message: Posted | undefined): unknown {
  return (message?.role === "assistant" && message.metadata?.turnId) || message?.id;
}

function partsOf(message: Posted | undefined): Part[] {
  const parts = message?.role === "assistant" && (message as Part).parts;
  return Array.isArray(parts) ? parts.map(Object) : [];
}

/** The server's own calls are `providerExecuted`, and so is a page's call once its result has been confirmed. */
function resultsIn(message: Posted | undefined): PageResult[] {
  const calls = partsOf(message).filter(
    (part) => typeof part.toolCallId === "string" && !part.providerExecuted,
  );
  const latest = new Map(calls.map((part) => [modelCallId(part.toolCallId as string), part]));
  return [...latest].flatMap(([callId, { state, output = "", errorText }]): PageResult | [] => {
    if (state === "output-error") return { callId, error: toText(errorText ?? "") };
    return state === "output-available" ? { callId, output: toText(output) } : [];
  });
}

function toText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function toPart(part: unknown, field: string): object {
  const { type, text, url, filename } = objectAt(part, field);
  if (type === "text") return { type: "input_text", text };
  if (type === "file") return filePart(url, filename, `${field}.url`);
  // A data part is the page's own, and `ai` itself does not give one to the model.
  if (String(type).startsWith("data-")) return [];
  throw refusal("invalid_request", `${field}.type must be "text" or "file".`);
}
