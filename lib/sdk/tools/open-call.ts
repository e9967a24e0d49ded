import type { RunItem, RunStreamEvent } from "@openai/agents";
import type { ToolCallName, ToolStage } from "../../wire/tool-calls.js";
import type { AnyAgent, Publish, ToolProgressEvent } from "../events.js";
import { isUntestedSdk } from "../versions.js";
import { ABORTED, statusInText } from "./stock-messages.js";
import { type EndSignal, listenToCall, type ToolSignal } from "./tool-signals.js";

/** Translates the stream of the agent that a call runs. */
export interface SubAgent {
  readonly model: { readonly text: { toString(): string }; withoutSummaries(text: string): string };
  add(event: RunStreamEvent): void;
  /** @param hasPassed the sub-agent is known to have got past its guardrails. */
  close(hasPassed: boolean): void;
}

/** What a call needs of the run that it is in. */
export interface CallHost {
  publish: Publish;
  isCancelled(): boolean;
  enterSubAgent(): (hasReported: boolean) => void;
  openSubAgent(agent: AnyAgent, publish: Publish, startedAt: number | undefined): SubAgent;
}

/** What the end hook has said of a call. Times are by `performance.now()`. */
export interface CallEnd extends EndSignal {
  /** When the pending promises had run. Had the tool thrown, the SDK would have cancelled its siblings by then. */
  settledAt: number | undefined;
  isAfterCancel: boolean;
}

const STAGES: ToolStage[] = ["preparing", "running", "finished"];
/** We see a tool start a little after the SDK has started its timer, so this share of a timeout counts as all of it. */
const MOST_OF_TIMEOUT = 0.9;

/** A call that has no output yet: its progress, its timing, and what its hooks have said. */
export class OpenCall {
  readonly name: ToolCallName;
  /** The call's item, once the model's response is whole. */
  item: RunItem | undefined;
  /** Unset if the start was not seen. */
  startedAt: number | undefined;
  /** Set once the SDK's end hook says that the tool has returned or thrown. It has the text of either. */
  end: CallEnd | undefined;
  readonly #host: CallHost;
  #stage: ToolStage | undefined;
  #finishedAt: number | undefined;
  #listeningSince = 0;
  #subAgent: SubAgent | undefined;
  #isSubAgentOpen = false;
  #leaveSubAgent: ((hasReported: boolean) => void) | undefined;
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

  /** The tool took as long as its timeout, on an SDK whose message for that we may not know. */
  get mayHaveTimedOut(): boolean {
    if (this.end?.timeoutMs === undefined) return false;
    const elapsedMs = this.end.time - (this.startedAt ?? this.#listeningSince);
    return elapsedMs >= this.end.timeoutMs * MOST_OF_TIMEOUT && isUntestedSdk();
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
    this.#listeningSince = performance.now();
    this.#stopListening = listenToCall(toolCall, (signal) => this.#onSignal(signal));
  }

  /** Returns the tool's text without any summary of the history that its sub-agent's model wrote. */
  withoutSummaries(text: string): string {
    return this.#subAgent?.model.withoutSummaries(text) ?? text;
  }

  /** Ends the call's reports. With an output to follow, a call that was running is now finished. */
  close(hasOutput: boolean): void {
    this.#closeSubAgent(false);
    this.#stopListening?.();
    if (hasOutput && this.#stage === "running") this.advance("finished");
  }

  #onSignal(signal: ToolSignal): void {
    if (this.end) return;
    switch (signal.type) {
      case "start":
        this.startedAt = signal.time;
        if (signal.isAgent) this.#leaveSubAgent ??= this.#host.enterSubAgent();
        this.advance("running");
        break;
      case "data":
        this.advance("running");
        this.#report({ stage: "running", data: signal.data });
        break;
      case "event":
        this.advance("running");
        this.#openSubAgent(signal.agent).add(signal.event);
        break;
      case "end":
        this.#onEnd(signal);
    }
  }

  #onEnd(signal: EndSignal): void {
    const isAfterCancel = this.#host.isCancelled();
    const wasStopped = isAfterCancel || signal.text === ABORTED;
    this.#closeSubAgent(!wasStopped && this.#hasSubAgentPassed(signal));
    // A sub-agent that pauses for approval returns no text, and will be called again.
    if (signal.isAgent && signal.text === "") return;

    const end: CallEnd = { ...signal, isAfterCancel, settledAt: undefined };
    this.end = end;
    process.nextTick(() => {
      end.settledAt = performance.now();
    });
    if (!wasStopped) this.advance("finished");
  }

  /** `asTool` answers every failure of its agent, a tripped guardrail too, with the stock message. */
  #hasSubAgentPassed({ isAgent, text, hasRewordedError }: EndSignal): boolean {
    if (!isAgent || !this.#subAgent || statusInText(text)) return false;
    if (!hasRewordedError && !isUntestedSdk()) return true;
    // This SDK may have messages that we do not know. Only the sub-agent's own last words are surely none of them.
    return text !== "" && this.#subAgent.model.text.toString().endsWith(text);
  }

  #openSubAgent(agent: AnyAgent): SubAgent {
    if (!this.#subAgent || !this.#isSubAgentOpen) {
      this.#subAgent = this.#host.openSubAgent(agent, this.#reportInside, this.startedAt);
      this.#isSubAgentOpen = true;
    }
    return this.#subAgent;
  }

  #closeSubAgent(hasPassed: boolean): void {
    if (this.#isSubAgentOpen) this.#subAgent?.close(hasPassed);
    this.#leaveSubAgent?.(this.#isSubAgentOpen);
    this.#leaveSubAgent = undefined;
    this.#isSubAgentOpen = false;
  }

  readonly #reportInside: Publish = (event, audience) => {
    if (event.type === "step_start" || event.type === "resumed") return;
    this.#host.publish({ type: "tool_progress", item: this.name, stage: "running", event }, audience);
  };

  #report(fields: Omit<ToolProgressEvent, "type" | "item">): void {
    this.#host.publish({ type: "tool_progress", item: this.name, ...fields });
  }
}
