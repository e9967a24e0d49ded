import type { RunOutputRecord } from "../wire/records.js";
import { RunOutputError } from "./run-output-error.js";

const SSE_FIELD = /^(data|id|event|retry)?:/;
/** What is left of a line that is cut before its colon. */
const SSE_FIELD_START = /^(d|da|dat|data|i|id)$/;

/** Nearly every line is a delta without an escape, which can be read without `JSON.parse`. */
const PLAIN_DELTA = /\{"type":"text_delta","delta":"[ !#-[\]-\uffff]+"\}\n/y;
const [DELTA_START, DELTA_END] = ['{"type":"text_delta","delta":"'.length, '"}\n'.length];

const FROM_LOG = "is from a run log, which holds many runs. Read it with readRunLog.";

/** What one chunk holds. */
export interface Parsed {
  records: RunOutputRecord[];
  /** The last of the records ends the run. */
  isLast: boolean;
  /** Why what follows the records cannot be read. */
  error?: unknown;
}

/** Reads one connection's chunks as records, in either framing. Its first line shows which. */
export class RecordParser {
  /** How many of the run's records the reader has, those of earlier connections included. */
  known: number;
  /** The number of the connection's latest record. */
  #position: number;
  /** The connection resumes a run, and has not yet reached the first record that is new. */
  #isCatchingUp: boolean;
  /** The `runId` of the first record that has one. */
  #runId: unknown;
  readonly #decoder = new TextDecoder("utf-8", { fatal: true });
  readonly #maxLength: number;
  #unfinished = "";
  #line = 0;
  #isSse: boolean | undefined;
  /** The fields so far of the current server-sent event. */
  #event: { data?: string; id?: string } = {};

  /** @param known is set for a connection that resumes. It may begin earlier, and the repeats are left out. */
  constructor(maxLength: number, position: number, known?: number) {
    this.#maxLength = maxLength;
    this.#position = position;
    this.known = known ?? position;
    this.#isCatchingUp = known !== undefined;
  }

  /** Takes the next chunk, or `undefined` at the end of the connection. */
  take(chunk: Uint8Array | string | undefined): Parsed {
    const parsed: Parsed = { records: [], isLast: false };
    try {
      if (chunk !== undefined) this.#takeText(this.#decode(chunk), parsed);
      else for (const line of this.#end()) this.#add(this.#parse(line), parsed);
    } catch (error) {
      parsed.error = error;
    }
    return parsed;
  }

  /** Only new text is searched, so a long line costs linear time. */
  #takeText(text: string, parsed: Parsed): void {
    let start = 0;
    while (!parsed.isLast) {
      PLAIN_DELTA.lastIndex = start;
      if (
        this.#isSse === false &&
        !this.#unfinished &&
        PLAIN_DELTA.test(text) &&
        PLAIN_DELTA.lastIndex - start <= this.#maxLength
      ) {
        this.#line++;
        this.#position++;
        this.#add(
          { type: "text_delta", delta: text.slice(start + DELTA_START, PLAIN_DELTA.lastIndex - DELTA_END) },
          parsed,
        );
        start = PLAIN_DELTA.lastIndex;
        continue;
      }
      const end = text.indexOf("\n", start);
      const line = this.#unfinished + text.slice(start, end < 0 ? undefined : end);
      // A line past the limit is refused without waiting for its end.
      this.#unfinished = end < 0 && line.length <= this.#maxLength ? line : "";
      if (end < 0 && line.length <= this.#maxLength) return;
      this.#add(this.#parse(line), parsed);
      start = end + 1;
    }
    // Whatever follows a run is ignored, unless it shows that this was only the first run of a log.
    const following =
      this.#runId === undefined ? undefined : tryParse(text.slice(start, text.indexOf("\n", start)));
    if (!following || !this.#isFromLog(following)) return;
    Object.assign(parsed, { records: [], isLast: false });
    throw this.#invalid(FROM_LOG);
  }

  #add(record: RunOutputRecord | undefined, parsed: Parsed): void {
    if (!record || parsed.isLast || (this.#isCatchingUp && this.#position <= this.known)) return;
    if (this.#isCatchingUp && this.#position > this.known + 1) {
      const message = `The server went on from record ${this.#position}, where ${this.known + 1} was next.`;
      throw new RunOutputError("truncated", message);
    }
    this.known = this.#position;
    this.#isCatchingUp = false;
    parsed.records.push(record);
    parsed.isLast = record.type === "completed" || record.type === "error";
  }

  /** Returns the lines that would complete the last record, unless that was cut short. */
  #end(): string[] {
    const text = this.#unfinished.trim();
    if (this.#isSse ?? (SSE_FIELD.test(text) || SSE_FIELD_START.test(text))) {
      const last = text.startsWith("data:") ? text.slice("data:".length) : undefined;
      if (!tryParse([this.#event.data, last].join("\n"))) return [];
      return last === undefined ? [""] : [text, ""];
    }
    const isCut = text.startsWith("{") && !text.includes("\r") && tryParse(text) === undefined;
    return isCut ? [] : [this.#unfinished];
  }

  /** Takes the next line, and returns the record that it completes, if any. A heartbeat is not a record. */
  #parse(text: string): RunOutputRecord | undefined {
    this.#line++;
    this.#checkLength(text);
    if (this.#isSse === undefined && text.trim()) this.#isSse = SSE_FIELD.test(text.trim());
    if (!this.#isSse) return this.#toRecord(text);

    const field = text.trim();
    const { data, id } = this.#event;
    if (field.startsWith("data:")) {
      this.#event.data =
        data === undefined ? field.slice("data:".length) : `${data}\n${field.slice("data:".length)}`;
      this.#checkLength(this.#event.data);
    } else if (field.startsWith("id:")) this.#event.id = field.slice("id:".length).trim();
    if (field) return undefined;
    this.#event = {};
    const record = this.#toRecord(data ?? "");
    if (record && id && /^\d+$/.test(id)) this.#position = Number(id);
    return record;
  }

  #toRecord(json: string): RunOutputRecord | undefined {
    const record = tryParse(json);
    if (typeof record?.type !== "string") {
      if (!json.trim()) return undefined;
      throw this.#invalid(
        `is not one JSON object with a "type", ended by LF: ${JSON.stringify(json.slice(0, 60))}`,
      );
    }
    if (record.type === "heartbeat") return undefined;
    if (this.#isFromLog(record)) throw this.#invalid(FROM_LOG);
    this.#position++;
    return record as RunOutputRecord;
  }

  /** A sender's `map` may add `runId` and `time` too. Only a log has `started`, `spent`, or more than one run. */
  #isFromLog(record: { type?: unknown; runId?: unknown; time?: unknown; spent?: unknown }): boolean {
    if (record.runId === undefined || record.time === undefined) return false;
    this.#runId ??= record.runId;
    return record.type === "started" || record.spent !== undefined || record.runId !== this.#runId;
  }

  #checkLength({ length }: string): void {
    if (length <= this.#maxLength) return;
    const message = `Line ${this.#line} is longer than maxLineLength, ${this.#maxLength} characters.`;
    throw new RunOutputError("line_too_long", message, { line: this.#line });
  }

  #invalid(problem: string): RunOutputError {
    return new RunOutputError("invalid_line", `Line ${this.#line} ${problem}`, { line: this.#line });
  }

  #decode(chunk: Uint8Array | string): string {
    try {
      return typeof chunk === "string" ? chunk : this.#decoder.decode(chunk, { stream: true });
    } catch (cause) {
      const line = this.#line + 1;
      throw new RunOutputError("invalid_line", `Line ${line}, or one soon after it, is not UTF-8 text.`, {
        line,
        cause,
      });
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
