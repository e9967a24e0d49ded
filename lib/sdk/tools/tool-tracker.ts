import type { AgentInputItem, RunItem } from "@openai/agents";
import {
  type ExtractedToolCall,
  nameOf,
  type ToolCallName,
  type ToolStage,
  type ToolStatus,
} from "../../wire/tool-calls.js";
import type { AnyAgent, ToolCallEvent, ToolOutputEvent } from "../events.js";
import { markBrowserCall } from "./browser-calls.js";
import { fileEvents } from "./files.js";
import { isHandoff } from "./handoffs.js";
import { type Breakdown, lostOutputs } from "./lost-outputs.js";
import { type CallHost, OpenCall } from "./open-call.js";
import { ToolPairing } from "./tool-pairing.js";
import { hookAgent } from "./tool-signals.js";

/** Follows one run's calls, from the moment the model names them to their outputs, and emits their events. */
export class ToolTracker {
  /** The items reported so far, each with its status where it has one. */
  readonly reported = new Map<RunItem, ToolStatus | undefined>();
  readonly #host: CallHost;
  readonly #pairing = new ToolPairing<OpenCall>();
  /** By agent: the ids of its finished function calls. The SDK never runs one of those again. */
  readonly #finished = new Map<AnyAgent, Set<string>>();
  /** The agents that the run has had, each with the function that unhooks it. */
  readonly #agents = new Map<AnyAgent, () => void>();
  /** The ids of the calls whose arguments did not fit their schema, in any run of those agents. */
  readonly #invalidArguments = new Set<string>();

  /** @param stored the items that the run had before we began to read it: an output may come without its call. */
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
    return this.#pairing.underWay.length > 0;
  }

  /** Hooks an agent whose tools the run may start. */
  follow(agent: AnyAgent): void {
    if (this.#agents.has(agent)) return;
    const unhook = hookAgent(agent, (callId) => this.#invalidArguments.add(callId));
    this.#agents.set(agent, unhook);
  }

  /** Takes what the raw events of `agent`'s model say of a call. */
  fromModel(agent: AnyAgent, name: ToolCallName, stage: ToolStage, delta?: string): void {
    let call = this.#pairing.progressOf(name);
    if (!call) {
      if (this.#hasFinished(agent, name) || this.#isHandoff(agent, name)) return;
      call = this.#openCall(markBrowserCall(name, agent));
    }
    call.fromModel(stage, delta);
  }

  /** Takes over a call that was made before a pause. Its tool may have started before `run` returned. */
  resume(item: RunItem, name: ToolCallName, toolCall: object, isRunning: boolean): void {
    const call = this.#openCall(name);
    call.item = item;
    if (isRunning) call.advance("running");
    call.listen(toolCall);
  }

  /** Notes a call's output item, so that a repeat of the call is not reported as a new one. */
  noteFinished(item: RunItem, { kind, callId }: ToolCallName): void {
    if (kind !== "function" || !("agent" in item)) return;
    const callIds = this.#finished.get(item.agent) ?? new Set<string>();
    callIds.add(callId);
    this.#finished.set(item.agent, callIds);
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

  /** Returns whether `agent` has made this call, and it has no output yet. */
  awaitsOutput(name: ToolCallName, agent: AnyAgent): boolean {
    const item = this.#pairing.progressOf(name)?.item;
    return item?.type === "tool_call_item" && item.agent === agent;
  }

  /**
   * Emits the outputs that only the hooks have reported.
   * @returns those calls and their results, for the history.
   */
  recoverOutputs(breakdown: Breakdown): AgentInputItem[] {
    const lost = lostOutputs(this.#pairing.underWay, breakdown);
    for (const { item, status } of lost) this.add(item, status);
    return lost.flatMap(({ history }) => history);
  }

  /** Lets go of the agents and the calls. Later reports go nowhere. */
  close(): void {
    for (const call of this.#pairing.underWay) {
      call.close(false);
      this.#pairing.setProgress(call.name, undefined);
    }
    for (const unhook of this.#agents.values()) unhook();
  }

  /** The run's calls in call order, led by those in `earlier` that were not reported. */
  toolCalls(earlier: RunItem[]): ExtractedToolCall[] {
    const pairing = new ToolPairing();
    for (const item of earlier) if (!this.reported.has(item)) pairing.add(item);
    for (const [item, status] of this.reported) pairing.add(item, status);
    return pairing.calls;
  }

  #hasFinished(agent: AnyAgent, { kind, callId }: ToolCallName): boolean {
    return kind === "function" && this.#finished.get(agent)?.has(callId) === true;
  }

  #isHandoff(agent: AnyAgent, { name }: ToolCallName): boolean {
    if (agent.tools.some((tool) => tool.name === name)) return isHandoff(name, agent);
    // The stream of a run that we began to read late begins with an earlier agent's events.
    return [...this.#agents.keys()].some((speaker) => isHandoff(name, speaker));
  }

  #openCall(name: ToolCallName): OpenCall {
    const call = this.#pairing.progressOf(name) ?? new OpenCall(nameOf(name), this.#host);
    this.#pairing.setProgress(name, call);
    return call;
  }

  #begin(item: RunItem, event: ToolCallEvent): void {
    const call = this.#openCall(event.item);
    call.item = item;
    this.#host.publish(event);
    if (event.item.kind !== "hosted") call.listen(event.item.rawItem);
  }

  #finish(item: RunItem, event: ToolOutputEvent): void {
    const call = this.#pairing.progressOf(event.item);
    this.#pairing.setProgress(event.item, undefined);
    this.noteFinished(item, event.item);
    if (call) {
      call.close(true);
      this.#completeOutput(event, call);
    } else if (event.item.kind === "function" && event.status !== "not_run") {
      // A call that a sub-agent resumes is rebuilt where we cannot see it, so we first hear of it by its output.
      new OpenCall(nameOf(event.item), this.#host).advance("finished");
    }
    this.reported.set(item, event.status);
    this.#host.publish(event);
    for (const file of fileEvents(event)) this.#host.publish(file);
  }

  /** Adds to an output what only the hooks know of its call. */
  #completeOutput(event: ToolOutputEvent, call: OpenCall): void {
    if (typeof event.output === "string") {
      event.output = call.withoutSummaries(event.output);
      if (event.status === "ok" && call.mayHaveTimedOut) event.status = "unknown";
    }
    const neverStarted = call.startedAt === undefined && !call.end;
    if (event.status === "failed" && neverStarted && this.#invalidArguments.has(event.item.callId)) {
      event.status = "not_run";
    }
    const { durationMs } = call;
    if (durationMs !== undefined && event.status !== "not_run") event.durationMs = durationMs;
  }
}
