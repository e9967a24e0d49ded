import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentInputItem, RunItem } from "@openai/agents";
import { codeOf } from "./error-codes.js";
import type { StreamedRun } from "./events.js";
import { isAssistantMessage, textOf } from "./models/messages.js";
import {
  finishedCallItems,
  isApproved,
  latestItems,
  latestToolCalls,
  pausedInside,
} from "./private-members.js";
import type { RunTranslator } from "./run-translator.js";
import type { SpendMeter } from "./spend-meter.js";
import { identify, readCall, readResult } from "./tools/tool-items.js";
import type { ToolTracker } from "./tools/tool-tracker.js";

/**
 * Fills the gaps in a run's stream from its state. No single source has everything: the stream lacks what came
 * before a resume and drops its queue on an abort, and a handoff's input filter erases items from `newItems`.
 */
export class StoredItems {
  /** What the run had stored when it was adapted: from before a pause, or because it was adapted late. */
  readonly atStart: RunItem[];
  readonly #result: StreamedRun;
  /** The run goes on from a pause, so `atStart` has been reported by the adapter of an earlier run. */
  #isResumed: boolean;
  /** The stream's backlog has been read whole, so whatever of `atStart` it lacked came before a pause. */
  #hasReadBacklog = false;
  readonly #wasDead: boolean;

  constructor(result: StreamedRun) {
    this.#result = result;
    this.atStart = storedItems(result);
    this.#isResumed = result.interruptions.length > 0;
    this.#wasDead = result.cancelled || result.error !== null;
    if (this.atStart.length === 0 || this.#wasDead) return;
    void nextTurn().then(() => {
      this.#hasReadBacklog = !result.cancelled;
    });
  }

  /** Hands the calls that were left open at a pause to the tracker. */
  async resumeCalls(tools: ToolTracker): Promise<void> {
    // A run that has already come to a pause of its own also has interruptions, but it is over.
    const isGoing = await Promise.race([this.#result.completed, true]).catch(() => false);
    if (!isGoing && !this.#wasDead) this.#isResumed = false;
    if (!this.#isResumed) return;
    const { interruptions, cancelled } = this.#result;
    // The agent that asked may be a sub-agent, whose stream says nothing until the approved tool is done.
    for (const { agent } of interruptions) tools.follow(agent);
    const open = new Map<unknown, RunItem>();
    for (const item of this.atStart) {
      const raw = item.rawItem as AgentInputItem;
      if (item.type === "tool_call_item") open.set(readCall(raw)?.callId, item);
      else open.delete(readResult(raw)?.call.callId);
    }
    for (const toolCall of latestToolCalls(this.#result)) {
      const { callId } = toolCall as { callId: string };
      const item = open.get(callId);
      if (!item) continue;
      // A call that asked nothing itself is a sub-agent's, which goes on whatever was decided inside it.
      const request = interruptions.find((asked) => (asked.rawItem as { callId?: string }).callId === callId);
      const goesOn = !request || isApproved(this.#result, request, callId);
      tools.resume(item, toolCall, goesOn && !cancelled, pausedInside(this.#result, callId));
    }
  }

  /** After a handoff: emits the outputs that its input filter erased before they were streamed. */
  recoverFiltered(tools: ToolTracker): void {
    if (!tools.isBusy) return;
    for (const item of finishedCallItems(this.#result)) {
      if (item.type !== "tool_call_output_item") continue;
      const call = readResult(item.rawItem as AgentInputItem)?.call;
      if (call && tools.awaitsOutput(call, item.agent)) tools.add(item);
    }
  }

  /** After a failure: emits the messages and tool items that the run had but never streamed. */
  recoverLost({ model, tools }: RunTranslator, meter: SpendMeter, error: Error): void {
    const { cancelled, rawResponses } = this.#result;
    const lostBacklog = !this.#isResumed && (this.#wasDead || (cancelled && !this.#hasReadBacklog));
    const earlier = lostBacklog ? [] : this.atStart.filter((item) => !tools.reported.has(item));
    const known = new Set([...earlier, ...tools.reported.keys()].map(identify));
    const tellsText = lostBacklog && codeOf(error) !== "guardrail_tripped";
    let messages = 0;
    for (const item of new Set([...storedItems(this.#result), ...latestItems(this.#result)])) {
      if (isAssistantMessage(item.rawItem)) {
        if (tellsText && ++messages > model.messageCount) model.recoverMessage(textOf(item.rawItem));
      } else if (!known.has(identify(item))) {
        known.add(identify(item));
        tools.add(item);
      }
    }
    if (!lostBacklog) return;
    for (const { usage } of rawResponses.slice(model.responseCount)) meter.count(usage);
    model.responseCount = Math.max(model.responseCount, rawResponses.length);
  }
}

/** `newItems`, led by the finished calls that a filter erased from it. */
function storedItems(result: StreamedRun): RunItem[] {
  const kept = new Set(result.newItems.map(identify));
  return [...finishedCallItems(result).filter((item) => !kept.has(identify(item))), ...result.newItems];
}
