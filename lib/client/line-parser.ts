import type { RunOutputRecord } from "../ndjson/records.js";
import { RunOutputError } from "./run-output-error.js";

/** Cuts chunks into lines, and reads lines as records. It counts the lines for its errors. */
export class LineParser {
  readonly #decoder = new TextDecoder("utf-8", { fatal: true });
  readonly #maxLength: number;
  #unfinished = "";
  #number = 0;

  constructor(maxLength: number) {
    this.#maxLength = maxLength;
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

  /** Returns the last line if it lacks its LF, unless it is a record that was cut short. */
  end(): string[] {
    const text = this.#unfinished.trim();
    const isCut = text.startsWith("{") && !text.includes("\r") && tryParse(text) === undefined;
    return isCut ? [] : [this.#unfinished];
  }

  /** Returns the next line's record, or `undefined` for a blank line or a heartbeat. */
  parse(text: string): RunOutputRecord | undefined {
    const line = ++this.#number;
    if (text.length > this.#maxLength) {
      throw new RunOutputError(
        "line_too_long",
        `Line ${line} is longer than maxLineLength, ${this.#maxLength} characters.`,
        { line },
      );
    }
    const record = tryParse(text);
    if (typeof record?.type === "string")
      return record.type === "heartbeat" ? undefined : (record as RunOutputRecord);
    if (!text.trim()) return undefined;
    throw new RunOutputError(
      "invalid_line",
      `Line ${line} is not one JSON object with a "type", ended by LF: ${JSON.stringify(text.slice(0, 60))}`,
      { line },
    );
  }

  #decode(chunk: Uint8Array | string): string {
    try {
      return typeof chunk === "string" ? chunk : this.#decoder.decode(chunk, { stream: true });
    } catch (cause) {
      const line = this.#number + 1;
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
