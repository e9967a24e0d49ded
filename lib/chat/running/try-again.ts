// Tries a turn again with less of its history, for as long as that history may be why its first request fails.
import type { AgentInputItem } from "@openai/agents";
import type { Ending } from "../../run/outcome.js";
import { codeOf, failureKindOf, providerFailureOf } from "../../sdk/error-codes.js";
import { toError } from "../../sdk/errors.js";
import type { Failure } from "../history/left-out.js";
import type { Tries } from "../history/tries.js";
import type { Lease } from "../journal/lease.js";
import type { Delivery } from "./delivery.js";

/** What it takes to try a turn again. */
export interface TryContext {
  lease: Lease;
  delivery: Delivery;
  tries: Tries;
  start(input: AgentInputItem[]): Promise<void>;
}

/**
 * Follows a run whose latest try has started. It never rejects.
 * @param firstEnding how the first try ended, if the latest is a later one.
 * @returns the run's ending, once no further try follows and the turn has all its facts but its end.
 */
export async function tryUntilAnswered(context: TryContext, firstEnding?: Ending): Promise<Ending> {
  const { delivery } = context;
  const ending = await delivery.latestTry.run.ended;
  const first = firstEnding ?? ending;
  const failure = failureOf(ending);
  const isUnanswered = delivery.latestTry.recorder.isUnanswered(ending);

  if (failure && isUnanswered) {
    // This recurses because a loop would keep this try's error during the next, and an error can hold its whole request.
    const hasStarted = await startNext(failure, context);
    if (hasStarted) return tryUntilAnswered(context, first);
    const halted = delivery.haltBetweenTries();
    return conclude(context, halted ?? first, failureOf(first));
  }
  // An outage hides whether a later try would have helped, so the turn fails as it would have without that try.
  const isOutage = isUnanswered && ending.status === "failed" && failureKindOf(ending.error) !== undefined;
  return isOutage ? conclude(context, first, failureOf(first)) : conclude(context, ending, failure);
}

/** Adds the run's last facts before its end, and returns `ending`. */
function conclude({ delivery, lease }: TryContext, ending: Ending, failure: Failure | undefined): Ending {
  delivery.latestTry.recorder.noteEnding(ending);
  if (failure) lease.add({ type: "request_failed", ...failure });
  return ending;
}

/** Starts the try that follows a failed one. Resolves with false if there is none, or the run was halted meanwhile. */
async function startNext(failure: Failure, { lease, delivery, tries, start }: TryContext): Promise<boolean> {
  delivery.latestTry.recorder.noteInputChecked();
  // Each try is a run of its own in the log, under the same id, so their records must not mix.
  await delivery.latestTry.logged;
  try {
    const input = await tries.after(failure);
    if (!input) return false;
    // If the process dies now, the next turn finds the message checked. A write also finds another instance's Stop.
    await lease.save();
    if (delivery.isHalted) return false;
    await start(input);
    return true;
  } catch (thrown) {
    // A run that was halted first, as by a `delete`, ends on that.
    if (!delivery.isHalted) delivery.fail(toError(thrown));
    return false;
  }
}

/** Returns how a run's last model request failed, if what it held may be the cause. */
function failureOf(ending: Ending): Failure | undefined {
  if (ending.status === "completed") {
    // A model that breaks off its answer for its content is likely to refuse the next request outright.
    return ending.event.finishReason === "content_filter" ? { kind: "refusal" } : undefined;
  }
  if (codeOf(ending.error) === "refused") return { kind: "refusal" };
  const kind = failureKindOf(ending.error);
  if (kind === undefined || kind === "outage" || kind === "account") return undefined;
  const { status, code } = providerFailureOf(ending.error) ?? {};
  return { kind, status, code };
}
