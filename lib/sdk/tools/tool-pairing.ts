import type { AgentInputItem, RunItem } from "@openai/agents";
import {
  type ExtractedToolCall,
  nameOf,
  type ToolCall,
  type ToolCallName,
  type ToolStatus,
} from "../../wire/tool-calls.js";
import type { ToolCallEvent, ToolOutputEvent } from "../events.js";
import { markBrowserCall } from "./browser-calls.js";
import { isMcpMessage, readCall, readResult } from "./tool-items.js";
import { isPlaceholder, statusOf } from "./tool-status.js";

type Item = AgentInputItem | RunItem;

/** Run items that look like calls inside: handoffs, and the approval that repeats its call. */
const NOT_TOOLS = new Set(["handoff_call_item", "handoff_output_item", "tool_approval_item"]);
/** The statuses of a hosted call that is still at work. */
const UNSETTLED = new Set<unknown>(["in_progress", "searching", "interpreting", "generating", "calling"]);

/** Each finished call's result item. It is the `rawItem` of the call's `tool_output`, and so links the two. */
export const resultItems = new WeakMap<ExtractedToolCall, object>();

/** A call that may yet get an output. */
interface WaitingCall {
  entry: ExtractedToolCall;
  /** The name of the agent that made it. A history item has none. */
  agent: string | undefined;
}

/**
 * The table of a run's open calls. It matches outputs to calls, one item at a time.
 * @typeParam TProgress what the user of the table keeps for each call that is under way, such as an `OpenCall`.
 */
export class ToolPairing<TProgress = never> {
  /** Every call so far, in call order. */
  readonly calls: ExtractedToolCall[] = [];
  /** By `queueOf`, oldest first. */
  readonly #waiting = new Map<string, WaitingCall[]>();
  /** By `idOf`: the progress of each call that is under way, from before its item exists. */
  readonly #progress = new Map<string, TProgress>();
  /** Each handoff's agent and call id. */
  readonly #handoffs = new Set<string>();

  /** The progress of each call that is under way. */
  get underWay(): TProgress[] {
    return [...this.#progress.values()];
  }

  /** Returns the progress of a call, if it is under way. */
  progressOf(name: ToolCallName): TProgress | undefined {
    return this.#progress.get(idOf(name));
  }

  /** Sets the progress of a call, or with `undefined` says that it is no longer under way. */
  setProgress(name: ToolCallName, progress: TProgress | undefined): void {
    if (progress === undefined) this.#progress.delete(idOf(name));
    else this.#progress.set(idOf(name), progress);
  }

  /**
   * Takes the next item and returns the events that it amounts to. A hosted call gives two.
   * @param knownStatus overrules what the item says.
   */
  add(item: Item, knownStatus?: ToolStatus): (ToolCallEvent | ToolOutputEvent)[] {
    const rawItem = rawItemOf(item);
    const agent = agentOf(item);
    const call = readCall(rawItem);
    if (call && item.type === "handoff_call_item") this.#handoffs.add(`${agent}\n${call.callId}`);
    if (NOT_TOOLS.has(item.type ?? "") || isMcpMessage(rawItem)) return [];

    const events: (ToolCallEvent | ToolOutputEvent)[] = [];
    const isRepeat = call?.kind === "hosted" && this.#isWaiting(call, agent);
    if (call && !isRepeat) {
      const marked = markIn(item, call);
      this.#wait(this.#record(marked), agent);
      events.push({ type: "tool_call", item: { ...marked, rawItem } });
    }

    const output = this.#addResult(item, knownStatus);
    const isNews = !isRepeat || output?.output !== undefined;
    if (output && isNews) events.push(output);
    return events;
  }

  /** If the item is a tool's result, gives it to its call and returns its event. */
  #addResult(item: Item, knownStatus: ToolStatus | undefined): ToolOutputEvent | undefined {
    const rawItem = rawItemOf(item);
    const result = readResult(rawItem);
    if (!result || isPlaceholder(rawItem, result.output)) return undefined;
    const agent = agentOf(item);
    const waiting = this.#takeWaiting(result.call, agent);
    // Of several handoffs at once the SDK takes one, and answers the others as if they were tools.
    if (!waiting && this.#handoffs.has(`${agent}\n${result.call.callId}`)) return undefined;

    const entry = waiting ?? this.#record(markIn(item, result.call));
    const output = item.type === "tool_call_output_item" ? item.output : result.output;
    const status = knownStatus ?? statusOf(item, rawItem, result.output);
    entry.hasOutput = true;
    if (output !== undefined) entry.output = output;
    if (status) entry.status = status;
    resultItems.set(entry, rawItem);
    if (mayComeAgain(rawItem)) this.#wait(entry, agent);

    const described = { ...nameOf(entry), arguments: entry.arguments, rawItem };
    return { type: "tool_output", item: described, output, status: status ?? "ok" };
  }

  #record(call: ToolCall): ExtractedToolCall {
    const entry = { ...call, hasOutput: false };
    this.calls.push(entry);
    return entry;
  }

  #isWaiting(name: ToolCallName, agent: string | undefined): boolean {
    const queue = this.#waiting.get(queueOf(name)) ?? [];
    return queue.some((waiting) => waiting.agent === agent);
  }

  #wait(entry: ExtractedToolCall, agent: string | undefined): void {
    const key = queueOf(entry);
    const queue = this.#waiting.get(key) ?? [];
    queue.push({ entry, agent });
    this.#waiting.set(key, queue);
  }

  /** Removes and returns the call that a result answers: the one with its id, or else its agent's oldest search. */
  #takeWaiting(result: ToolCallName, agent: string | undefined): ExtractedToolCall | undefined {
    const key = queueOf(result);
    const queue = this.#waiting.get(key) ?? [];
    const answered =
      queue.find((waiting) => waiting.agent === agent && waiting.entry.callId === result.callId) ??
      queue.find((waiting) => waiting.agent === agent);
    if (!answered) return undefined;
    queue.splice(queue.indexOf(answered), 1);
    if (queue.length === 0) this.#waiting.delete(key);
    return answered.entry;
  }
}

function rawItemOf(item: Item): AgentInputItem {
  return ("rawItem" in item ? item.rawItem : item) as AgentInputItem;
}

function agentOf(item: Item): string | undefined {
  return "agent" in item ? item.agent.name : undefined;
}

/** A hosted call that has not settled may come once more, with its result. */
function mayComeAgain(raw: AgentInputItem): boolean {
  return raw.type === "hosted_tool_call" && Boolean(raw.id) && UNSETTLED.has(raw.status);
}

/** Only a run item has its agent, and so can show that a call is the browser's. */
function markIn(item: Item, call: ToolCall): ToolCall {
  if (item.type !== "tool_call_item" && item.type !== "tool_call_output_item") return call;
  return markBrowserCall(call, item.agent);
}

function idOf({ kind, callId }: ToolCallName): string {
  return `${kind}\n${callId}`;
}

/** A search that the server ran shares no id with its output, so searches wait in one queue. */
function queueOf(name: ToolCallName): string {
  return name.kind === "tool_search" ? name.kind : idOf(name);
}
