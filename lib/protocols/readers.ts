// What the request readers of both protocols share.
import { type Fields, LIMITS } from "./fields.js";
import { type ChatRequest, checkRequest, type PageResult } from "./requests.js";

/** Options of the request readers. */
export interface ReaderOptions {
  /** The message follows the last turn that the page's history names, so that edits and branches hold. @defaultValue false */
  branches?: boolean | undefined;
}

/** The results of the page's own tools, and the id of their turn or of its message. */
export interface PostedResults {
  results: PageResult[];
  turnId: unknown;
}

const TOO_LARGE = `The tool ran, but its result was too large. A result can have at most ${LIMITS.resultLength} characters.`;

/** Returns the ids that a chat could know, once each. A history with a bad one would otherwise be refused for good. */
export function usableIds(ids: unknown[]): string[] {
  return [...new Set(ids)].filter(
    (id): id is string => typeof id === "string" && id !== "" && id.length <= LIMITS.idLength,
  );
}

/** Checks a request, together with any results that its page has. */
export function checkWithResults(request: Fields, { results, turnId }: PostedResults): ChatRequest {
  if (results.length === 0) return checkRequest(request);
  return checkRequest({ ...request, results: results.slice(-LIMITS.results).map(withinLimit), turnId });
}

/** A result that is too large becomes the call's error. A page cannot take it back, so a refusal would stall the turn. */
function withinLimit(result: PageResult): PageResult {
  const text = result.output ?? result.error;
  return text.length > LIMITS.resultLength ? { callId: result.callId, error: TOO_LARGE } : result;
}
