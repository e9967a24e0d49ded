import type { ErrorRecord, RunOutputRecord } from "../wire/records.js";
import { flatten } from "./flatten.js";
import { type ReadOptions, readBatches } from "./read-batches.js";
import { RunOutputError, readErrorRecord } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";

/** What `readRunOutput` yields: every record but `error`, which it throws. */
export type ReadRecord<TOutput = unknown> = Exclude<RunOutputRecord<TOutput>, ErrorRecord>;

/**
 * Reads one run's NDJSON or server-sent events, and yields its records up to and including `completed`.
 * Any other ending throws a {@link RunOutputError}, except that your own abort keeps its reason.
 * So does an input that holds several runs. Leaving the loop cancels the source.
 *
 * @typeParam TOutput the type of `structuredOutput`. It is not checked.
 */
export function readRunOutput<TOutput = unknown>(
  source: RunOutputSource,
  options: ReadOptions = {},
): AsyncGenerator<ReadRecord<TOutput>, void> {
  const { batches, onLeave } = readBatches(source, options);

  async function* records(): AsyncGenerator<ReadRecord<TOutput>[], void> {
    for await (const batch of batches) {
      if (typeof batch === "string") continue;
      const last = batch.at(-1);
      if (last?.type !== "error") {
        yield batch as ReadRecord<TOutput>[];
        continue;
      }
      yield batch.slice(0, -1) as ReadRecord<TOutput>[];
      if (options.signal?.aborted) throw options.signal.reason;
      const { code, message, ...details } = readErrorRecord(last);
      throw new RunOutputError(code, message, details);
    }
  }

  return flatten(records(), { onLeave, signal: options.signal });
}
