// What a page asks of a chat, and the turns that it is given.
import type { RunView } from "../wire/view.js";
import { type Fields, idAt, isAbsent, LIMITS, listAt, objectAt } from "./fields.js";
import { refusal } from "./refusal.js";
import { checkContent, type UserContent } from "./user-content.js";

export type { RefusalCode } from "../wire/view.js";

/** A user's message. `content` is text, or the SDK's user content. */
export interface ChatMessage {
  /** Chosen by the client. The same id again runs nothing twice. */
  id: string;
  content: UserContent;
}

/** A user's answer to a call that awaits approval. */
export interface Decision {
  approvalId: string;
  approved: boolean;
  /** Given to the model if the call is rejected. */
  reason?: string | undefined;
}

/** What a tool that runs in the page has returned, or the text of its error. */
export type PageResult = { callId: string } & (
  | { output: string; error?: undefined }
  | { error: string; output?: undefined }
);

/** What a client asks of a chat: to answer a message, or to go on from a pause. */
export type ChatRequest = {
  /** Those that the pause does not await are ignored. With a message, they go to the turn that is being left. */
  results?: PageResult[] | undefined;
  /** The turn that `results` belong to, by its own id or by its message's. @defaultValue the latest turn */
  turnId?: string | undefined;
  /**
   * The id of the latest turn that the page has, or of that turn's message. If the chat has gone on since, the request
   * is refused with `chat_changed`. An edit or a regenerate that would drop later turns needs this or `after`.
   */
  lastSeen?: string | null | undefined;
} & (
  | {
      message: ChatMessage;
      /** The message takes the place of the one with its id. */
      replace?: boolean | undefined;
      /** Names this request. A message that the chat has already is then a regenerate, unless this id is the same too. */
      requestId?: string | undefined;
      /** The ids of the turns and messages before this one, oldest first. It follows the last that the chat knows. */
      after?: string[] | undefined;
      decisions?: undefined;
    }
  | {
      decisions?: Decision[] | undefined;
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
  /**
   * On the last turn of a list, once the model does without something. It changes when `leftOut` may have changed on
   * earlier turns, so a page that loads only the newest turns knows when to load the others again.
   */
  leftOutVersion?: string;
}

/** Returns a copy of a request with only its own fields. @throws an error with the `status` 400 or 413. */
export function checkRequest(given: unknown): ChatRequest {
  const fields = objectAt(given, "The request");
  const { message, decisions, results, turnId, lastSeen } = fields;
  const isEmpty = message === undefined && decisions === undefined && results === undefined;
  const hasBoth = message !== undefined && decisions !== undefined;
  if (isEmpty || hasBoth)
    throw refusal("invalid_request", "The request must have either a message, or decisions or results.");

  const request: ChatRequest = message === undefined ? {} : checkMessageRequest(fields);
  if (decisions !== undefined) request.decisions = checkDecisions(decisions);
  if (results !== undefined) request.results = listAt(results, "results", LIMITS.results).map(checkResult);
  if (turnId !== undefined) request.turnId = idAt(turnId, "turnId");
  if (!isAbsent(lastSeen)) request.lastSeen = idAt(lastSeen, "lastSeen");
  return request;
}

/** Returns the turns. @throws TypeError if they are still a promise, or anything else. */
export function checkTurns(turns: ChatTurn[], taker: string): ChatTurn[] {
  if (Array.isArray(turns)) return turns;
  throw new TypeError(`${taker} takes what chats.turns resolves with. Is an \`await\` missing?`);
}

function checkMessageRequest({ message, replace = false, requestId, after }: Fields): ChatRequest {
  if (typeof replace !== "boolean") throw refusal("invalid_request", "replace must be true or false.");
  if (after !== undefined && !Array.isArray(after))
    throw refusal("invalid_request", "after must be a list of ids.");
  const { id, content } = objectAt(message, "message");

  const request: ChatRequest = { message: { id: idAt(id, "message.id"), content: checkContent(content) } };
  if (replace) request.replace = true;
  if (requestId !== undefined) request.requestId = idAt(requestId, "requestId");
  if (after) request.after = after.slice(-LIMITS.after).map((each) => idAt(each, "Each id in after"));
  return request;
}

function checkResult(given: unknown, index: number): PageResult {
  const field = `results[${index}]`;
  const { callId, output, error } = objectAt(given, field);
  const text = output ?? error;
  const hasBoth = output !== undefined && error !== undefined;
  if (typeof text !== "string" || hasBoth)
    throw refusal("invalid_request", `${field} must have either an output or an error, as text.`);
  if (text.length > LIMITS.resultLength)
    throw refusal("too_large", `A tool's result can have at most ${LIMITS.resultLength} characters.`);
  const id = idAt(callId, `${field}.callId`);
  return error === undefined ? { callId: id, output: text } : { callId: id, error: text };
}

function checkDecisions(given: unknown): Decision[] {
  const decisions = listAt(given, "decisions", LIMITS.decisions).map(checkDecision);
  const approvalIds = new Set(decisions.map((decision) => decision.approvalId));
  if (approvalIds.size < decisions.length)
    throw refusal("invalid_request", "decisions must not name an approvalId twice.");
  return decisions;
}

function checkDecision(given: unknown, index: number): Decision {
  const field = `decisions[${index}]`;
  const fields = objectAt(given, field);
  const { approved } = fields;
  const reason = fields.reason ?? "";
  if (typeof approved !== "boolean")
    throw refusal("invalid_request", `${field}.approved must be true or false.`);
  if (typeof reason !== "string") throw refusal("invalid_request", `${field}.reason must be a string.`);
  if (reason.length > LIMITS.reasonLength)
    throw refusal("too_large", `${field}.reason can have at most ${LIMITS.reasonLength} characters.`);
  const approvalId = idAt(fields.approvalId, `${field}.approvalId`);
  return reason ? { approvalId, approved, reason } : { approvalId, approved };
}
