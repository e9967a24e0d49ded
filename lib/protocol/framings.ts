import { type Lines, splitLines } from "./lines.js";

/** One way to put lines into an HTTP body. */
export interface Framing {
  contentType: string;
  heartbeat: string;
  /** Its clients reconnect by themselves, and send `Last-Event-ID` when they do. */
  reconnects: boolean;
  /** @param before the number of the run's records that precede these. */
  frame(lines: Lines, before: number): string;
}

/** One JSON object on each line. */
export const NDJSON: Framing = {
  contentType: "application/x-ndjson; charset=utf-8",
  heartbeat: '{"type":"heartbeat"}\n',
  reconnects: false,
  frame: ({ text }) => text,
};

/** One unnamed server-sent event for each record, with the record's number as its id. */
export const SSE: Framing = {
  contentType: "text/event-stream; charset=utf-8",
  heartbeat: ": heartbeat\n\n",
  reconnects: true,
  frame: (lines, before) =>
    splitLines(lines)
      .map((json, index) => `id: ${before + index + 1}\ndata: ${json}\n\n`)
      .join(""),
};
