// What a new turn takes over from the turn that it follows, or from the one that it regenerates.
import type { AgentInputItem } from "@openai/agents";
import { readCall, readResult } from "../../sdk/tools/tool-items.js";
import type { Fact, Step, Turn } from "../turns/facts.js";
import { keptLines, viewOf } from "../turns/turn-lines.js";
import { hasRun, isMessageUsable, stepItems } from "./items.js";
import { allOf, isEmpty, type LeftOut } from "./left-out.js";

/**
 * Returns the facts that go between a turn's start and its first run.
 * @param regenerated the turn whose message this one has again. An edit takes over nothing from the turn that it replaces.
 */
export function factsTakenOver(parent: Turn | undefined, regenerated: Turn | undefined): Fact[] {
  const kept = regenerated ? keptFacts(regenerated) : [];
  if (!regenerated || regenerated.parent !== parent?.number) {
    return [...leftOutFacts(parent?.leftOut), ...kept];
  }

  // What the regenerated turn found out about the turns before it still holds. Its own parts get a new chance, since
  // this turn has another number.
  const facts = leftOutFacts(regenerated.leftOut);
  if (regenerated.answered || regenerated.isEarlierAccepted) facts.push({ type: "earlier_accepted" });
  return [...facts, ...kept];
}

function leftOutFacts(leftOut: LeftOut | undefined): Fact[] {
  return leftOut && !isEmpty(allOf(leftOut)) ? [{ type: "left_out", ...leftOut }] : [];
}

/** A regenerate takes over the calls that have run, with their real results, so that a payment is not made again. */
function keptFacts(regenerated: Turn): Fact[] {
  const steps = keptSteps(regenerated);
  const callIds = new Set(steps.flat().map((item) => readCall(item)?.callId));
  const facts: Fact[] = isMessageUsable(regenerated) ? [{ type: "checked" }] : [];
  for (const items of steps) facts.push({ type: "step" }, { type: "items", items });
  const lines = viewOf(regenerated).parts.flatMap((part) => keptLines(part, callIds));
  facts.push({ type: "sent", lines });
  return facts;
}

/** Returns the items of each step up to the last call that has run, or may have. */
function keptSteps(turn: Turn): AgentInputItem[][] {
  const steps = turn.steps.map((_, index) => stepItems(turn, index));
  const last = steps.findLastIndex((items, index) =>
    items.some((item) => mustBeKept(item, turn.steps[index] as Step)),
  );
  const lastItems = steps[last];
  if (!lastItems) return [];
  const upToLastResult = lastItems.slice(0, lastItems.findLastIndex(readResult) + 1);
  return [...steps.slice(0, last), upToLastResult];
}

/** A generated picture is part of the answer that the user wants again. */
function mustBeKept(item: AgentInputItem, step: Step): boolean {
  return hasRun(item, step) && readCall(item)?.name !== "image_generation_call";
}
