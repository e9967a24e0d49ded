import { onLeave } from "./on-leave.js";
import { type ReadOptions, readRunOutput } from "./read-run-output.js";
import { failRun, reduceRun } from "./reduce-run.js";
import { RunOutputError } from "./run-output-error.js";
import type { RunOutputSource } from "./source.js";
import type { RunView } from "./view.js";

/** Options of {@link readRunView}. */
export interface ViewOptions extends ReadOptions {
  /** The view to continue, such as the one that ended on `"approval_required"`. */
  from?: RunView;
}

/**
 * Reads one run, and yields a new view for each record that changes it.
 * It does not throw for a run that failed, was stopped or was cut: the last view says so.
 */
export function readRunView(
  source: RunOutputSource,
  options: ViewOptions = {},
): AsyncGenerator<RunView, void> {
  const records = readRunOutput(source, options);

  async function* views(): AsyncGenerator<RunView, void> {
    let view = options.from;
    for (;;) {
      let next: Awaited<ReturnType<typeof records.next>>;
      try {
        next = await records.next();
      } catch (thrown) {
        // All else that the reader throws is the reason of the caller's abort.
        const { code, message } =
          thrown instanceof RunOutputError
            ? thrown
            : { code: "run_aborted" as const, message: "The run was aborted." };
        yield failRun(view, { code, message });
        return;
      }
      if (next.done) return;
      const changed = reduceRun(view, next.value);
      if (changed !== view) yield changed;
      view = changed;
    }
  }

  return onLeave(views(), () => void records.return());
}
