import type { RunOutputRecord } from "../wire/records.js";
import { RunOutputError } from "./run-output-error.js";
import { addField, isSseLine, isStartOfSseLine, type SseEvent } from "./server-sent-events.js";

/** Nearly every line is a delta without an escape, which can be read without `JSON.parse`. */
const PLAIN_DELTA = /\{"type":"text_delta","delta":"[ !#-[\]-\uffff]+"\}\n/y;
const BEFORE_DELTA = '{"type":"text_delta","delta":"'.length;
const AFTER_DELTA = '"}\n'.length;

const FROM_LOG = "is from a run log, which holds many runs. Read it with readRuns or readRunLog.";
const SECOND_RUN =
  "is a record after the run's last, so the input holds several runs. " +
  "Write many runs with openRunLog, and read them with readRuns.";

/** What one chunk holds. */
export interface Parsed {
  records: RunOutputRecord[];
  /** Why what follows the records cannot be read. */
  error?: unknown;
}

/** Reads one connection's chunks as records, from NDJSON or server-sent events. Its first line shows which. */
export class RecordParser {
  /** How many of the run's records the reader has, those of earlier connections included. */
  known: number;
  /** The run's `completed` or `error` has been read. Any further record is an error. */
  hasEnded = false;
  /** The number of the connection's latest record. */
  #position: number;
  /** The connection resumes a run, and has not yet reached the first record that is new. */
  #isCatchingUp: boolean;
  /** The `runId` of the first record that has one. */
  #runId: unknown;
  readonly #decoder = new TextDecoder("utf-8", { fatal: true });
  readonly #maxLength: number;
  #unfinishedLine = "";
  #lineNumber = 0;
  #format: "ndjson" | "sse" | undefined;
  #event: SseEvent = {};
  /** The records of the current chunk. */
  #records: RunOutputRecord[] = [];

  /** @param known is set for a connection that resumes. It may begin earlier, and the repeats are left out. */
  constructor(maxLength: number, position: number, known?: number) {
    this.#maxLength = maxLength;
    this.#position = position;
    this.known = known ?? position;
    this.#isCatchingUp = known !== undefined;
  }

  /** Takes the next chunk, or `undefined` at the end of the connection. */
  take(chunk: Uint8Array | string | undefined): Parsed {
    const records: RunOutputRecord[] = [];
    this.#records = records;
    try {
      if (chunk === undefined) this.#takeEnd();
      else this.#takeText(this.#decode(chunk));
      return { records };
    } catch (error) {
      return { records, error };
    }
  }

  /** Only new text is searched, so a long line costs linear time. */
  #takeText(text: string): void {
    let start = this.#takePlainDeltas(text, 0);
    for (let end = text.indexOf("\n", start); end >= 0; end = text.indexOf("\n", start)) {
      const line = this.#unfinishedLine + text.slice(start, end);
      this.#unfinishedLine = "";
      this.#takeLine(line);
      start = this.#takePlainDeltas(text, end + 1);
    }
    this.#unfinishedLine += text.slice(start);
    // A line past the limit is refused without waiting for its end.
    this.#checkLength(this.#unfinishedLine, this.#lineNumber + 1);
  }

  /** Takes the plain deltas that follow one another from `start`, and returns where they end. */
  #takePlainDeltas(text: string, start: number): number {
    if (this.#format !== "ndjson" || this.#unfinishedLine) return start;
    let lineStart = start;
    PLAIN_DELTA.lastIndex = start;
    while (PLAIN_DELTA.test(text)) {
      const lineEnd = PLAIN_DELTA.lastIndex;
      if (lineEnd - lineStart > this.#maxLength) break;
      this.#lineNumber++;
      const delta = text.slice(lineStart + BEFORE_DELTA, lineEnd - AFTER_DELTA);
      this.#add({ type: "text_delta", delta }, this.#position + 1);
      lineStart = lineEnd;
    }
    return lineStart;
  }

  /** A last record may lack its line ending. One that was cut short is left out. */
  #takeEnd(): void {
    const line = this.#unfinishedLine;
    const isSse = this.#format ? this.#format === "sse" : isStartOfSseLine(line);
    if (isSse) {
      if (line) this.#lineNumber++;
      // An id that was cut short would be a wrong number.
      if (line.trim().startsWith("data:")) addField(this.#event, line);
      if (tryParse(this.#event.data ?? "")) this.#takeEvent();
      return;
    }
    const text = line.trim();
    const isCut = text.startsWith("{") && !text.includes("\r") && tryParse(text) === undefined;
    if (!isCut) this.#takeLine(line);
  }

  #takeLine(line: string): void {
    this.#lineNumber++;
    this.#checkLength(line, this.#lineNumber);
    if (!this.#format && line.trim()) this.#format = isSseLine(line) ? "sse" : "ndjson";

    if (this.#format !== "sse") {
      this.#takeJson(line, this.#position + 1);
    } else if (line.trim()) {
      addField(this.#event, line);
      this.#checkLength(this.#event.data ?? "", this.#lineNumber);
    } else {
      this.#takeEvent();
    }
  }

  /** An event's id is the number of its record. */
  #takeEvent(): void {
    const { data = "", id = "" } = this.#event;
    this.#event = {};
    this.#takeJson(data, /^\d+$/.test(id) ? Number(id) : this.#position + 1);
  }

  #takeJson(json: string, position: number): void {
    const record = tryParse(json);
    if (typeof record?.type !== "string") {
      // Text that follows a whole run, such as a line that a shell has added, does no harm.
      if (!json.trim() || this.hasEnded) return;
      const start = JSON.stringify(json.slice(0, 60));
      throw this.#invalid(`is not one JSON object with a "type", ended by LF: ${start}`);
    }
    if (record.type === "heartbeat") return;
    if (this.#isFromLog(record)) throw this.#invalid(FROM_LOG);
    this.#add(record as RunOutputRecord, position);
  }

  #add(record: RunOutputRecord, position: number): void {
    if (this.hasEnded) throw this.#invalid(SECOND_RUN);
    this.#position = position;
    if (this.#isCatchingUp) {
      if (position <= this.known) return;
      if (position > this.known + 1) {
        const message = `The server went on from record ${position}, where ${this.known + 1} was next.`;
        throw new RunOutputError("truncated", message);
      }
      this.#isCatchingUp = false;
    }
    this.known = position;
    this.#records.push(record);
    this.hasEnded = record.type === "completed" || record.type === "error";
  }

  /** A sender's `map` may add `runId` and `time` too. Only a log has `started`, `spent`, or more than one run. */
  #isFromLog(record: { type?: unknown; runId?: unknown; time?: unknown; spent?: unknown }): boolean {
    if (record.runId === undefined || record.time === undefined) return false;
    this.#runId ??= record.runId;
    return record.type === "started" || record.spent !== undefined || record.runId !== this.#runId;
  }

  #checkLength(text: string, line: number): void {
    if (text.length <= this.#maxLength) return;
    const message = `Line ${line} is longer than maxLineLength, ${this.#maxLength} characters.`;
    throw new RunOutputError("line_too_long", message, { line });
  }

  #invalid(problem: string): RunOutputError {
    const line = this.#lineNumber;
    return new RunOutputError("invalid_line", `Line ${line} ${problem}`, { line });
  }

  #decode(chunk: Uint8Array | string): string {
    try {
      return typeof chunk === "string" ? chunk : this.#decoder.decode(chunk, { stream: true });
    } catch (cause) {
      const line = this.#lineNumber + 1;
      const message = `Line ${line}, or one soon after it, is not UTF-8 text.`;
      throw new RunOutputError("invalid_line", message, { line, cause });
    }
  }
}

function tryParse(text: string): { type?: unknown } | null | undefined {
  try {
    // trim() takes a CR and a BOM with it.
    return JSON.parse(text.trim());
  } catch {
    return undefined;
  }
}
