// AG-UI's client refuses an event of more than 10 MiB.
import type { AgUiMessage } from "./to-ag-ui-messages.js";

const MAX_VALUE_BYTES = 10 * 2 ** 20 - 2 ** 16;
/** A character takes up to six bytes as JSON. */
export const MAX_PIECE_LENGTH = 2 ** 20;
const TOO_LARGE = "[Too large]";

/** Returns the value, or a note in its place if no event could hold it. */
export function capped<T>(value: T): T | typeof TOO_LARGE {
  return value === undefined || fits(value) ? value : TOO_LARGE;
}

/** Returns a text in pieces that each fit an event. */
export function inPieces(text: string): string[] {
  if (text.length <= MAX_PIECE_LENGTH) return [text];
  return Array.from({ length: Math.ceil(text.length / MAX_PIECE_LENGTH) }, (_, n) =>
    text.slice(n * MAX_PIECE_LENGTH, (n + 1) * MAX_PIECE_LENGTH),
  );
}

/** A snapshot cannot be sent in pieces. One that is too large loses its files, and then its oldest messages. */
export function fitSnapshot(messages: AgUiMessage[]): AgUiMessage[] {
  if (fits(messages)) return messages;
  let kept = messages.flatMap((message): AgUiMessage | [] => {
    if (message.role === "activity") return [];
    if (message.role !== "user" || typeof message.content === "string") return message;
    const content = message.content.map((part) => (part.type === "text" ? part.text : TOO_LARGE)).join("\n");
    return { ...message, content };
  });
  while (!fits(kept)) kept = kept.slice(Math.ceil(kept.length / 4));
  return kept;
}

function fits(value: unknown): boolean {
  return Buffer.byteLength(JSON.stringify(value)) <= MAX_VALUE_BYTES;
}
