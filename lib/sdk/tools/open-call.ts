import type { RunItem, RunStreamEvent } from "@openai/agents";
import type { ToolCallName, ToolStage } from "../../protocol/tool-calls.js";
import type { AnyAgent, Emit, ToolProgressEvent } from "../events.js";
import type { PausedCall } from "../private-members.js";
import { expectCall, listenToCall, type ToolSignal } from "./tool-signals.js";
import { ABORTED } from "./tool-status.js";

/** Translates the stream of the agent that a call runs. */
export interface SubAgent {
  add(event: RunStreamEvent): void;
  /** Names the agent that it begins with. */
  begin(agent: AnyAgent): void;
  expect(calls: PausedCall[]): void;
  close(): void;
}

/** What a call needs of the run that it is in. */
export interface CallHost {
  emit: Emit;
  isCancelled(): boolean;
  onAgentTool(): void;
  openSubAgent(emit: Emit): SubAgent;
}

const STAGES: ToolStage[] = ["preparing", "running", "finished"];

/** A call that has no output yet: its progress, its timing, and what its hooks have said. */
export class OpenCall {
  readonly name: ToolCallName;
  /** The call's item, once the model's response is whole. */
  item: RunItem | undefined;
  /** Unset if the start was not seen. */
  startedAt: number | undefined;
  /** The SDK's word that the tool has returned or thrown, with the text of either. */
  end: { time: number; text: string } | undefined;
  readonly #host: CallHost;
  #stage: ToolStage | undefined;
  #finishedAt: number | undefined;
  #subAgent: SubAgent | undefined;
  #stopListening: (() => void) | undefined;

  constructor(name: ToolCallName, host: CallHost) {
    this.name = name;
    this.#host = host;
  }

  /** The tool's own time, if both of its ends were seen. */
  get durationMs(): number | undefined {
    const endedAt = this.end?.time ?? this.#finishedAt;
    if (this.startedAt === undefined || endedAt === undefined) return undefined;
    return Math.round(endedAt - this.startedAt);
  }

  /** Takes what the model's raw events say of the call. */
  fromModel(stage: ToolStage, delta?: string): void {
    if (delta !== undefined) this.#report({ stage, delta });
    else this.advance(stage);
    if (stage === "running") this.startedAt ??= performance.now();
  }

  /** Reports a stage, unless the call has been there already. */
  advance(stage: ToolStage): void {
    if (this.#stage && STAGES.indexOf(stage) <= STAGES.indexOf(this.#stage)) return;
    this.#stage = stage;
    if (stage === "finished") this.#finishedAt = performance.now();
    this.#report({ stage });
  }

  /** Starts to take the signals of the tool that is given `toolCall`. */
  listen(toolCall: object): void {
    this.#stopListening?.();
    this.#stopListening = listenToCall(toolCall, (signal) => this.#onSignal(signal));
  }

  /** Likewise for a call that a sub-agent made before a pause. */
  expect({ toolCall, inside }: PausedCall): void {
    this.#stopListening = expectCall(toolCall, (signal) => this.#onSignal(signal));
    this.expectInside(inside);
  }

  /** Gets ready for the calls that this one's sub-agent left open at a pause. */
  expectInside(calls: PausedCall[]): void {
    if (calls.length > 0) this.#openSubAgent().expect(calls);
  }

  /** Ends the call's reports. With an output to follow, a call that was running is now finished. */
  close(hasOutput: boolean): void {
    this.#closeSubAgent();
    this.#stopListening?.();
    if (hasOutput && this.#stage === "running") this.advance("finished");
  }

  #onSignal(signal: ToolSignal): void {
    if (signal.type === "event" || (signal.type !== "data" && signal.isAgent)) this.#host.onAgentTool();
    if (this.end) return;
    switch (signal.type) {
      case "start":
        this.startedAt = signal.time;
        this.advance("running");
        break;
      case "data":
        this.advance("running");
        this.#report({ stage: "running", data: signal.data });
        break;
      case "event":
        this.advance("running");
        this.#openSubAgent().begin(signal.agent);
        this.#openSubAgent().add(signal.event);
        break;
      case "end":
        this.#closeSubAgent();
        // A sub-agent that pauses for approval returns no text, and will be called again.
        if (signal.isAgent && signal.text === "") break;
        this.end = signal;
        if (signal.text !== ABORTED && !this.#host.isCancelled()) this.advance("finished");
    }
  }

  #openSubAgent(): SubAgent {
    this.#subAgent ??= this.#host.openSubAgent((event) => this.#report({ stage: "running", event }));
    return this.#subAgent;
  }

  #closeSubAgent(): void {
    this.#subAgent?.close();
    this.#subAgent = undefined;
  }

  #report(fields: Omit<ToolProgressEvent, "type" | "item">): void {
    this.#host.emit({ type: "tool_progress", item: this.name, ...fields });
  }
}
