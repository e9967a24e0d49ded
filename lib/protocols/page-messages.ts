// What both protocols do with the messages of a page: those that it posts, and the stored ones that it loads.
import {
  type ChatMessage,
  type ChatRequest,
  type ChatTurn,
  checkRequest,
  LIMITS,
  type PageResult,
} from "./requests.js";

/** Options of the request readers. */
export interface ReaderOptions {
  /** The message follows the last turn that the page's history names, so that edits and branches hold. @defaultValue false */
  branches?: boolean;
}

/** A message that a page has posted, in which any field may be anything. */
export type Posted = {
  id?: unknown;
  role?: unknown;
  metadata?: { turnId?: unknown; status?: unknown } | null;
} | null;

/** A part of a stored user's message. */
export type UserPart =
  { type: "text"; text: string } | { type: "file"; mediaType: string; url: string; filename?: string };

/** Returns the ids that a chat could know, once each. A history with a bad one would otherwise be refused for good. */
export function usableIds(ids: unknown[]): string[] {
  return [...new Set(ids)].filter(
    (id): id is string => typeof id === "string" && id !== "" && id.length <= LIMITS.idLength,
  );
}

/** Leaves out blank text beside other parts. A page sends that with a file, and providers refuse it. */
export function withoutBlankText(parts: { type?: string; text?: unknown }[]): object[] {
  const kept = parts.filter(({ text }) => typeof text !== "string" || text.trim() !== "");
  return kept.length > 0 ? kept : parts;
}

/**
 * Checks a request together with the results that its page has for the turn `turnId`.
 * A result that is too large becomes the call's error. A page cannot take it back, so a refusal would stall the turn.
 */
export function withResults(
  request: { message?: object; decisions?: object[]; lastSeen?: unknown },
  given: PageResult[],
  turnId: unknown,
): ChatRequest {
  const error = `The tool ran, but its result was too large. A result can have at most ${LIMITS.resultLength} characters.`;
  const results = given
    .slice(-LIMITS.results)
    .map((result) =>
      (result.output ?? result.error).length > LIMITS.resultLength
        ? { callId: result.callId, error }
        : result,
    );
  return checkRequest(results.length > 0 ? { ...request, results, turnId } : request);
}

/** Returns the turns. @throws TypeError if they are still a promise, or anything else. */
export function checkTurns(turns: ChatTurn[], taker: string): ChatTurn[] {
  if (Array.isArray(turns)) return turns;
  throw new TypeError(`${taker} takes what chats.turns resolves with. Is an \`await\` missing?`);
}

/** Returns the parts of a stored message that a page can show. */
export function userParts(content: ChatMessage["content"]): UserPart[] {
  if (typeof content === "string") return [{ type: "text", text: content }];
  return content.flatMap((part): UserPart | [] => {
    if (part.type === "input_text") return { type: "text", text: part.text };
    const url = part.type === "input_image" ? part.image : part.type === "input_file" ? part.file : undefined;
    if (typeof url !== "string") return [];
    const mediaType =
      /^data:([^;,]+)/.exec(url)?.[1] ??
      (part.type === "input_image" ? "image/*" : "application/octet-stream");
    return { type: "file", mediaType, url, ...("filename" in part && { filename: part.filename }) };
  });
}
