// Collects a run's own items, step by step. No single source has them all.
import { isDeepStrictEqual } from "node:util";
import type { AgentInputItem, RunConfig, RunItem } from "@openai/agents";
import type { Run } from "../../run/run.js";
import { finishedCallItems, latestItems } from "../../sdk/private-members.js";
import { readResult } from "../../sdk/tools/tool-items.js";
import { isPlaceholder } from "../../sdk/tools/tool-status.js";
import type { Step, Turn } from "../turns/facts.js";

type IdPolicy = RunConfig["reasoningItemIdPolicy"];

/** Returns the function that gives the items which the run has added to the current step since its last call. */
export function itemCollector(
  { result, sdk }: Run,
  isResumed: boolean,
  policy: IdPolicy,
): (step: Step | undefined) => AgentInputItem[] {
  const taken = new Set(isResumed ? latestItems(result) : []);
  let count = 0;
  return (step) => {
    const reported = sdk.itemsFrom(count);
    count += reported.length;
    // The stream can lose part of a response to an abort, and a handoff's result to that handoff's input filter.
    const handoffs = finishedCallItems(result).filter(({ type }) => type === "handoff_output_item");
    const fresh = [...latestItems(result), ...reported, ...handoffs].filter(
      (item) => !taken.has(item) && taken.add(item),
    );
    return sdk.repair(
      withoutStrayResults(
        step,
        fresh.flatMap((item) => toInput(item, policy)),
      ),
    );
  };
}

/** Returns a step's new items without the functions' results that answer none of its open calls. */
function withoutStrayResults(step: Step | undefined, items: AgentInputItem[]): AgentInputItem[] {
  const open = new Set<string>();
  const belongs = (item: AgentInputItem) =>
    item.type === "function_call"
      ? open.add(item.callId)
      : item.type !== "function_call_result" || open.delete(item.callId);
  step?.items?.forEach(belongs);
  return items.filter(belongs);
}

/** Returns a request's items without the reasoning that ended a response. OpenAI refuses it before another's items. */
export function withoutLooseReasoning({ steps }: Turn, input: AgentInputItem[]): AgentInputItem[] {
  const loose = steps.flatMap(({ items = [] }) =>
    items.slice(items.findLastIndex(({ type }) => type !== "reasoning") + 1),
  );
  return input.filter((item) => !loose.some((each) => isDeepStrictEqual(each, item)));
}

/** Returns a run item as the SDK would send it back. The result that it makes up for a cancelled call is none. */
function toInput(item: RunItem, policy: IdPolicy): AgentInputItem | [] {
  const raw = item.rawItem as AgentInputItem;
  if (item.type === "tool_approval_item" || isPlaceholder(raw, readResult(raw)?.output)) return [];
  const isLeftOut = ([key, value]: [string, unknown]) =>
    key === "created_by" ||
    (key === "status" && value === null) ||
    (key === "id" && raw.type === "reasoning" && policy === "omit");
  return Object.fromEntries(Object.entries(raw).filter((field) => !isLeftOut(field))) as AgentInputItem;
}
