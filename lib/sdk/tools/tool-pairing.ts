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

/** Run items that look like calls inside: handoffs, and the approval that repeats its call. */
const NOT_TOOLS = new Set(["handoff_call_item", "handoff_output_item", "tool_approval_item"]);
/** A hosted call that was left with one of these may come once more, with its result. */
const UNSETTLED = new Set<unknown>(["in_progress", "searching", "interpreting", "generating", "calling"]);

/** Each finished call's result item. It is the `rawItem` of the call's `tool_output`, and so links the two. */
export const resultItems = new WeakMap<ExtractedToolCall, object>();

/** What is open under one call id. */
interface OpenId<TProgress> {
  /** The calls that may yet get an output, oldest first, each with the name of the agent that made it. */
  waiting: { entry: ExtractedToolCall; agent: string | undefined }[];
  /** Follows the call that is under way, from before its item exists. */
  progress?: TProgress | undefined;
}

/** The table of a run's open calls. It matches outputs to calls, one item at a time. */
export class ToolPairing<TProgress = never> {
  /** Every call so far, in call order. */
  readonly calls: ExtractedToolCall[] = [];
  readonly #open = new Map<string, OpenId<TProgress>>();
  readonly #handoffs = new Set<string>();

  /** What follows each call that is under way. */
  get underWay(): TProgress[] {
    return [...this.#open.values()].flatMap(({ progress }) => progress ?? []);
  }

  /** Returns what follows a call, if it is under way. */
  progressOf(name: ToolCallName): TProgress | undefined {
    return this.#open.get(idOf(name))?.progress;
  }

  /** Sets what follows a call, or with `undefined` says that it is no longer under way. */
  setProgress(name: ToolCallName, progress: TProgress | undefined): void {
    this.#update(idOf(name), (open) => Object.assign(open, { progress }));
  }

  /**
   * Takes the next item and returns the events that it amounts to. A hosted call gives two.
   * @param knownStatus overrules what the item says.
   */
  add(item: AgentInputItem | RunItem, knownStatus?: ToolStatus): (ToolCallEvent | ToolOutputEvent)[] {
    const rawItem = ("rawItem" in item ? item.rawItem : item) as AgentInputItem;
    const agent = "agent" in item ? item.agent.name : undefined;
    const named = readCall(rawItem);
    const call = named && markIn(item, named);
    if (call && item.type === "handoff_call_item") this.#handoffs.add(`${agent}\n${call.callId}`);
    if (NOT_TOOLS.has(item.type ?? "") || isMcpMessage(rawItem)) return [];
    const events: (ToolCallEvent | ToolOutputEvent)[] = [];

    const isRepeat =
      call?.kind === "hosted" && this.#open.get(idOf(call))?.waiting.some((open) => open.agent === agent);
    if (call && !isRepeat) {
      this.#wait(this.#record(call), agent);
      events.push({ type: "tool_call", item: { ...call, rawItem } });
    }

    const result = readResult(rawItem);
    if (!result || isPlaceholder(rawItem, result.output)) return events;
    const waiting = this.#close(result.call, agent);
    // Of several handoffs at once the SDK takes one, and answers the others as if they were tools.
    if (!waiting && this.#handoffs.has(`${agent}\n${result.call.callId}`)) return events;

    const entry = waiting ?? this.#record(markIn(item, result.call));
    const output = item.type === "tool_call_output_item" ? item.output : result.output;
    const status = knownStatus ?? statusOf(item, rawItem, result.output);
    Object.assign(entry, { hasOutput: true }, output !== undefined && { output }, status && { status });
    resultItems.set(entry, rawItem);
    if (rawItem.type === "hosted_tool_call" && rawItem.id && UNSETTLED.has(rawItem.status)) {
      this.#wait(entry, agent);
    }
    if (isRepeat && output === undefined) return events;
    const described = { ...nameOf(entry), arguments: entry.arguments, rawItem };
    return [...events, { type: "tool_output", item: described, output, status: status ?? "ok" }];
  }

  #record(call: ToolCall): ExtractedToolCall {
    const entry = { ...call, hasOutput: false };
    this.calls.push(entry);
    return entry;
  }

  #wait(entry: ExtractedToolCall, agent: string | undefined): void {
    this.#update(queueOf(entry), ({ waiting }) => waiting.push({ entry, agent }));
  }

  #close(result: ToolCall, agent: string | undefined): ExtractedToolCall | undefined {
    return this.#update(queueOf(result), ({ waiting }) => {
      const exact = waiting.findIndex((open) => open.agent === agent && open.entry.callId === result.callId);
      const index = exact >= 0 ? exact : waiting.findIndex((open) => open.agent === agent);
      return index >= 0 ? waiting.splice(index, 1)[0]?.entry : undefined;
    });
  }

  #update<T>(id: string, change: (open: OpenId<TProgress>) => T): T {
    const open = this.#open.get(id) ?? { waiting: [] };
    const changed = change(open);
    if (open.progress || open.waiting.length > 0) this.#open.set(id, open);
    else this.#open.delete(id);
    return changed;
  }
}

/** Only a run item has its agent, and so can show that a call is the browser's. */
function markIn(item: AgentInputItem | RunItem, call: ToolCall): ToolCall {
  return item.type === "tool_call_item" || item.type === "tool_call_output_item"
    ? markBrowserCall(call, item.agent)
    : call;
}

function idOf({ kind, callId }: ToolCallName): string {
  return `${kind}\n${callId}`;
}

/** A search that the server ran shares no id with its output, so searches wait in one queue. */
function queueOf(name: ToolCallName): string {
  return name.kind === "tool_search" ? name.kind : idOf(name);
}
