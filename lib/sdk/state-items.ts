import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentInputItem, RunItem, RunToolApprovalItem } from "@openai/agents";
import type { ResumedBoundary } from "../wire/records.js";
import { nameOf, type ToolCall } from "../wire/tool-calls.js";
import { codeOf } from "./error-codes.js";
import type { StreamedRun } from "./events.js";
import { isAssistantMessage, textOf } from "./models/messages.js";
import { decisionOn, finishedCallItems, latestItems, latestToolCalls } from "./private-members.js";
import type { RunTranslator } from "./run-translator.js";
import type { SpendMeter } from "./spend-meter.js";
import { markBrowserCall, readInterruption } from "./tools/browser-calls.js";
import { identify, isMcpMessage, readCall, readResult } from "./tools/tool-items.js";
import type { ToolTracker } from "./tools/tool-tracker.js";

/**
 * Fills the gaps in a run's stream from its state. No single source has everything: the stream lacks what came
 * before a resume and drops its queue on an abort, and a handoff's input filter erases items from `newItems`.
 */
export class StateItems {
  /** The items that the run had when it was adapted: from before a pause, or because it was adapted late. */
  readonly atStart: RunItem[];
  readonly #result: StreamedRun;
  /** The run goes on from a pause, so `atStart` has been reported by the adapter of an earlier run. */
  #isResumed: boolean;
  /** The stream's backlog has been read whole, so whatever of `atStart` it lacked came before a pause. */
  #hasReadBacklog = false;
  readonly #interruptions: RunToolApprovalItem[];
  readonly #wasDead: boolean;

  constructor(result: StreamedRun) {
    this.#result = result;
    this.atStart = itemsInState(result);
    this.#interruptions = result.interruptions;
    this.#isResumed = this.#interruptions.length > 0;
    this.#wasDead = result.cancelled || result.error !== null;
    if (this.atStart.length === 0 || this.#wasDead) return;
    void nextTurn().then(() => {
      this.#hasReadBacklog = !result.cancelled;
    });
  }

  /** Announces that the run goes on from a pause, and hands the calls that were left open to the tracker. */
  async resumeCalls({ tools, hold }: RunTranslator): Promise<void> {
    if (!this.#isResumed) return;
    // A run that has already come to a pause of its own also has interruptions, but it is over.
    const isGoing = await Promise.race([this.#result.completed, true]).catch(() => false);
    this.#isResumed = Boolean(isGoing) || this.#wasDead;
    if (!this.#isResumed) return;

    const boundary: ResumedBoundary = { type: "resumed", finished: [], running: [], interruptions: [] };
    const asked = new Map<string, boolean | undefined>();
    for (const request of this.#interruptions) {
      // The agent that asked may be a sub-agent, whose stream says nothing until the approved tool is done.
      tools.follow(request.agent);
      const call = readInterruption(request) as ToolCall;
      asked.set(call.callId, decisionOn(this.#result, request, call.callId));
      boundary.interruptions.push({ ...call, approved: asked.get(call.callId) });
    }
    const open = new Map<unknown, RunItem>();
    for (const item of this.atStart) {
      const raw = item.rawItem as AgentInputItem;
      if (item.type === "tool_call_item") open.set(readCall(raw)?.callId, item);
      const finished = readResult(raw)?.call;
      if (!finished || !open.delete(finished.callId) || isMcpMessage(raw)) continue;
      boundary.finished.push(finished.callId);
      tools.noteFinished(item, finished);
    }
    const resumed = latestToolCalls(this.#result).flatMap((toolCall) => {
      const item = open.get((toolCall as { callId: string }).callId);
      if (item?.type !== "tool_call_item") return [];
      const call = markBrowserCall(readCall(item.rawItem as AgentInputItem) as ToolCall, item.agent);
      return { item, toolCall, name: nameOf(call) };
    });
    // A call that asked nothing itself is a sub-agent's, which goes on whatever was decided inside it.
    boundary.running = resumed.map(({ name }) => name).filter(({ callId }) => !asked.has(callId));
    hold.add(boundary);
    for (const { item, toolCall, name } of resumed) {
      const goesOn = !asked.has(name.callId) || asked.get(name.callId) === true;
      tools.resume(item, name, toolCall, goesOn && !this.#result.cancelled);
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
  recoverLost(translator: RunTranslator, meter: SpendMeter, error: Error): void {
    const { model, tools } = translator;
    const { cancelled, rawResponses } = this.#result;
    const lostBacklog = !this.#isResumed && (this.#wasDead || (cancelled && !this.#hasReadBacklog));
    const earlier = lostBacklog ? [] : this.atStart.filter((item) => !tools.reported.has(item));
    const known = new Set([...earlier, ...tools.reported.keys()].map(identify));
    const emitsText = lostBacklog && codeOf(error) !== "guardrail_tripped";
    let messages = 0;
    for (const item of new Set([...itemsInState(this.#result), ...latestItems(this.#result)])) {
      if (isAssistantMessage(item.rawItem)) {
        if (!emitsText || ++messages <= model.messageCount) continue;
        if ("agent" in item) translator.speaker = item.agent;
        model.recoverMessage(textOf(item.rawItem));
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
function itemsInState(result: StreamedRun): RunItem[] {
  const kept = new Set(result.newItems.map(identify));
  return [...finishedCallItems(result).filter((item) => !kept.has(identify(item))), ...result.newItems];
}
