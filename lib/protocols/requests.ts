import type { UserMessageItem } from "@openai/agents";
import type { RunView, RefusalCode as WireRefusalCode } from "../wire/view.js";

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

/** What a tool that runs in the page has returned, or the text of its error. */
export type PageResult = { callId: string } & (
  | { output: string; error?: undefined }
  | { error: string; output?: undefined }
);

/** What a client asks of a chat: to answer a message, or to go on from a pause. */
export type ChatRequest = {
  /** Those that the pause does not await are ignored. With a message, they go to the turn that is being left. */
  results?: PageResult[];
  /** The turn that `results` belong to, by its own id or by its message's. @defaultValue the latest turn */
  turnId?: string;
  /**
   * The id of the latest turn that the page has, or of that turn's message. If the chat has gone on since, the request
   * is refused with `chat_changed`. An edit or a regenerate that would drop later turns needs this or `after`.
   */
  lastSeen?: string | null | undefined;
} & (
  | {
      message: ChatMessage;
      /** The message takes the place of the one with its id. */
      replace?: boolean;
      /** Names this request. A message that the chat has already is then a regenerate, unless this id is the same too. */
      requestId?: string;
      /** The ids of the turns and messages before this one, oldest first. It follows the last that the chat knows. */
      after?: string[];
      decisions?: undefined;
    }
  | {
      decisions?: Decision[];
      message?: undefined;
      replace?: undefined;
      requestId?: undefined;
      after?: undefined;
    }
);

/** A user's message with its answer, across any pauses. */
export interface ChatTurn {
  /** Names the answer. It is the `Run-Id` of the turn's responses, and the id of its message in `useChat`. */
  id: string;
  /** When the turn began, in ISO 8601. Chat format 1 did not record it. */
  time?: string;
  /** Absent from a turn that `append` made of the items before a user's first message. */
  message?: ChatMessage;
  view: RunView;
  /** The model is no longer given this turn's message, or one of its tools' results. A regenerate tries it again. */
  leftOut?: true;
}

/** The most that one request may hold. */
export const LIMITS = {
  idLength: 512,
  textLength: 100_000,
  contentLength: 20 * 2 ** 20,
  parts: 100,
  decisions: 100,
  reasonLength: 2000,
  results: 100,
  resultLength: 100_000,
  /** Of a longer `after`, only this many ids from its end are used. */
  after: 100,
};

/** For each type of part: the field that has its content, and the other fields that are kept if they are text. */
const PART_FIELDS = new Map<unknown, [content: string, ...others: string[]]>([
  ["input_text", ["text"]],
  ["input_image", ["image", "detail"]],
  ["input_file", ["file", "filename"]],
  ["audio", ["audio", "format", "transcript"]],
]);

const STATUSES = {
  invalid_request: 400,
  too_large: 413,
  /** The chat's last message is still being answered. */
  turn_running: 409,
  /** No call waits for the decision or the result. */
  not_awaited: 409,
  /** A call waits for a decision or a result, so nothing can be appended. */
  turn_paused: 409,
  /** The chat has this message, but no run that could be followed. */
  already_answered: 409,
  /** Other requests have kept changing the chat. */
  chat_busy: 409,
  /** The chat has turns that the page has not seen. */
  chat_changed: 409,
  /** `before` names no turn of the chat. */
  unknown_turn: 404,
  storage_unavailable: 503,
} as const satisfies Record<RefusalCode, number>;

export type RefusalCode = WireRefusalCode | "chat_changed";

/** The error of a request that is refused. Its message is fit to send. */
export interface Refusal extends Error {
  status: (typeof STATUSES)[RefusalCode];
  code: RefusalCode;
  expose: true;
}

/** Returns an error that Express answers with its `status` by itself. */
export function refusal(code: RefusalCode, message: string, options?: ErrorOptions): Refusal {
  return Object.assign(new Error(message, options), { status: STATUSES[code], code, expose: true as const });
}

/** Returns the value as an object with unknown fields, or refuses it. */
export function objectAt(value: unknown, field: string): Record<string, unknown> {
  if (typeof value === "object" && value !== null && !Array.isArray(value))
    return value as Record<string, unknown>;
  throw refusal("invalid_request", `${field} must be a JSON object.`);
}

/** Returns the value as a list that is not empty, or refuses it. */
export function listAt(value: unknown, field: string, maxLength = Infinity): unknown[] {
  if (!Array.isArray(value) || value.length === 0)
    throw refusal("invalid_request", `${field} must be a list that is not empty.`);
  if (value.length > maxLength) throw refusal("too_large", `${field} can have at most ${maxLength} items.`);
  return value;
}

/** Returns the value as an id, or refuses it. */
export function idAt(value: unknown, field: string): string {
  if (typeof value !== "string" || !value)
    throw refusal("invalid_request", `${field} must be a string that is not empty.`);
  if (value.length > LIMITS.idLength)
    throw refusal("too_large", `${field} can have at most ${LIMITS.idLength} characters.`);
  return value;
}

/** Returns the SDK's content for a client's file. A URL would be fetched with the server's access, so none is taken. */
export function filePart(given: unknown, filename: unknown, field: string): object {
  const url = dataUrlAt(given, field);
  if (url.startsWith("data:image/")) return { type: "input_image", image: url };
  return { type: "input_file", file: url, filename: typeof filename === "string" ? filename : "file" };
}

/** Returns content that is only text as a string. */
export function toContent(parts: object[]): ChatMessage["content"] {
  const [only] = parts as { type: string; text: string }[];
  return parts.length === 1 && only?.type === "input_text" ? only.text : (parts as ChatMessage["content"]);
}

/** Returns a copy of a request with only its own fields. @throws an error with the `status` 400 or 413. */
export function checkRequest(given: unknown): ChatRequest {
  const {
    message,
    replace = false,
    requestId,
    after,
    decisions,
    results,
    turnId,
    lastSeen,
  } = objectAt(given, "The request");
  if (message === undefined ? decisions === undefined && results === undefined : decisions !== undefined)
    throw refusal("invalid_request", "The request must have either a message, or decisions or results.");
  const answers = {
    ...(results !== undefined && { results: listAt(results, "results", LIMITS.results).map(checkResult) }),
    ...(turnId !== undefined && { turnId: idAt(turnId, "turnId") }),
    ...(lastSeen !== undefined && lastSeen !== null && { lastSeen: idAt(lastSeen, "lastSeen") }),
  };
  if (message === undefined)
    return { ...(decisions !== undefined && { decisions: checkDecisions(decisions) }), ...answers };
  if (typeof replace !== "boolean") throw refusal("invalid_request", "replace must be true or false.");
  if (after !== undefined && !Array.isArray(after))
    throw refusal("invalid_request", "after must be a list of ids.");
  const { id, content } = objectAt(message, "message");
  return {
    message: { id: idAt(id, "message.id"), content: checkContent(content) },
    ...(replace && { replace }),
    ...(requestId !== undefined && { requestId: idAt(requestId, "requestId") }),
    ...(after && { after: after.slice(-LIMITS.after).map((each) => idAt(each, "Each id in after")) }),
    ...answers,
  };
}

function checkResult(given: unknown, index: number): PageResult {
  const { callId, output, error } = objectAt(given, `results[${index}]`);
  const text = output ?? error;
  if (typeof text !== "string" || (output !== undefined && error !== undefined))
    throw refusal("invalid_request", `results[${index}] must have either an output or an error, as text.`);
  if (text.length > LIMITS.resultLength)
    throw refusal("too_large", `A tool's result can have at most ${LIMITS.resultLength} characters.`);
  const id = idAt(callId, `results[${index}].callId`);
  return output === text ? { callId: id, output: text } : { callId: id, error: text };
}

function checkDecisions(given: unknown): Decision[] {
  const decisions = listAt(given, "decisions", LIMITS.decisions).map((decision, index) => {
    const field = `decisions[${index}]`;
    const { approvalId, approved, reason } = objectAt(decision, field);
    if (typeof approved !== "boolean")
      throw refusal("invalid_request", `${field}.approved must be true or false.`);
    if (typeof (reason ?? "") !== "string")
      throw refusal("invalid_request", `${field}.reason must be a string.`);
    if (typeof reason === "string" && reason.length > LIMITS.reasonLength) {
      throw refusal("too_large", `${field}.reason can have at most ${LIMITS.reasonLength} characters.`);
    }
    return {
      approvalId: idAt(approvalId, `${field}.approvalId`),
      approved,
      ...(reason ? { reason: reason as string } : {}),
    };
  });
  if (new Set(decisions.map(({ approvalId }) => approvalId)).size === decisions.length) return decisions;
  throw refusal("invalid_request", "decisions must not name an approvalId twice.");
}

function checkContent(content: unknown): ChatMessage["content"] {
  if (typeof content !== "string" && !Array.isArray(content))
    throw refusal("invalid_request", "message.content must be text or a list of parts.");
  const parts =
    typeof content === "string"
      ? [{ type: "input_text", text: content }]
      : listAt(content, "message.content", LIMITS.parts).map(checkPart);
  const text = parts.map((part) => part.text ?? "").join("");
  if (text.length > LIMITS.textLength)
    throw refusal("too_large", `A message can have at most ${LIMITS.textLength} characters of text.`);
  if (parts.every(({ type }) => type === "input_text") && !text.trim())
    throw refusal("invalid_request", "The message is blank.");
  if (parts.flatMap(Object.values).reduce((sum, { length }) => sum + length, 0) > LIMITS.contentLength)
    throw refusal(
      "too_large",
      `A message can have at most ${LIMITS.contentLength} characters with its files.`,
    );
  return typeof content === "string" ? content : (parts as unknown as ChatMessage["content"]);
}

/** Copies the fields that we know. A file's id, a URL or `providerData` would act with the server's own access. */
function checkPart(given: unknown, index: number): Record<string, string> {
  const field = `message.content[${index}]`;
  const part = objectAt(given, field);
  const names = PART_FIELDS.get(part.type);
  if (!names)
    throw refusal("invalid_request", `${field}.type must be one of ${[...PART_FIELDS.keys()].join(", ")}.`);
  const [name] = names;
  const value = part[name];
  if (name === "image" || name === "file") dataUrlAt(value, `${field}.${name}`);
  else if (typeof value !== "string")
    throw refusal("invalid_request", `${field}.${name} is missing or not text.`);
  // The SDK takes audio as bare base64, and an adapter would fetch anything that is a URL.
  else if (name === "audio" && (!value || value.includes(":"))) dataUrlAt(value, `${field}.audio`);
  const kept = ["type", ...names].filter((key) => typeof part[key] === "string");
  return Object.fromEntries(kept.map((key) => [key, part[key] as string]));
}

function dataUrlAt(value: unknown, field: string): string {
  if (typeof value === "string" && value.startsWith("data:") && value.includes(",")) return value;
  throw refusal("invalid_request", `${field} must be a data: URL.`);
}
