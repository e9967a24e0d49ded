import type { RunItem, RunStreamEvent } from "@openai/agents";
import type { AnyAgent, Publish } from "./events.js";
import { ModelStream } from "./models/model-stream.js";
import type { SpendMeter } from "./spend-meter.js";
import { holdText, type TextHold } from "./text-hold.js";
import type { SubAgent } from "./tools/open-call.js";
import { ToolTracker } from "./tools/tool-tracker.js";

/** What a run shares with the sub-agents inside it. */
export interface RunScope {
  meter: SpendMeter;
  holdText: boolean | undefined;
  isCancelled(): boolean;
  abortReason(): unknown;
}

/** Turns the SDK's stream of one agent run, or of a sub-agent's, into events. */
export class RunTranslator implements SubAgent {
  readonly model: ModelStream;
  readonly tools: ToolTracker;
  readonly hold: TextHold;
  /** The agent that has the turn. */
  speaker: AnyAgent;
  /** The SDK streams an item only once the input guardrails have passed. */
  #hasItem = false;
  readonly #scope: RunScope;

  /**
   * @param stored the items that the run had before it was adapted.
   * @param isInputChecked knows sooner than the stream does. A sub-agent has nothing of the kind.
   */
  constructor(
    agent: AnyAgent,
    publish: Publish,
    scope: RunScope,
    stored: RunItem[] = [],
    isInputChecked?: () => boolean,
  ) {
    this.speaker = agent;
    this.#scope = scope;
    this.hold = holdText(scope.holdText, publish, {
      speaker: () => this.speaker,
      isInputChecked: () => isInputChecked?.() ?? (this.#hasItem || agent.inputGuardrails.length === 0),
    });
    this.tools = new ToolTracker(
      {
        publish: this.hold.add,
        isCancelled: scope.isCancelled,
        enterSubAgent: scope.meter.enterSubAgent,
        openSubAgent: (inner, publishInside) => new RunTranslator(inner, publishInside, scope),
      },
      stored,
    );
    this.tools.follow(agent);
    this.model = new ModelStream(
      this.hold.add,
      (...progress) => this.tools.fromModel(this.speaker, ...progress),
      scope.meter.count,
    );
  }

  /** Takes the next event of the SDK's stream. */
  add(event: RunStreamEvent): void {
    if (event.type === "raw_model_stream_event") this.model.add(event.data);
    else if (event.type === "run_item_stream_event") {
      this.#hasItem = true;
      this.hold.check();
      // A resumed sub-agent goes on with the agent that it had at the pause, and only its items say which.
      if (event.item.type === "tool_call_output_item") this.speaker = event.item.agent;
      this.tools.add(event.item);
    } else if (event.type === "agent_updated_stream_event") {
      this.speaker = event.agent;
      this.tools.follow(event.agent);
      this.hold.add({ type: "agent_updated", agent: event.agent });
    }
  }

  /** Ends a sub-agent. Its stream does not say how it ended, so any output that is still owed is emitted now. */
  close(hasPassed: boolean): void {
    this.tools.recoverOutputs({ abortReason: this.#scope.abortReason() });
    this.tools.close();
    this.hold.end(hasPassed);
  }
}
