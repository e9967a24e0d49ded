import type { RunOutputRecord } from "../wire/records.js";
import { Connection, type Resume, type Signal } from "./connection.js";
import { RecordParser } from "./record-parser.js";
import { RunOutputError } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";
import { MAX_DELAY_MS } from "./waiting.js";

/** Options of `readRunOutput`. */
export interface ReadOptions {
  /** The longest line to accept, in characters. @defaultValue 64 Mi */
  maxLineLength?: number | undefined;
  /** Stops the reading and cancels the source. Its reason is what is thrown. */
  signal?: Signal | undefined;
  /** Carries on after a cut. Network errors and 5xx are tried again, for up to a minute without progress. */
  resume?: Resume | undefined;
  /** A connection that gives no byte for this long counts as cut; 0 turns it off. @defaultValue 45,000 with `resume`, else 0 */
  silenceMs?: number | undefined;
}

/** The records of one chunk, or a change of the connection. */
export type ReadBatch = RunOutputRecord[] | "reconnecting" | "reconnected";

/** How long a source that stays open after the run's last record is watched for the records of another run. */
const WAIT_FOR_END_MS = 1000;

/** Reads one run up to its `completed` or `error`, over as many connections as it takes. */
export function readBatches(source: RunOutputSource, options: ReadOptions) {
  const { maxLineLength, silenceMs, resume, signal } = checkOptions(options);
  const connection = new Connection(source, silenceMs);
  let hasLeft = false;

  function stop(): void {
    signal?.removeEventListener("abort", stop);
    connection.stop(signal?.reason);
  }
  if (signal?.aborted) stop();
  else signal?.addEventListener("abort", stop);

  async function* batches(): AsyncGenerator<ReadBatch, void> {
    try {
      let parser = new RecordParser(maxLineLength, connection.after ?? 0);
      for (;;) {
        const chunk = await connection.read();
        const { records, error } = parser.take(chunk);
        if (parser.hasEnded) {
          if (error) throw error;
          if (chunk !== undefined) await refuseFurtherRuns(connection, parser);
          yield records;
          return;
        }
        if (records.length > 0) {
          connection.noteProgress();
          yield records;
        }
        if (error) throw error;
        if (chunk === undefined) parser = yield* reconnect(parser);
      }
    } catch (thrown) {
      if (!hasLeft) throw thrown;
    } finally {
      stop();
    }
  }

  /** Opens the next connection after a cut, and returns the parser that goes on with it. */
  async function* reconnect({ known }: RecordParser): AsyncGenerator<ReadBatch, RecordParser> {
    if (!resume) throw truncated(connection.cause);
    yield "reconnecting";
    const isReopened = await connection.reopen(resume, known);
    if (!isReopened) throw truncated(connection.cause);
    yield "reconnected";
    return new RecordParser(maxLineLength, connection.after ?? known, known);
  }

  return {
    batches: batches(),
    onLeave(method: "return" | "throw"): void {
      hasLeft = method === "return";
      stop();
    },
  };
}

function checkOptions(options: ReadOptions) {
  const { maxLineLength = 64 * 2 ** 20, signal, resume } = options;
  const { silenceMs = resume ? 45_000 : 0 } = options;
  if (!(maxLineLength >= 1)) throw new RangeError(`maxLineLength must be at least 1, not ${maxLineLength}.`);
  if (!(silenceMs >= 0 && silenceMs <= MAX_DELAY_MS)) {
    throw new RangeError(`silenceMs must be a number from 0 to ${MAX_DELAY_MS}, not ${silenceMs}.`);
  }
  if (resume !== undefined && typeof resume !== "function") throw new TypeError("resume must be a function.");
  return { maxLineLength, silenceMs, resume, signal };
}

/** Reads on to the source's end, since in a file of several runs the first ending would pass for that of them all. */
async function refuseFurtherRuns(connection: Connection, parser: RecordParser): Promise<void> {
  const deadline = Date.now() + WAIT_FOR_END_MS;
  for (let leftMs = WAIT_FOR_END_MS; leftMs > 0; leftMs = deadline - Date.now()) {
    const chunk = await connection.readRest(leftMs);
    const { error } = parser.take(chunk);
    if (error) throw error;
    if (chunk === undefined) return;
  }
}

function truncated(cause: unknown): RunOutputError {
  const reason = (cause as Error | undefined)?.message;
  const ending = reason ? `: ${reason}` : ".";
  return new RunOutputError("truncated", `The output ended before the run's last line${ending}`, { cause });
}
