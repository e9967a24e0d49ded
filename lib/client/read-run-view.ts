import type { RunView, ViewError } from "../wire/view.js";
import { BadResumeError } from "./connection.js";
import { flatten } from "./flatten.js";
import { type ReadOptions, readBatches } from "./read-batches.js";
import { applyRecords, beginRun, failRun } from "./reduce-run.js";
import { RunOutputError } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";

/** Options of {@link readRunView}. */
export interface ViewOptions<TOutput = unknown> extends ReadOptions {
  /** The view to continue, such as the one that ended on `"approval_required"`. */
  from?: RunView<TOutput> | undefined;
}

/**
 * Reads one run, and yields a new view for each chunk that changes it.
 * It does not throw for a run that failed, was stopped or was cut: the last view says so.
 *
 * @typeParam TOutput the type of `structuredOutput`. It is not checked.
 */
export function readRunView<TOutput = unknown>(
  source: RunOutputSource,
  options: ViewOptions<TOutput> = {},
): AsyncGenerator<RunView<TOutput>, void> {
  const { batches, onLeave } = readBatches(source, options);

  async function* views(): AsyncGenerator<RunView[], void> {
    let view: RunView | undefined = options.from;
    try {
      for await (const batch of batches) {
        const before = view;
        view =
          typeof batch === "string"
            ? withConnection(beginRun(view), batch === "reconnecting")
            : applyRecords(view, batch);
        if (view !== before) yield [view];
      }
    } catch (thrown) {
      if (thrown instanceof BadResumeError) throw thrown;
      yield [failRun(view, describe(thrown))];
    }
  }

  return flatten(views(), { onLeave }) as AsyncGenerator<RunView<TOutput>, void>;
}

function withConnection({ reconnecting: _, ...view }: RunView, isReconnecting: boolean): RunView {
  return isReconnecting ? { ...view, reconnecting: true } : view;
}

/** Restates a reader's error for the person in front of the page. */
function describe(thrown: unknown): ViewError {
  // All else that the reader throws is the reason of the caller's abort.
  if (!(thrown instanceof RunOutputError)) return { code: "run_aborted", message: "The run was aborted." };
  const { code, status, message: detail } = thrown;
  if (code === "truncated") return { code, message: "The connection was lost." };
  if (code === "http_status") return { code, message: "The server could not answer.", status };
  if (status !== undefined) return { code, message: detail, status };
  return { code, message: "The answer could not be read.", detail };
}
