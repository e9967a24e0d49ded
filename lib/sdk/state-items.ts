import { setImmediate as nextLoopTurn } from "node:timers/promises";
import type { AgentInputItem, RunItem, RunMessageOutputItem, RunToolApprovalItem } from "@openai/agents";
import type { ResumedBoundary } from "../wire/records.js";
import { nameOf, type ToolCall } from "../wire/tool-calls.js";
import { codeOf } from "./error-codes.js";
import type { StreamedRun } from "./events.js";
import { isAssistantMessage, phaseOf, textOf } from "./models/messages.js";
import { decisionOn, finishedCallItems, latestItems, latestToolCalls } from "./private-members.js";
import type { RunTranslator } from "./run-translator.js";
import { markBrowserCall, readInterruption } from "./tools/browser-calls.js";
import { checkErrorMessage } from "./tools/stock-messages.js";
import { identify, isMcpMessage, readCall, readResult } from "./tools/tool-items.js";
import type { ToolTracker } from "./tools/tool-tracker.js";

/**
 * Fills the gaps in a run's stream from its state. No single source has everything: the stream lacks what came
 * before a resume and drops its queue on an abort, and a handoff's input filter erases items from `newItems`.
 */
export class StateItems {
  /** The items that the run had when we began to read it: from before a pause, or because we began late. */
  readonly atStart: RunItem[];
  readonly #result: StreamedRun;
  /** The run goes on from a pause, so `atStart` has been reported as part of an earlier run. */
  #isResumed: boolean;
  /** The events that waited in the stream at our start are read, so whatever of `atStart` they lacked came before a pause. */
  #hasReadBacklog = false;
  readonly #interruptions: RunToolApprovalItem[];
  /** The run had been cancelled or had failed before we began to read it, so its stream gives nothing. */
  readonly #hadStoppedAtStart: boolean;

  constructor(result: StreamedRun) {
    this.#result = result;
    this.atStart = itemsInState(result);
    this.#interruptions = result.interruptions;
    this.#isResumed = this.#interruptions.length > 0;
    this.#hadStoppedAtStart = result.cancelled || result.error !== null;
    if (this.atStart.length === 0 || this.#hadStoppedAtStart) return;
    void nextLoopTurn().then(() => {
      this.#hasReadBacklog = !result.cancelled;
    });
  }

  /**
   * Comes before the first read of the stream. If the run goes on from a pause, this announces that, and hands the
   * calls that were left open to the tracker.
   */
  async resumeCalls(translator: RunTranslator): Promise<void> {
    const { completed, runContext, state } = this.#result;
    const checking = checkErrorMessage(state.currentAgent, runContext);
    if (this.#isResumed) {
      // A run that has already come to a pause of its own also has interruptions, but it is over.
      // `completed` wins the race only if it has settled by now.
      const isGoing = await Promise.race([completed, true]).catch(() => false);
      this.#isResumed = isGoing === true || this.#hadStoppedAtStart;
    }
    if (this.#isResumed) this.#announceResume(translator);
    if (checking) await checking;
  }

  #announceResume({ tools, hold }: RunTranslator): void {
    // The agent that asked may be a sub-agent, whose stream says nothing until the approved tool is done.
    for (const { agent } of this.#interruptions) tools.follow(agent);
    const interruptions = this.#interruptions.map((request) => {
      const call = readInterruption(request) as ToolCall;
      return { ...call, approved: decisionOn(this.#result, request, call.callId) };
    });
    const decisions = new Map(interruptions.map(({ callId, approved }) => [callId, approved]));

    const { open, finished } = sortCalls(this.atStart);
    for (const { item, call } of finished) tools.noteFinished(item, call);
    const resumed = resumedCalls(this.#result, open);
    const boundary: ResumedBoundary = {
      type: "resumed",
      finished: finished.map(({ call }) => call.callId),
      // A call that asked nothing itself is a sub-agent's, which goes on whatever was decided inside it.
      running: resumed.map(({ name }) => name).filter(({ callId }) => !decisions.has(callId)),
      interruptions,
    };
    hold.add(boundary);

    for (const { item, toolCall, name } of resumed) {
      const goesOn = !decisions.has(name.callId) || decisions.get(name.callId) === true;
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
  recoverLost(translator: RunTranslator, error: Error): void {
    const { model, tools } = translator;
    const hasLostBacklog = this.#hasLostBacklog();
    const fromEarlierRun = hasLostBacklog ? [] : this.atStart;
    const known = new Set([...fromEarlierRun, ...tools.reported.keys()].map(identify));
    const emitsText = hasLostBacklog && codeOf(error) !== "guardrail_tripped";
    const items = new Set([...itemsInState(this.#result), ...latestItems(this.#result)]);

    let messageCount = 0;
    for (const item of items) {
      if (isAssistantMessage(item.rawItem)) {
        messageCount++;
        if (emitsText && messageCount > model.messageCount) {
          recoverMessage(translator, item as RunMessageOutputItem);
        }
      } else if (!known.has(identify(item))) {
        known.add(identify(item));
        tools.add(item);
      }
    }

    if (!hasLostBacklog) return;
    const lostResponses = this.#result.rawResponses.slice(model.responseCount);
    for (const { usage } of lostResponses) model.recoverResponse(usage);
  }

  /** Returns whether the stream has dropped the events from before we began to read it. */
  #hasLostBacklog(): boolean {
    if (this.#isResumed) return false;
    return this.#hadStoppedAtStart || (this.#result.cancelled && !this.#hasReadBacklog);
  }
}

function recoverMessage(translator: RunTranslator, item: RunMessageOutputItem): void {
  translator.speaker = item.agent;
  translator.model.recoverMessage(textOf(item.rawItem), phaseOf(item.rawItem));
}

/** Sorts the calls among `items` into those with no result, by call id, and those with one, each with its result. */
function sortCalls(items: RunItem[]) {
  const open = new Map<string | undefined, RunItem>();
  const finished: { item: RunItem; call: ToolCall }[] = [];
  for (const item of items) {
    const raw = item.rawItem as AgentInputItem;
    if (item.type === "tool_call_item") open.set(readCall(raw)?.callId, item);
    const call = readResult(raw)?.call;
    if (!call || !open.has(call.callId)) continue;
    open.delete(call.callId);
    if (!isMcpMessage(raw)) finished.push({ item, call });
  }
  return { open, finished };
}

/** Returns the open calls that the SDK takes up again, each with the object that its hooks will be given. */
function resumedCalls(result: StreamedRun, open: Map<string | undefined, RunItem>) {
  return latestToolCalls(result).flatMap((toolCall) => {
    const item = open.get((toolCall as { callId: string }).callId);
    if (item?.type !== "tool_call_item") return [];
    const call = readCall(item.rawItem as AgentInputItem) as ToolCall;
    return { item, toolCall, name: nameOf(markBrowserCall(call, item.agent)) };
  });
}

/** `newItems`, led by the finished calls that a filter erased from it. */
function itemsInState(result: StreamedRun): RunItem[] {
  const kept = new Set(result.newItems.map(identify));
  const erased = finishedCallItems(result).filter((item) => !kept.has(identify(item)));
  return [...erased, ...result.newItems];
}
