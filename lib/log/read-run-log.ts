import { constants } from "node:buffer";
import { createReadStream } from "node:fs";
import { RunOutputError } from "../client/run-output-error.js";
import { checkCallbacks } from "../run/options.js";
import { LOG_FORMAT, type RunLogRecord } from "./log-records.js";

/** Options of {@link readRunLog}. */
export interface ReadLogOptions {
  /**
   * Hears of each line that is stepped over; `error.line` is its number. Throw to stop reading.
   * @defaultValue emits a process warning
   */
  onInvalidLine?: (error: RunOutputError, text: string) => void;
}

type Chunks = AsyncIterable<Uint8Array | string>;

const LF = 0x0a;
const decoder = new TextDecoder("utf-8", { fatal: true });

/**
 * Yields every record of a run log, holding one line at a time. It steps over a line that is not a record,
 * such as one that a killed process tore. A format that this release does not know is an error.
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
    /** Some line does not even begin like a record, as a torn one does. */
    let hasForeignLine = false;
    for await (const lines of splitAtLf(isPath ? createReadStream(source) : source)) {
      for (const bytes of lines) {
        line++;
        const record = parse(bytes);
        if (record === "blank") continue;
        hasRecord ||= record !== "invalid";
        if (record === "invalid") {
          hasForeignLine ||= !bytes.toString().trimStart().startsWith("{");
          onInvalidLine(invalidLine(line, "is not a whole record, and was skipped."), bytes.toString());
        } else if (record.type === "started" && (record.format ?? LOG_FORMAT) !== LOG_FORMAT) {
          const format = JSON.stringify(record.format);
          throw invalidLine(
            line,
            `starts a run in format ${format}. This release reads format ${LOG_FORMAT}.`,
          );
        } else yield record;
      }
    }
    if (hasForeignLine && !hasRecord) {
      throw new RunOutputError(
        "invalid_line",
        "This is not a run log in UTF-8. If it is gzip, decompress it first.",
      );
    }
  })();
}

/** Splits bytes and not text, since a torn line can end in the middle of a character. */
async function* splitAtLf(chunks: Chunks): AsyncGenerator<Buffer[]> {
  let unfinished: Buffer[] = [];
  let length = 0;
  for await (const chunk of chunks) {
    // A copy, since a source may fill the same buffer again.
    let rest = Buffer.from(chunk);
    const lines: Buffer[] = [];
    for (let end = rest.indexOf(LF); end >= 0; end = rest.indexOf(LF)) {
      lines.push(length > 0 ? Buffer.concat([...unfinished, rest.subarray(0, end)]) : rest.subarray(0, end));
      [unfinished, length, rest] = [[], 0, rest.subarray(end + 1)];
    }
    yield lines;
    unfinished.push(rest);
    length += rest.length;
    if (length > constants.MAX_STRING_LENGTH) {
      throw new RunOutputError(
        "line_too_long",
        "The run log has a line that is longer than any string can be.",
      );
    }
  }
  yield [Buffer.concat(unfinished)];
}

function parse(bytes: Buffer): RunLogRecord | "blank" | "invalid" {
  try {
    // trim() takes a CR and a BOM with it.
    const text = decoder.decode(bytes).trim();
    if (!text) return "blank";
    const record = JSON.parse(text);
    return typeof record.runId === "string" ? record : "invalid";
  } catch {
    return "invalid";
  }
}

function invalidLine(line: number, problem: string): RunOutputError {
  return new RunOutputError("invalid_line", `Line ${line} of the run log ${problem}`, { line });
}
