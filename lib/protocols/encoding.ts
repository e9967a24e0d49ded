import { type Lines, splitLines, withoutBoundaries } from "../lines/lines.js";

/** Turns one response's lines into its body. */
export interface Encoding {
  headers: Record<string, string>;
  /** Goes out before any line. */
  opening: string;
  heartbeat: string;
  /** How many of the run's records it is not given. It is set by an encoding that needs some that the client has. */
  skipped?: number;
  encode(lines: Lines): string;
  /** Gives what must follow the last line, for a client that takes any clean end for success. */
  finish?(): string;
}

/** The headers of a response with server-sent events. */
export const SSE_HEADERS = headersFor("text/event-stream");

/** A comment, which every client of server-sent events skips. */
export const SSE_HEARTBEAT = ": heartbeat\n\n";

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
  return {
    headers: SSE_HEADERS,
    // With an id from the start, an EventSource that is cut early does not pass for a new client.
    opening: after === 0 ? "id: 0\n\n" : "",
    heartbeat: SSE_HEARTBEAT,
    encode(lines) {
      let text = "";
      for (const json of splitLines(withoutBoundaries(lines))) {
        position++;
        text += `id: ${position}\ndata: ${json}\n\n`;
      }
      return text;
    },
  };
}

function headersFor(contentType: string): Record<string, string> {
  return {
    "Content-Type": `${contentType}; charset=utf-8`,
    // These three keep caches, proxies and browsers from holding lines back.
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
    "X-Content-Type-Options": "nosniff",
  };
}
