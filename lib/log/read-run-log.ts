import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { checkCallbacks } from "../sdk/options.js";
import { LOG_FORMAT, type RunLogRecord } from "./log-records.js";

/** A line of a run log that cannot be read. `line` is its number, from 1. */
export type RunLogError = Error & { code: "invalid_line" | "line_too_long"; line?: number };

/** Options of {@link readRunLog}. */
export interface ReadLogOptions {
  /**
   * Hears of each line that is stepped over; `error.line` is its number. Throw to stop reading.
   * @defaultValue emits a process warning
   */
  onInvalidLine?: (error: RunLogError, text: string) => void;
}

type Chunks = AsyncIterable<Uint8Array | string>;

const decoder = new TextDecoder("utf-8", { fatal: true });

/**
 * Yields every record of a run log, holding one line at a time. It steps over a line that is not a record,
 * such as one that a killed process tore. A format that this release does not know is an error, and so is a file
 * that holds something other than a log.
 *
 * @param source a path, a file URL, or an async iterable of bytes.
 */
export function readRunLog(
  source: string | URL | Chunks,
  { onInvalidLine = (error) => process.emitWarning(error) }: ReadLogOptions = {},
): AsyncGenerator<RunLogRecord, void> {
  checkCallbacks({ onInvalidLine });
  const isPath = typeof source === "string" || source instanceof URL;
  if (!isPath && typeof source?.[Symbol.asyncIterator] !== "function") {
    throw new TypeError("readRunLog takes a path, a file URL or an async iterable of bytes.");
  }

  return (async function* () {
    let line = 0;
    let hasRecord = false;
    /** Some line is not a torn one: it is whole JSON, or does not begin like a record. */
    let hasForeignLine = false;
    for await (const lines of splitLines(isPath ? createReadStream(source) : source)) {
      for (const bytes of lines) {
        line++;
        const record = parse(bytes);
        if (record === "blank") continue;
        if (typeof record === "string") {
          hasForeignLine ||= record === "foreign";
          onInvalidLine(
            logError(`Line ${line} of the run log is not a whole record, and was skipped.`, line),
            bytes.toString(),
          );
        } else if (record.type === "started" && (record.format ?? LOG_FORMAT) !== LOG_FORMAT) {
          const problem = `starts a run in format ${JSON.stringify(record.format)}. This release reads format ${LOG_FORMAT}.`;
          throw logError(`Line ${line} of the run log ${problem}`, line);
        } else {
          hasRecord = true;
          yield record;
        }
      }
    }
    if (hasForeignLine && !hasRecord) {
      throw logError(
        "This is not a run log in UTF-8: no line of it is a record with a runId. Read a plain export with readRunOutput, and decompress gzip first.",
      );
    }
  })();
}

/** Splits bytes, as Latin-1, and not text, since a torn line can end in the middle of a character. */
async function* splitLines(chunks: Chunks): AsyncGenerator<Buffer[]> {
  const lines: Buffer[] = [];
  // Fed by hand, since its own iterator reads a thousand lines ahead.
  const splitter = createInterface({ input: new PassThrough(), crlfDelay: Infinity });
  splitter.on("line", (line) => lines.push(Buffer.from(line, "latin1")));
  for await (const chunk of chunks) {
    try {
      splitter.write(Buffer.from(chunk).toString("latin1"));
    } catch {
      throw logError(
        "The run log has a line that is longer than any string can be.",
        undefined,
        "line_too_long",
      );
    }
    yield lines.splice(0);
  }
  splitter.write("\n");
  yield lines;
}

function parse(bytes: Buffer): RunLogRecord | "blank" | "torn" | "foreign" {
  try {
    // trim() takes a BOM with it.
    const text = decoder.decode(bytes).trim();
    if (!text) return "blank";
    const record = JSON.parse(text);
    return typeof record?.runId === "string" ? record : "foreign";
  } catch {
    return bytes.toString().trimStart().startsWith("{") ? "torn" : "foreign";
  }
}

function logError(message: string, line?: number, code: RunLogError["code"] = "invalid_line"): RunLogError {
  return Object.assign(new Error(message), { name: "RunOutputError", code, line });
}
