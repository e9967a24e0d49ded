import type { RunItem, RunStreamEvent } from "@openai/agents";
import type { AnyAgent, Emit } from "./events.js";
import { ModelStream } from "./models/model-stream.js";
import type { PausedCall } from "./private-members.js";
import type { SpendMeter } from "./spend-meter.js";
import type { SubAgent } from "./tools/open-call.js";
import { ToolTracker } from "./tools/tool-tracker.js";

/** What a run shares with the sub-agents inside it. */
export interface RunScope {
  meter: SpendMeter;
  isCancelled(): boolean;
}

/** Turns the SDK's stream of one agent run, or of a sub-agent's, into live events. */
export class RunTranslator implements SubAgent {
  readonly model: ModelStream;
  readonly tools: ToolTracker;
  readonly #emit: Emit;
  readonly #meter: SpendMeter;
  #agent: AnyAgent | undefined;

  /** @param stored the items that the run had before it was adapted. */
  constructor(emit: Emit, scope: RunScope, stored: RunItem[] = []) {
    this.#emit = emit;
    this.#meter = scope.meter;
    this.tools = new ToolTracker(
      {
        emit,
        isCancelled: scope.isCancelled,
        onAgentTool() {
          scope.meter.hasSubAgents = true;
        },
        openSubAgent: (emitInside) => new RunTranslator(emitInside, scope),
      },
      stored,
    );
    this.model = new ModelStream(emit, (...progress) => this.tools.fromModel(this.#agent, ...progress));
  }

  /** Names the agent that the run begins with. Later calls do nothing. */
  begin(agent: AnyAgent): void {
    this.#agent ??= agent;
    this.tools.follow(this.#agent);
  }

  /** Gets ready for the calls that a sub-agent left open at a pause. */
  expect(calls: PausedCall[]): void {
    this.tools.expect(calls);
  }

  /** Takes the next event of the SDK's stream. */
  add(event: RunStreamEvent): void {
    if (event.type === "raw_model_stream_event") {
      this.model.add(event.data);
      if (event.data.type !== "response_done") return;
      this.#meter.count(event.data.response.usage);
      this.#meter.checkpoint();
    } else if (event.type === "run_item_stream_event") {
      this.tools.add(event.item);
      if (event.name === "tool_output" && !this.tools.isBusy) this.#meter.checkpoint();
    } else if (event.type === "agent_updated_stream_event") {
      this.#agent = event.agent;
      this.tools.follow(event.agent);
      this.#emit({ type: "agent_updated", agent: event.agent });
    }
  }

  /** Ends a sub-agent. Its stream does not say how it ended, so any output that is still owed is emitted now. */
  close(): void {
    this.tools.recoverOutputs({});
    this.tools.close();
  }
}
