// Collects a run's own items, step by step. No single source has them all.
import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem, RunConfig, RunItem } from "@openai/agents";
import type { Run } from "../../run/run.js";
import { finishedCallItems, latestItems } from "../../sdk/private-members.js";
import { readResult } from "../../sdk/tools/tool-items.js";
import { isPlaceholder } from "../../sdk/tools/tool-status.js";
import { isResult } from "../history/items.js";
import type { Step, Turn } from "../turns/facts.js";

type IdPolicy = RunConfig["reasoningItemIdPolicy"];

/** Returns the function that gives the items which the run has added to the current step since its last call. */
export function itemCollector(
  { result, sdk }: Run,
  isResumed: boolean,
  policy: IdPolicy,
): (step: Step | undefined) => AgentInputItem[] {
  const taken = new Set(isResumed ? latestItems(result) : []);
  let reportedCount = 0;
  return (step) => {
    const reported = sdk.itemsFrom(reportedCount);
    reportedCount += reported.length;
    // The stream can lose part of a response to an abort, and a handoff's result to that handoff's input filter.
    const handoffs = finishedCallItems(result).filter(({ type }) => type === "handoff_output_item");
    const fresh: AgentInputItem[] = [];
    for (const item of [...latestItems(result), ...reported, ...handoffs]) {
      if (!taken.has(item) && belongsInHistory(item)) fresh.push(toInput(item, policy));
      taken.add(item);
    }
    return sdk.repair(withoutStrayResults(step, fresh));
  };
}

/** Returns a request's items without the reasoning that ended a response. OpenAI refuses it before another's items. */
export function withoutLooseReasoning({ steps }: Turn, input: AgentInputItem[]): AgentInputItem[] {
  const loose = steps.flatMap(({ items = [] }) => {
    const lastOutput = items.findLastIndex(({ type }) => type !== "reasoning");
    return items.slice(lastOutput + 1);
  });
  return input.filter((item) => !loose.some((reasoning) => isDeepStrictEqual(reasoning, item)));
}

/** Returns whether a request lacks any of this step's results. One whose call it lacks is not sent either. */
export function lacksResults(step: Step | undefined, input: AgentInputItem[]): boolean {
  const results = step?.items?.filter(isResult) ?? [];
  return results.some((result) => !hasResult(input, result) || lacksCall(input, result));
}

/** A step's results are near the end of a request, so this searches from there. */
function hasResult(input: AgentInputItem[], result: AgentInputItem): boolean {
  const isSame = (item: AgentInputItem) =>
    item.type === result.type && isDeepStrictEqual(readResult(item), readResult(result));
  return input.findLastIndex(isSame) >= 0;
}

function lacksCall(input: AgentInputItem[], result: AgentInputItem): boolean {
  if (result.type !== "function_call_result") return false;
  return input.findLastIndex((item) => item.type === "function_call" && item.callId === result.callId) < 0;
}

/** Returns a step's new items without the functions' results that answer none of its open calls. */
function withoutStrayResults(step: Step | undefined, items: AgentInputItem[]): AgentInputItem[] {
  const openCalls = new Set<string>();
  const stray = new Set<AgentInputItem>();
  for (const item of [...(step?.items ?? []), ...items]) {
    if (item.type === "function_call") openCalls.add(item.callId);
    if (item.type !== "function_call_result") continue;
    if (!openCalls.has(item.callId)) stray.add(item);
    openCalls.delete(item.callId);
  }
  return items.filter((item) => !stray.has(item));
}

/** A request for approval is no item of the model's, and the result that the SDK makes up for a cancelled call is none. */
function belongsInHistory(item: RunItem): boolean {
  const raw = item.rawItem as AgentInputItem;
  return item.type !== "tool_approval_item" && !isPlaceholder(raw, readResult(raw)?.output);
}

/** Returns a run item as the SDK would send it back. */
function toInput(item: RunItem, policy: IdPolicy): AgentInputItem {
  const raw = item.rawItem as AgentInputItem;
  const isOmitted = (key: string, value: unknown) =>
    key === "created_by" ||
    (key === "status" && value === null) ||
    (key === "id" && raw.type === "reasoning" && policy === "omit");
  const fields = Object.entries(raw).filter(([key, value]) => !isOmitted(key, value));
  return Object.fromEntries(fields) as AgentInputItem;
}
