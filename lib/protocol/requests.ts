import type { UserMessageItem } from "@openai/agents";
import type { RunView } from "../wire/view.js";

/** A user's message. `content` is text, or the SDK's user content. */
export interface ChatMessage {
  /** Chosen by the client. The same id again runs nothing twice. */
  id: string;
  content: UserMessageItem["content"];
}

/** A user's answer to a call that awaits approval. */
export interface Decision {
  approvalId: string;
  approved: boolean;
  /** Given to the model if the call is rejected. */
  reason?: string;
}

/** What a client asks of a chat. With `replace`, the message takes the place of the one with its id. */
export type ChatRequest =
  | { message: ChatMessage; replace?: boolean; decisions?: undefined }
  | { decisions: Decision[]; message?: undefined; replace?: undefined };

/** A user's message with its answer, across any approvals. */
export interface ChatTurn {
  /** Names the answer. It is the `Run-Id` of the turn's responses, and the id of its message in `useChat`. */
  id: string;
  message: ChatMessage;
  view: RunView;
}

/** The most that one request may hold. */
export const LIMITS = {
  idLength: 512,
  textLength: 100_000,
  contentLength: 20 * 2 ** 20,
  parts: 100,
  decisions: 100,
  reasonLength: 2000,
};

const PART_FIELDS = new Map<unknown, string>([
  ["input_text", "text"],
  ["input_image", "image"],
  ["input_file", "file"],
  ["audio", "audio"],
]);

/** Returns an error that Express answers with `status` by itself. Its message is fit to send. */
export function refusal(status: 400 | 409 | 413, message: string): Error {
  return Object.assign(new Error(message), { status, expose: true });
}

/** Returns the value as an object with unknown fields, or refuses it. */
export function objectAt(value: unknown, field: string): Record<string, unknown> {
  if (typeof value === "object" && value !== null && !Array.isArray(value))
    return value as Record<string, unknown>;
  throw refusal(400, `${field} must be a JSON object.`);
}

/** Returns the value as a list that is not empty, or refuses it. */
export function listAt(value: unknown, field: string, maxLength = Infinity): unknown[] {
  if (!Array.isArray(value) || value.length === 0)
    throw refusal(400, `${field} must be a list that is not empty.`);
  if (value.length > maxLength) throw refusal(413, `${field} can have at most ${maxLength} items.`);
  return value;
}

/** Returns the value as an id, or refuses it. */
export function idAt(value: unknown, field: string): string {
  if (typeof value !== "string" || !value) throw refusal(400, `${field} must be a string that is not empty.`);
  if (value.length > LIMITS.idLength)
    throw refusal(413, `${field} can have at most ${LIMITS.idLength} characters.`);
  return value;
}

/** Returns the SDK's content for a client's file. A URL would be fetched with the server's access, so none is taken. */
export function filePart(url: unknown, filename: unknown, field: string): object {
  if (typeof url !== "string" || !/^data:[^,]*,/.test(url))
    throw refusal(400, `${field} must be a data: URL.`);
  if (url.startsWith("data:image/")) return { type: "input_image", image: url };
  return { type: "input_file", file: url, filename: typeof filename === "string" ? filename : "file" };
}

/** Returns content that is only text as a string. */
export function toContent(parts: object[]): ChatMessage["content"] {
  const [only] = parts as { type: string; text: string }[];
  return parts.length === 1 && only?.type === "input_text" ? only.text : (parts as ChatMessage["content"]);
}

/** The refusal of a tool's result that a client has sent. */
export function clientToolRefusal(field: string): Error {
  return refusal(
    400,
    `${field} is a tool result from the client. Tools that run in the browser are not supported: give the tool to the agent.`,
  );
}

/** Returns a copy of a request with only its own fields. @throws an error with the `status` 400 or 413. */
export function checkRequest(given: unknown): ChatRequest {
  const { message, replace = false, decisions } = objectAt(given, "The request");
  if ((message === undefined) === (decisions === undefined))
    throw refusal(400, "The request must have either a message or decisions.");
  if (decisions !== undefined) return { decisions: checkDecisions(decisions) };
  if (typeof replace !== "boolean") throw refusal(400, "replace must be true or false.");
  const { id, content } = objectAt(message, "message");
  return {
    message: { id: idAt(id, "message.id"), content: checkContent(content) },
    ...(replace && { replace }),
  };
}

function checkDecisions(given: unknown): Decision[] {
  const decisions = listAt(given, "decisions", LIMITS.decisions).map((decision, index) => {
    const field = `decisions[${index}]`;
    const { approvalId, approved, reason } = objectAt(decision, field);
    if (typeof approved !== "boolean") throw refusal(400, `${field}.approved must be true or false.`);
    if (typeof (reason ?? "") !== "string") throw refusal(400, `${field}.reason must be a string.`);
    if (typeof reason === "string" && reason.length > LIMITS.reasonLength) {
      throw refusal(413, `${field}.reason can have at most ${LIMITS.reasonLength} characters.`);
    }
    return {
      approvalId: idAt(approvalId, `${field}.approvalId`),
      approved,
      ...(reason ? { reason: reason as string } : {}),
    };
  });
  if (new Set(decisions.map(({ approvalId }) => approvalId)).size === decisions.length) return decisions;
  throw refusal(400, "decisions must not name an approvalId twice.");
}

function checkContent(content: unknown): ChatMessage["content"] {
  if (typeof content !== "string" && !Array.isArray(content))
    throw refusal(400, "message.content must be text or a list of parts.");
  const parts =
    typeof content === "string"
      ? [{ type: "input_text", text: content }]
      : listAt(content, "message.content", LIMITS.parts);
  let [text, hasFile] = ["", false];
  for (const [index, given] of parts.entries()) {
    const part = objectAt(given, `message.content[${index}]`);
    const name = PART_FIELDS.get(part.type);
    if (!name)
      throw refusal(
        400,
        `message.content[${index}].type must be one of ${[...PART_FIELDS.keys()].join(", ")}.`,
      );
    if (name === "text" ? typeof part.text !== "string" : !part[name])
      throw refusal(400, `message.content[${index}].${name} is missing or not text.`);
    if (name === "text") text += part.text;
    else hasFile = true;
  }
  if (text.length > LIMITS.textLength)
    throw refusal(413, `message.content can have at most ${LIMITS.textLength} characters of text.`);
  if (!hasFile && !text.trim()) throw refusal(400, "message.content is blank.");
  if (typeof content === "string") return content;
  const json = JSON.stringify(content);
  if (json.length > LIMITS.contentLength)
    throw refusal(413, `message.content can have at most ${LIMITS.contentLength} characters with its files.`);
  return JSON.parse(json);
}
