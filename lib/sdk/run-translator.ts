import type { RunItem, RunStreamEvent } from "@openai/agents";
import type { AnyAgent, Publish } from "./events.js";
import { ModelStream } from "./models/model-stream.js";
import { type EndedRequest, RequestTimer } from "./models/request-timer.js";
import type { SpendMeter } from "./spend-meter.js";
import { holdText, type TextHold } from "./text-hold.js";
import type { SubAgent } from "./tools/open-call.js";
import { ToolTracker } from "./tools/tool-tracker.js";
import { NO_USAGE, toUsage } from "./usage.js";

/** What a run shares with the sub-agents inside it. */
export interface RunScope {
  meter: SpendMeter;
  holdText: boolean | undefined;
  isCancelled(): boolean;
  abortReason(): unknown;
}

/** What is known of an agent's run when its translator is made. */
export interface RunStart {
  /** The items that the run had before we began to read it. */
  stored?: RunItem[];
  /** Tells sooner than the stream does that the input guardrails have passed. A sub-agent has no such function. */
  isInputChecked?: () => boolean;
  /** By `performance.now()`. A sub-agent's translator is made only at its first event. @defaultValue now */
  startedAt?: number | undefined;
}

/** Turns the SDK's stream of one agent run, or of a sub-agent's, into events. */
export class RunTranslator implements SubAgent {
  readonly model: ModelStream;
  readonly requests: RequestTimer;
  readonly tools: ToolTracker;
  readonly hold: TextHold;
  /** The agent that has the turn. */
  speaker: AnyAgent;
  /** The SDK streams an item only once the input guardrails have passed. */
  #hasItem = false;
  readonly #scope: RunScope;

  constructor(agent: AnyAgent, publish: Publish, scope: RunScope, start: RunStart) {
    this.speaker = agent;
    this.#scope = scope;
    const isInputCheckedByStream = () => this.#hasItem || agent.inputGuardrails.length === 0;
    this.hold = holdText(scope.holdText, publish, {
      speaker: () => this.speaker,
      isInputChecked: start.isInputChecked ?? isInputCheckedByStream,
    });
    this.tools = new ToolTracker(
      {
        publish: this.hold.add,
        isCancelled: scope.isCancelled,
        enterSubAgent: scope.meter.enterSubAgent,
        openSubAgent: (inner, publishInside, startedAt) =>
          new RunTranslator(inner, publishInside, scope, { startedAt }),
      },
      start.stored ?? [],
    );
    this.tools.follow(agent);
    this.requests = new RequestTimer((request) => this.#reportRequest(request), start.startedAt);
    this.model = new ModelStream(
      this.hold.add,
      (call, stage, delta) => this.tools.fromModel(this.speaker, call, stage, delta),
      this.requests,
    );
  }

  /** Takes the next event of the SDK's stream. */
  add(event: RunStreamEvent): void {
    if (event.type === "raw_model_stream_event") this.model.add(event.data);
    else if (event.type === "run_item_stream_event") this.#addItem(event.item);
    else if (event.type === "agent_updated_stream_event") this.#handOver(event.agent);
  }

  /** Ends a sub-agent. Its stream does not say how it ended, so any output that is still owed is emitted now. */
  close(hasPassed: boolean): void {
    this.model.breakOff();
    this.tools.recoverOutputs({ abortReason: this.#scope.abortReason() });
    this.tools.close();
    this.hold.end(hasPassed);
  }

  #addItem(item: RunItem): void {
    this.#hasItem = true;
    this.hold.check();
    // A resumed sub-agent goes on with the agent that it had at the pause, and only its items say which.
    if (item.type === "tool_call_output_item") this.speaker = item.agent;
    this.tools.add(item);
    this.requests.restart();
  }

  #handOver(agent: AnyAgent): void {
    this.speaker = agent;
    this.tools.follow(agent);
    this.hold.add({ type: "agent_updated", agent });
    this.requests.restart();
  }

  #reportRequest({ model, usage, durationMs }: EndedRequest): void {
    if (usage) this.#scope.meter.count(usage);
    this.hold.add({
      type: "model_request",
      agent: this.speaker,
      ...(model && { model }),
      usage: toUsage(usage ?? NO_USAGE),
      durationMs,
    });
  }
}
