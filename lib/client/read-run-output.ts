import type { ErrorRecord, RunOutputRecord } from "../protocol/records.js";
import { Connection, type Resume, type Signal } from "./connection.js";
import { onLeave } from "./on-leave.js";
import { RecordParser } from "./record-parser.js";
import { RunOutputError, readErrorRecord } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";

/** Options of {@link readRunOutput}. */
export interface ReadOptions {
  /** The longest line to accept, in characters. @defaultValue 64 Mi */
  maxLineLength?: number;
  /** Stops the reading and cancels the source. Its reason is what is thrown. */
  signal?: Signal;
  /** Carries on after a cut. Network errors and 5xx are tried again, for up to a minute without progress. */
  resume?: Resume;
  /** A connection that gives no byte for this long counts as cut; 0 turns it off. @defaultValue 45,000 with `resume`, else 0 */
  silenceMs?: number;
}

/** What `readRunOutput` yields: every record but `error`, which it throws. */
export type ReadRecord = Exclude<RunOutputRecord, ErrorRecord>;

/**
 * Reads one run's NDJSON or server-sent events, and yields its records up to and including `completed`.
 * Any other ending throws a {@link RunOutputError}, except that your own abort keeps its reason.
 * Leaving the loop cancels the source.
 */
export function readRunOutput(
  source: RunOutputSource,
  options: ReadOptions = {},
): AsyncGenerator<ReadRecord, void> {
  const { maxLineLength = 64 * 2 ** 20, signal, resume, silenceMs = resume ? 45_000 : 0 } = options;
  if (!(maxLineLength >= 1)) throw new RangeError(`maxLineLength must be at least 1, not ${maxLineLength}.`);
  if (!(silenceMs >= 0 && silenceMs < 2 ** 31)) {
    throw new RangeError(`silenceMs must be a number from 0 to ${2 ** 31 - 1}, not ${silenceMs}.`);
  }
  if (resume !== undefined && typeof resume !== "function") throw new TypeError("resume must be a function.");

  const connection = new Connection(source, silenceMs);
  let hasLeft = false;
  const stop = (): void => {
    signal?.removeEventListener("abort", stop);
    connection.stop(signal?.reason);
  };
  if (signal?.aborted) stop();
  else signal?.addEventListener("abort", stop);

  async function* records(): AsyncGenerator<ReadRecord, void> {
    try {
      let parser = new RecordParser(maxLineLength, connection.after ?? 0);
      for (;;) {
        const chunk = await connection.read();
        for (const line of chunk === undefined ? parser.end() : parser.split(chunk)) {
          const record = parser.parse(line);
          if (!record) continue;
          if (signal?.aborted) throw signal.reason;
          if (record.type === "error") throw fromErrorRecord(record);
          connection.noteProgress();
          yield record;
          if (record.type === "completed") return;
        }
        if (chunk !== undefined) continue;
        if (!resume || !(await connection.reopen(resume, parser.count))) throw truncated(connection.cause);
        parser = new RecordParser(maxLineLength, parser.count);
      }
    } catch (thrown) {
      if (!hasLeft) throw thrown;
    } finally {
      stop();
    }
  }

  return onLeave(records(), (method) => {
    hasLeft = method === "return";
    stop();
  });
}

function fromErrorRecord(record: ErrorRecord): RunOutputError {
  const { code, message } = readErrorRecord(record);
  return new RunOutputError(code, message);
}

function truncated(cause: unknown): RunOutputError {
  const message = (cause as Error | undefined)?.message;
  return new RunOutputError(
    "truncated",
    `The output ended before the run's last line${message ? `: ${message}` : "."}`,
    { cause },
  );
}
