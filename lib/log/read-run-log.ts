import { createReadStream } from "node:fs";
import { checkCallbacks } from "../sdk/options.js";
import { LOG_FORMAT, type RunLogRecord } from "./log-records.js";
import { linesOfChunks, type RawLine } from "./split-lines.js";

/** A line of a run log that cannot be read. `line` is its number, from 1. */
export type RunLogError = Error & { code: "invalid_line" | "line_too_long"; line?: number | undefined };

/** Options of `readRunLog` and `readRuns`. */
export interface ReadLogOptions {
  /**
   * Hears of each line that is stepped over; `error.line` is its number. Throw to stop reading.
   * @defaultValue emits a process warning for each of the first ten, and one for all the others
   */
  onInvalidLine?: ((error: RunLogError, text: string) => void) | undefined;
}

/** A path, a file URL, or an async iterable of bytes. */
export type LogSource = string | URL | AsyncIterable<Uint8Array | string>;

/** A log's records, in one group for each chunk that is read. An `await` for each record would cost more than its parsing. */
export type RecordGroups = AsyncIterable<Iterable<RunLogRecord>>;

const MAX_WARNINGS = 10;

/**
 * Yields every record of a run log, without holding the file in memory. It steps over a line that is not a record,
 * such as one that a killed process tore. A format that this release does not know is an error, and so is a file
 * that holds something other than a log.
 *
 * @param source a path, a file URL, or an async iterable of bytes.
 */
export function readRunLog(source: LogSource, options?: ReadLogOptions): AsyncGenerator<RunLogRecord, void> {
  return flatten(readRecordGroups("readRunLog", source, options));
}

async function* flatten(groups: RecordGroups): AsyncGenerator<RunLogRecord, void> {
  for await (const records of groups) {
    for (const record of records) yield record;
  }
}

/** Checks the arguments of the function named `caller` at once. The file is opened at the first read. */
export function readRecordGroups(
  caller: string,
  source: LogSource,
  options: ReadLogOptions = {},
): RecordGroups {
  const { onInvalidLine = warnOfFirstLines() } = options;
  checkCallbacks({ onInvalidLine });
  if (!isPath(source) && typeof source?.[Symbol.asyncIterator] !== "function") {
    throw new TypeError(`${caller} takes a path, a file URL or an async iterable of bytes.`);
  }
  return parseLog(source, onInvalidLine);
}

/** Returns the default `onInvalidLine`. A file that is no log at all would otherwise give a warning for every line. */
function warnOfFirstLines(): (error: RunLogError) => void {
  let count = 0;
  return (error) => {
    count++;
    if (count <= MAX_WARNINGS) {
      process.emitWarning(error);
    } else if (count === MAX_WARNINGS + 1) {
      const message = `${error.message} Any more such lines get no warning. Pass onInvalidLine to hear of each.`;
      process.emitWarning(logError(error.code, message, error.line));
    }
  };
}

function isPath(source: LogSource): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

async function* parseLog(source: LogSource, onInvalidLine: NonNullable<ReadLogOptions["onInvalidLine"]>) {
  let lineNumber = 0;
  let hasRecord = false;
  let hasForeignLine = false;

  function* recordsIn(lines: RawLine[]): Generator<RunLogRecord> {
    for (const line of lines) {
      lineNumber++;
      const parsed = parseLine(line);
      if (typeof parsed === "object") {
        checkFormat(parsed, lineNumber);
        hasRecord = true;
        yield parsed;
      } else if (parsed !== "blank") {
        if (parsed === "foreign") hasForeignLine = true;
        const message = `Line ${lineNumber} of the run log is not a whole record, and was skipped.`;
        onInvalidLine(logError("invalid_line", message, lineNumber), line.toString());
      }
    }
  }

  const chunks = isPath(source) ? createReadStream(source) : source;
  const tooLong = () =>
    logError("line_too_long", "The run log has a line that is longer than any string can be.");
  for await (const lines of linesOfChunks(chunks, tooLong)) yield recordsIn(lines);

  if (hasForeignLine && !hasRecord) {
    throw logError(
      "invalid_line",
      "This is not a run log in UTF-8: no line of it is a log record. Read a plain export with readRunOutput, parse a file of rows as JSON lines, and decompress gzip first.",
    );
  }
}

/** A `"torn"` line begins as a record does. A `"foreign"` one is other JSON, or no JSON at all. */
function parseLine(line: RawLine): RunLogRecord | "blank" | "torn" | "foreign" {
  // trim() takes a BOM with it.
  const text = line.toString().trim();
  if (!text) return "blank";
  const value = typeof line === "string" ? parseJson(text) : undefined;
  if (value === undefined) return text.startsWith("{") ? "torn" : "foreign";
  return isRecord(value) ? value : "foreign";
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A row of `readRuns` has a `runId` too, but no `type` and no `time`. The log's `map` may have removed `type`. */
function isRecord(value: unknown): value is RunLogRecord {
  const record = value as Partial<RunLogRecord> | null;
  if (typeof record?.runId !== "string") return false;
  return record.type !== undefined || record.time !== undefined;
}

function checkFormat(record: RunLogRecord, lineNumber: number): void {
  // The log's `map` may have left `format` out.
  if (record.type !== "started" || (record.format ?? LOG_FORMAT) === LOG_FORMAT) return;
  const format = JSON.stringify(record.format);
  const message = `Line ${lineNumber} of the run log starts a run in format ${format}. This release reads format ${LOG_FORMAT}.`;
  throw logError("invalid_line", message, lineNumber);
}

function logError(code: RunLogError["code"], message: string, line?: number): RunLogError {
  return Object.assign(new Error(message), { name: "RunOutputError", code, line });
}
