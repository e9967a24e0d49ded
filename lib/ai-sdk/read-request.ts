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

/** What a `useChat` page asks, for `chats.send` and for `uiMessages`. */
export type UiMessageRequest = ChatRequest & {
  /** As the client names it. Put the user into the id that you give to the chat. */
  chatId: string;
  /** With decisions: the assistant's message, which the reply continues. */
  messageId?: string;
};

/**
 * Reads the body that `useChat` posts. It takes only the newest user message, or the decisions, since the client
 * can write anything into its history.
 *
 * @throws an error with the `status` 400 or 413, whose message names the field.
 */
export function readUiMessageRequest(body: unknown): UiMessageRequest {
  const { id, messages, trigger = "submit-message", messageId } = objectAt(body, "The body");
  const chatId = idAt(id, "id");
  if (trigger !== "submit-message" && trigger !== "regenerate-message") {
    throw refusal("invalid_request", 'trigger must be "submit-message" or "regenerate-message".');
  }
  const list = listAt(messages, "messages");
  const field = `messages[${list.length - 1}]`;
  const last = objectAt(list.at(-1), field);
  const lastId = idAt(last.id, `${field}.id`);
  const parts = listAt(last.parts, `${field}.parts`, last.role === "user" ? LIMITS.parts : Infinity).map(
    (part, index) => objectAt(part, `${field}.parts[${index}]`),
  );

  if (last.role === "user") {
    const content = toContent(parts.flatMap((part, index) => toPart(part, `${field}.parts[${index}]`)));
    // An edit, and a retry of the last message, name it in `messageId`.
    const replace = trigger === "regenerate-message" || messageId === lastId;
    return { chatId, ...checkRequest({ message: { id: lastId, content }, replace }) };
  }
  if (last.role !== "assistant")
    throw refusal("invalid_request", `${field}.role must be "user", or "assistant" with an approval.`);
  const decisions = parts.flatMap(({ state, approval }, index) => {
    if (state !== "approval-responded") return [];
    const { id: approvalId, approved, reason } = objectAt(approval, `${field}.parts[${index}].approval`);
    return { approvalId, approved, reason };
  });
  if (decisions.length > 0) return { chatId, messageId: lastId, ...checkRequest({ decisions }) };
  if (parts.some(({ state }) => state === "output-available" || state === "output-error"))
    throw clientToolRefusal(field);
  throw refusal("invalid_request", `${field} is the assistant's, and has no approval that was answered.`);
}

function toPart({ type, text, url, filename }: Record<string, unknown>, field: string): object {
  if (type === "text") return { type: "input_text", text };
  if (type === "file") return filePart(url, filename, `${field}.url`);
  if (type === "dynamic-tool" || String(type).startsWith("tool-")) throw clientToolRefusal(field);
  // A data part is the page's own, and `ai` itself does not give one to the model.
  if (String(type).startsWith("data-")) return [];
  throw refusal("invalid_request", `${field}.type must be "text" or "file".`);
}
