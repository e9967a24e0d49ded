import type { AgentInputItem, RunItem } from "@openai/agents";
import { extractToolCalls, ToolPairing } from "./extract-tool-calls.js";
import type { ExtractedToolCall } from "./terms.js";
import { readCall, readResult } from "./tool-items.js";
import type { LiveEvent, StreamedRun } from "./types.js";

/**
 * One run's tool items. No single SDK source has them all: the stream lacks what came before a
 * resume and drops its queue on an abort, and a handoff's input filter erases items from `newItems`.
 */
export class ToolLedger {
  readonly #result: StreamedRun;
  readonly #emit: (event: LiveEvent) => void;
  readonly #pairing = new ToolPairing();
  readonly #earlier: RunItem[];
  readonly #live = new Set<RunItem>();

  constructor(result: StreamedRun, emit: (event: LiveEvent) => void) {
    this.#result = result;
    this.#emit = emit;
    // A run that is already dead will stream nothing, so all of its items are left to `recoverLost`.
    this.#earlier = result.cancelled || result.error !== null ? [] : storedItems(result);
    for (const item of this.#earlier) this.#pairing.add(item);
  }

  /** Takes an item from the stream and emits its events. */
  add(item: RunItem): void {
    if (this.#live.has(item)) return;
    this.#live.add(item);
    for (const event of this.#pairing.add(item)) this.#emit(event);
  }

  /** After a handoff: emits the outputs that its input filter erased before they were streamed. */
  recoverFiltered(): void {
    for (const { agent, call } of [...this.#pairing.open.values()].flat()) {
      const finished =
        agent && this.#result.state._completedToolInvocationEvidence.get(agent)?.get(call.callId);
      for (const item of finished?.items ?? []) {
        if (item.type === "tool_call_output_item") this.add(item);
      }
    }
  }

  /** After a failure: emits the items that the run stored but never streamed. */
  recoverLost(): void {
    const known = new Set([...this.#earlier, ...this.#live].map(identify));
    for (const item of storedItems(this.#result)) {
      if (!known.has(identify(item))) this.add(item);
    }
  }

  /** The run's calls so far, in call order. */
  toolCalls(): ExtractedToolCall[] {
    return extractToolCalls([...this.#earlier.filter((item) => !this.#live.has(item)), ...this.#live]);
  }
}

/** `newItems`, led by the finished calls that a filter erased from it. The state keeps those to refuse a replay. */
function storedItems({ newItems, state }: StreamedRun): RunItem[] {
  const kept = new Set(newItems.map(identify));
  const erased = [...state._completedToolInvocationEvidence.values()]
    .flatMap((byCallId) => [...byCallId.values()].flatMap(({ items }) => items))
    .filter((item) => !kept.has(identify(item)));
  return [...erased, ...newItems];
}

/** Filters and guardrails replace items with copies, so an item is known by what it stands for. */
function identify(item: RunItem): string {
  const raw = item.rawItem as AgentInputItem;
  const call = readCall(raw) ?? readResult(raw)?.call;
  return `${item.type}\n${"agent" in item && item.agent.name}\n${call?.callId}`;
}
