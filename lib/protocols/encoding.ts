import { type Lines, splitLines, withoutBoundaries } from "../lines/lines.js";

/** Turns one response's lines into its body. */
export interface Encoding {
  headers: Record<string, string>;
  /** Goes out before any line. */
  opening: string;
  heartbeat: string;
  /** Only where it needs records that the client has already: how many of the run's it is not given. */
  skipped?: number;
  encode(lines: Lines): string;
  /** Only where the client takes any clean end for success: gives what must follow the last line. */
  finish?(): string;
}

/** The last three keep caches, proxies and browsers from holding lines back. */
const headersFor = (contentType: string) => ({
  "Content-Type": `${contentType}; charset=utf-8`,
  "Cache-Control": "no-store, no-transform",
  "X-Accel-Buffering": "no",
  "X-Content-Type-Options": "nosniff",
});

const SSE_HEADERS = headersFor("text/event-stream");

/** One JSON object on each line. */
export const NDJSON: Encoding = {
  headers: headersFor("application/x-ndjson"),
  opening: "",
  heartbeat: '{"type":"heartbeat"}\n',
  encode: (lines) => withoutBoundaries(lines).text,
};

/** One unnamed server-sent event for each record after the first `after`, with the record's number as its id. */
export function sse(after: number): Encoding {
  let position = after;
  const frame = (text: string, json: string) => `${text}id: ${++position}\ndata: ${json}\n\n`;
  return {
    headers: SSE_HEADERS,
    // With an id from the start, an EventSource that is cut early does not pass for a new client.
    opening: after === 0 ? "id: 0\n\n" : "",
    heartbeat: ": heartbeat\n\n",
    encode: (lines) => splitLines(withoutBoundaries(lines)).reduce(frame, ""),
  };
}
