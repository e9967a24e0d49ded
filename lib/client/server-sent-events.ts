// eventsource-parser cannot do this job for us. A page loads this folder as it is, where the name of a package does
// not resolve. The reader also reports the number of a bad line, and keeps a last event that lacks its blank line.

const FIELD = /^(data|id|event|retry)?:/;
/** What is left of a line that is cut before its colon. */
const CUT_FIELD = /^(d|da|dat|data|i|id)$/;

/** The fields of one server-sent event that we use. */
export interface SseEvent {
  data?: string;
  id?: string;
}

/** Returns whether a line is a field or a comment of server-sent events. */
export function isSseLine(line: string): boolean {
  return FIELD.test(line.trim());
}

/** As `isSseLine`, for a line that may have been cut anywhere. */
export function isStartOfSseLine(text: string): boolean {
  return isSseLine(text) || CUT_FIELD.test(text.trim());
}

/** Adds a line to the event that it belongs to. Comments and other fields are ignored. */
export function addField(event: SseEvent, line: string): void {
  const field = line.trim();
  if (field.startsWith("data:")) {
    const data = field.slice("data:".length);
    event.data = event.data === undefined ? data : `${event.data}\n${data}`;
  } else if (field.startsWith("id:")) {
    event.id = field.slice("id:".length).trim();
  }
}
