import type { ErrorRecord, RunOutputRecord } from "../ndjson/records.js";
import { LineParser } from "./line-parser.js";
import { RunOutputError } from "./run-output-error.js";
import { openSource, type RunOutputSource } from "./source.js";

/** Options of {@link readRunOutput}. */
export interface ReadOptions {
  /** The longest line to accept, in characters. @defaultValue 64 Mi */
  maxLineLength?: number;
}

/** What `readRunOutput` yields: every record but `error`, which it throws. */
export type ReadRecord = Exclude<RunOutputRecord, ErrorRecord>;

/**
 * Reads one run's NDJSON and yields its records, up to and including `completed`.
 * Any other ending throws a {@link RunOutputError}, except that your own abort stays an `AbortError`.
 * Leaving the loop cancels the source.
 */
export function readRunOutput(
  source: RunOutputSource,
  { maxLineLength = 64 * 2 ** 20 }: ReadOptions = {},
): AsyncGenerator<ReadRecord, void> {
  if (!(maxLineLength >= 1)) throw new RangeError(`maxLineLength must be at least 1, not ${maxLineLength}.`);
  const parser = new LineParser(maxLineLength);
  const chunks = openSource(source);
  let cancelled = false;
  const cancel = (): void => {
    if (!cancelled) chunks.cancel().catch(() => {});
    cancelled = true;
  };

  async function* records(): AsyncGenerator<ReadRecord, void> {
    try {
      let next: { done?: boolean; value?: Uint8Array | string; cause?: unknown };
      do {
        next = await chunks.read().catch((cause) => ({ done: true, cause }));
        if (cancelled) return;
        for (const line of next.done ? parser.end() : parser.split(next.value)) {
          const record = parser.parse(line);
          if (record?.type === "error") throw fromErrorLine(record);
          if (record) yield record;
          if (record?.type === "completed") return;
        }
      } while (!next.done);
      throw fromEarlyEnd(next.cause);
    } finally {
      cancel();
    }
  }

  const generator = records();
  // A generator's own return() waits behind a pending next(), and skips the `finally` of one not yet started.
  const finish = generator.return.bind(generator);
  generator.return = (value) => {
    cancel();
    return finish(value);
  };
  return generator;
}

function fromErrorLine({ error }: Partial<ErrorRecord>): RunOutputError {
  const { code, message } = error ?? {};
  return new RunOutputError(
    typeof code === "string" ? code : "run_failed",
    typeof message === "string" ? message : "The run failed.",
  );
}

function fromEarlyEnd(cause: unknown): unknown {
  const { name, message } = (cause ?? {}) as Partial<Error>;
  if (cause instanceof RunOutputError || name === "AbortError" || name === "TimeoutError") return cause;
  return new RunOutputError(
    "truncated",
    `The output ended before the run's last line${message ? `: ${message}` : "."}`,
    { cause },
  );
}
