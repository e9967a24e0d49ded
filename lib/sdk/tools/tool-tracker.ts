import type { AgentInputItem, RunItem } from "@openai/agents";
import {
  type ExtractedToolCall,
  nameOf,
  type ToolCallName,
  type ToolStage,
  type ToolStatus,
} from "../../protocol/tool-calls.js";
import type { AnyAgent, ToolCallEvent, ToolOutputEvent } from "../events.js";
import type { PausedCall } from "../private-members.js";
import { isHandoff } from "./handoffs.js";
import { type Breakdown, lostOutputs } from "./lost-outputs.js";
import { type CallHost, OpenCall } from "./open-call.js";
import { readCall } from "./tool-items.js";
import { ToolPairing } from "./tool-pairing.js";
import { hookAgent } from "./tool-signals.js";

/** Follows one run's calls, from the moment the model names them to their outputs, and emits their events. */
export class ToolTracker {
  /** The items reported so far, each with its status where it has one. */
  readonly reported = new Map<RunItem, ToolStatus | undefined>();
  readonly #host: CallHost;
  readonly #pairing = new ToolPairing();
  readonly #open = new Map<string, OpenCall>();
  /** The agents that the run has had, each with the function that unhooks it. */
  readonly #agents = new Map<AnyAgent, () => void>();
  readonly #invalidArguments = new Set<string>();

  /** @param stored the items that the run had before it was adapted: an output may come without its call. */
  constructor(host: CallHost, stored: RunItem[]) {
    this.#host = host;
    for (const item of stored) {
      if (!("agent" in item)) continue;
      this.follow(item.agent);
      const isCall = item.type === "tool_call_item" || item.type === "handoff_call_item";
      if (isCall && item.rawItem.type !== "hosted_tool_call") this.#pairing.add(item);
    }
  }

  /** Some call has begun and has no output. */
  get isBusy(): boolean {
    return this.#open.size > 0;
  }

  /** Hooks an agent whose tools the run may start. */
  follow(agent: AnyAgent): void {
    if (this.#agents.has(agent)) return;
    this.#agents.set(
      agent,
      hookAgent(agent, (callId) => this.#invalidArguments.add(callId)),
    );
  }

  /** Takes what the raw events of `agent`'s model say of a call. */
  fromModel(agent: AnyAgent | undefined, name: ToolCallName, stage: ToolStage, delta?: string): void {
    if (!this.#open.has(keyOf(name))) {
      // The stream of a run that is adapted late begins with an earlier agent's events.
      const speakers = agent?.tools.some((tool) => tool.name === name.name) ? [agent] : this.#agents.keys();
      if ([...speakers].some((speaker) => isHandoff(name.name, speaker))) return;
    }
    this.#openCall(name).fromModel(stage, delta);
  }

  /** Takes over a call that was made before a pause. Its tool may have started before `run` returned. */
  resume(item: RunItem, toolCall: object, isRunning: boolean, inside: PausedCall[]): void {
    const call = this.#openCall(readCall(item.rawItem as AgentInputItem) as ToolCallName);
    call.item = item;
    if (isRunning) call.advance("running");
    call.expectInside(inside);
    call.listen(toolCall);
  }

  /** Likewise for a sub-agent's calls. */
  expect(calls: PausedCall[]): void {
    for (const paused of calls) this.#openCall(readCall(paused.toolCall) as ToolCallName).expect(paused);
  }

  /** Takes an item of the run, and emits its events. */
  add(item: RunItem, knownStatus?: ToolStatus): void {
    if (this.reported.has(item)) return;
    this.reported.set(item, undefined);
    for (const event of this.#pairing.add(item, knownStatus)) {
      if (event.type === "tool_call") this.#begin(item, event);
      else this.#finish(item, event);
    }
  }

  /** Tells whether `agent` has made this call, and it has no output yet. */
  awaitsOutput(name: ToolCallName, agent: AnyAgent): boolean {
    const item = this.#open.get(keyOf(name))?.item;
    return item?.type === "tool_call_item" && item.agent === agent;
  }

  /**
   * Emits the outputs that only the hooks have told of.
   * @returns the item of each function call that has an output, followed by that output's.
   */
  recoverOutputs(breakdown: Breakdown): RunItem[] {
    const calls = new Map([...this.#open.values()].map((call) => [call.name.callId, call]));
    return lostOutputs([...calls.values()], breakdown).flatMap(({ item, status }) => {
      const call = calls.get((item.rawItem as { callId: string }).callId);
      this.add(item, status);
      return call?.name.kind === "function" && "output" in item && item.output !== undefined
        ? [call?.item as RunItem, item]
        : [];
    });
  }

  /** Lets go of the agents and the calls. Later reports go nowhere. */
  close(): void {
    for (const call of this.#open.values()) call.close(false);
    this.#open.clear();
    for (const unhook of this.#agents.values()) unhook();
  }

  /** The run's calls in call order, led by those in `earlier` that were not reported. */
  toolCalls(earlier: RunItem[]): ExtractedToolCall[] {
    const pairing = new ToolPairing();
    for (const item of earlier) if (!this.reported.has(item)) pairing.add(item);
    for (const [item, status] of this.reported) pairing.add(item, status);
    return pairing.calls;
  }

  #openCall(name: ToolCallName): OpenCall {
    const call = this.#open.get(keyOf(name)) ?? new OpenCall(nameOf(name), this.#host);
    this.#open.set(keyOf(name), call);
    return call;
  }

  #begin(item: RunItem, event: ToolCallEvent): void {
    const call = this.#openCall(event.item);
    call.item = item;
    this.#host.emit(event);
    if (event.item.kind !== "hosted") call.listen(event.item.rawItem);
  }

  #finish(item: RunItem, event: ToolOutputEvent): void {
    const call = this.#open.get(keyOf(event.item));
    this.#open.delete(keyOf(event.item));
    call?.close(true);
    const neverStarted = call?.startedAt === undefined && !call?.end;
    if (event.status === "failed" && neverStarted && this.#invalidArguments.has(event.item.callId)) {
      event.status = "not_run";
    }
    const durationMs = event.status === "not_run" ? undefined : call?.durationMs;
    if (durationMs !== undefined) event.durationMs = durationMs;
    this.reported.set(item, event.status);
    this.#host.emit(event);
  }
}

function keyOf({ kind, callId }: ToolCallName): string {
  return `${kind}\n${callId}`;
}
