import type { RunOutputRecord } from "../wire/records.js";
import { Connection, type Resume, type Signal } from "./connection.js";
import { RecordParser } from "./record-parser.js";
import { RunOutputError } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";

/** Options of `readRunOutput`. */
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

/** The records of one chunk, or a change of the connection. */
export type Batch = RunOutputRecord[] | "reconnecting" | "reconnected";

/** Reads one run up to its `completed` or `error`, over as many connections as it takes. */
export function readBatches(source: RunOutputSource, options: ReadOptions) {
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

  async function* batches(): AsyncGenerator<Batch, void> {
    try {
      let parser = new RecordParser(maxLineLength, connection.after ?? 0);
      for (;;) {
        const chunk = await connection.read();
        const { records, isLast, error } = parser.take(chunk);
        if (records.length > 0) {
          connection.noteProgress();
          yield records;
        }
        if (isLast) return;
        if (error) throw error;
        if (chunk !== undefined) continue;
        if (resume) yield "reconnecting";
        if (!resume || !(await connection.reopen(resume, parser.known))) throw truncated(connection.cause);
        yield "reconnected";
        parser = new RecordParser(maxLineLength, connection.after ?? parser.known, parser.known);
      }
    } catch (thrown) {
      if (!hasLeft) throw thrown;
    } finally {
      stop();
    }
  }

  return {
    batches: batches(),
    onLeave(method: "return" | "throw"): void {
      hasLeft = method === "return";
      stop();
    },
  };
}

function truncated(cause: unknown): RunOutputError {
  const message = (cause as Error | undefined)?.message;
  return new RunOutputError(
    "truncated",
    `The output ended before the run's last line${message ? `: ${message}` : "."}`,
    { cause },
  );
}
