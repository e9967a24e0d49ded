// Decides what a failed model request costs the chat, from its status and from what was new in it.
import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem } from "@openai/agents";
import { providerFailureOf } from "../../sdk/error-codes.js";
import { readResult } from "../../sdk/tools/tool-items.js";
import type { Blame, Step, Turn } from "../turns/facts.js";
import { cutText, hasExtras, isMessageUsable, isResult } from "./history.js";

/** These say that the provider is busy, down or not ours to use, and nothing about the request's content. */
const OUTAGE_STATUSES = new Set([401, 403, 404, 408, 429]);
/** The system's codes for a connection that was never made. No provider has seen that request. */
const NO_CONNECTION =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

/**
 * Blames a failed request on what no model had answered before it. The last of the turns is the one that failed.
 * @param isRejected the provider has refused the request itself, so the newest part gets no second chance.
 */
export function blameFor(turns: Turn[], isRejected: boolean): Blame {
  const setAside = new Set(turns.flatMap((turn) => turn.setAside));
  const suspected = new Set(turns.flatMap((turn) => turn.suspects));
  let untried: string[] = [];
  for (const turn of turns) {
    if (turn.runs.length === 0 && !turn.view && hasExtras(turn)) untried.push(`${turn.number}+`);
    const before = untried;
    const filtered: string[] = [];
    if (turn.message && isMessageUsable(turn)) untried = [...untried, `${turn.number}`];
    for (const [index, step] of turn.steps.entries()) {
      // An answer that was appended shows nothing of what this model takes.
      if (step.items || cutText(turn, step)) untried = turn.runs.length > 0 ? [] : before;
      const hasPageResult = index === turn.steps.length - 1 && turn.asked?.results;
      if (hasPageResult || isResult(step.items?.at(-1)))
        (turn.steps[index + 1]?.isFiltered ? filtered : untried).push(`${turn.number}.${index}`);
    }
    // What a handoff's filter kept from the model is first sent in the next turn.
    if (turn !== turns.at(-1)) untried = [...filtered, ...untried];
  }
  untried = untried.filter((name) => !setAside.has(name));
  const isCertain = (name: string) => suspected.has(name) || (isRejected && name === untried.at(-1));
  return { suspects: untried.filter((name) => !isCertain(name)), setAside: untried.filter(isCertain) };
}

/** Returns whether a request lacks any of this step's results. One whose call it lacks is not sent either. */
export function lacksResults(step: Step | undefined, input: AgentInputItem[]): boolean {
  const isSent = (result: AgentInputItem) =>
    input.findLast(
      (item) => item.type === result.type && isDeepStrictEqual(readResult(item), readResult(result)),
    );
  const lacksCall = (result: AgentInputItem) =>
    result.type === "function_call_result" &&
    !input.findLast((item) => item.type === "function_call" && item.callId === result.callId);
  return step?.items?.some((item) => isResult(item) && (!isSent(item) || lacksCall(item))) ?? false;
}

/** Returns whether a request has failed for a reason that has nothing to do with its content. */
export function isOutage(error: Error): boolean {
  const status = providerFailureOf(error)?.status;
  if (status !== undefined) return status >= 502 || OUTAGE_STATUSES.has(status);
  let cause: { code?: unknown; cause?: unknown; lastError?: unknown } | undefined = error;
  for (let depth = 0; cause && depth < 10; depth++) {
    if (NO_CONNECTION.test(String(cause.code))) return true;
    cause = (cause.lastError ?? cause.cause) as typeof cause;
  }
  return false;
}
