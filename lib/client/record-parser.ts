import type { RunOutputRecord } from "../protocol/records.js";
import { RunOutputError } from "./run-output-error.js";

const SSE_FIELD = /^(data|id|event|retry)?:/;
/** What is left of a line that is cut before its colon. */
const SSE_FIELD_START = /^(d|da|dat|data|i|id)$/;

/** Reads one connection's chunks as records, in either framing. Its first line tells which. */
export class RecordParser {
  /** The run's records so far, those of earlier connections included. */
  count: number;
  readonly #decoder = new TextDecoder("utf-8", { fatal: true });
  readonly #maxLength: number;
  #unfinished = "";
  #line = 0;
  #isSse: boolean | undefined;
  #hasRecord = false;
  /** The fields so far of the current server-sent event. */
  #event: { data?: string; id?: string } = {};

  constructor(maxLength: number, count: number) {
    this.#maxLength = maxLength;
    this.count = count;
  }

  /** Returns the lines that `chunk` completes. Only new text is searched, so a long line costs linear time. */
  split(chunk: Uint8Array | string = ""): string[] {
    const lines = this.#decode(chunk).split("\n");
    lines[0] = this.#unfinished + lines[0];
    this.#unfinished = lines.pop() as string;
    // A line past the limit is handed on unfinished, for `parse` to refuse in its turn.
    if (this.#unfinished.length > this.#maxLength) lines.push(this.#unfinished);
    return lines;
  }

  /** Returns the lines that would complete the last record, unless that was cut short. */
  end(): string[] {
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
  parse(text: string): RunOutputRecord | undefined {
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
    if (record && id && /^\d+$/.test(id)) this.count = Number(id);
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
    if (!this.#hasRecord && isLogRecord(record)) {
      throw this.#invalid("is from a run log, which holds many runs. Read it with readRunLog.");
    }
    this.#hasRecord = true;
    this.count++;
    return record as RunOutputRecord;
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

/**
 * A rotated log can begin with any record. A sender's `map` may add `runId` and `time` too, but only a log puts
 * them between the type and the record's own fields.
 */
function isLogRecord(record: { type?: unknown }): boolean {
  const keys = Object.keys(record);
  if (record.type === "started") return keys.includes("runId") && keys.includes("time");
  return keys.length > 3 && keys.slice(0, 3).join() === "type,runId,time";
}

function tryParse(text: string): { type?: unknown } | null | undefined {
  try {
    // trim() takes a CR and a BOM with it.
    return JSON.parse(text.trim());
  } catch {
    return undefined;
  }
}
