// Tries a turn again, with less of its history each time, while its first request fails for what it may hold.
import type { AgentInputItem } from "@openai/agents";
import type { Ending } from "../../run/outcome.js";
import { codeOf, failureKindOf, providerFailureOf } from "../../sdk/error-codes.js";
import { toError } from "../../sdk/errors.js";
import type { Failure } from "../history/left-out.js";
import type { Tries } from "../history/tries.js";
import type { Lease } from "../journal/lease.js";
import type { Delivery, Try } from "./delivery.js";

/** What it takes to try a turn again. */
export interface Trying {
  lease: Lease;
  delivery: Delivery;
  tries: Tries;
  start(input: AgentInputItem[]): Promise<Try>;
}

/** How a run ends. */
export interface Verdict {
  last: Try;
  ending: Ending;
}

/** Resolves once no further try follows, and the turn has all its facts but its end. It never rejects. */
export async function tryUntilAnswered(first: Try, trying: Trying): Promise<Verdict> {
  const firstEnding = await first.run.ended;
  let last = first;
  let ending = firstEnding;
  while (isWorthAnotherTry(last, ending)) {
    const next = await startNext(last, failureOf(ending) as Failure, trying);
    if (!next)
      return conclude(last, trying.delivery.haltedEnding() ?? firstEnding, failureOf(firstEnding), trying);
    last = next;
    ending = await next.run.ended;
  }
  // An outage hides whether a later try would have helped, so the turn fails as it would have without that try.
  const isHidden =
    ending.status === "failed" && failureKindOf(ending.error) && last.recorder.isUnanswered(ending);
  if (isHidden) ending = firstEnding;
  return conclude(last, ending, failureOf(ending), trying);
}

function isWorthAnotherTry({ recorder }: Try, ending: Ending): boolean {
  return failureOf(ending) !== undefined && recorder.isUnanswered(ending);
}

/** Resolves with the try that follows a failed one, unless there is none or the run has been halted meanwhile. */
async function startNext(failed: Try, failure: Failure, trying: Trying): Promise<Try | undefined> {
  const { lease, delivery, tries } = trying;
  failed.recorder.noteInputChecked();
  // Each try is a run of its own in the log, under the same id, so their records must not mix.
  await failed.logged;
  try {
    if (delivery.isHalted) return undefined;
    const input = await tries.after(failure);
    if (!input) return undefined;
    // If the process dies now, the next turn finds the message checked. A write also finds another instance's Stop.
    await lease.save();
    return delivery.isHalted ? undefined : await trying.start(input);
  } catch (thrown) {
    // What happens to a run that was halted first, as by a `delete`, is no news.
    if (!delivery.isHalted) delivery.fail(toError(thrown));
    return undefined;
  }
}

function conclude(last: Try, ending: Ending, failure: Failure | undefined, { lease }: Trying): Verdict {
  last.recorder.noteEnding(ending);
  if (failure) lease.add({ type: "request_failed", ...failure });
  return { last, ending };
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
