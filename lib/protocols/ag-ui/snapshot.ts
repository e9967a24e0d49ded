// The messages that a page is sent when it opens a stored chat.
import type { ChatTurn } from "../requests.js";
import type { AgUiMessage } from "./messages.js";
import { fits, TOO_LARGE } from "./sizes.js";
import { toAgUiMessages } from "./to-ag-ui-messages.js";

/** Returns the messages up to the user's in the turn with this id. That turn's answer is streamed. */
export function messagesBefore(turns: ChatTurn[], turnId: string): AgUiMessage[] {
  const index = turns.findIndex((turn) => turn.id === turnId);
  if (index < 0) return toAgUiMessages(turns);
  const unanswered: ChatTurn = { ...(turns[index] as ChatTurn), view: { status: "running", parts: [] } };
  return toAgUiMessages([...turns.slice(0, index), unanswered]);
}

/** Returns the ids of the calls in these messages. */
export function callIdsIn(messages: AgUiMessage[]): string[] {
  const calls = messages.flatMap((message) => ("toolCalls" in message ? message.toolCalls : []));
  return calls.map((call) => call.id);
}

/** A snapshot cannot be sent in pieces. One that is too large loses its files, and then its oldest messages. */
export function fitSnapshot(messages: AgUiMessage[]): AgUiMessage[] {
  if (fits(messages)) return messages;
  let kept = messages.flatMap(withoutFiles);
  while (!fits(kept)) kept = kept.slice(Math.ceil(kept.length / 4));
  return kept;
}

function withoutFiles(message: AgUiMessage): AgUiMessage | [] {
  if (message.role === "activity") return [];
  if (message.role !== "user" || typeof message.content === "string") return message;
  const texts = message.content.map((part) => (part.type === "text" ? part.text : TOO_LARGE));
  return { ...message, content: texts.join("\n") };
}
