import { qualifiedName, type ToolCallName } from "../wire/tool-calls.js";
import type { AnyAgent, Publish, RunEvent } from "./events.js";

/** Keeps text from a run's reader until its guardrails have passed it. The log gets every event at once. */
export interface TextHold {
  /** Takes the agent's next event. Whatever follows a held event waits behind it. */
  add: Publish;
  /** Releases what waited only for the input guardrails, if they have passed. */
  check(): void;
  /** Ends the wait. Unless the guardrails have passed, the text is dropped and the other events go on. */
  end(hasPassed: boolean): void;
}

/** What a hold asks of its agent's run. */
export interface HoldFacts {
  /** The agent that has the turn. */
  speaker(): AnyAgent;
  isInputChecked(): boolean;
}

/** The SDK has no event for an input guardrail that passes while the model is silent. */
const POLL_MS = 10;
const TEXT = new Set(["text_delta", "reasoning_delta", "citation", "file", "message_start"]);
/** A response with one of these calls is not the answer. A shell may be the provider's, with the answer after it. */
const LOCAL_KINDS = new Set(["function", "computer", "apply_patch"]);

/** Returns the hold for one agent's run. @param mode is the option `holdText`. */
export function holdText(mode: boolean | undefined, publish: Publish, facts: HoldFacts): TextHold {
  if (mode === false) return { add: publish, check() {}, end() {} };
  return new GuardrailHold(publish, facts, mode === true);
}

class GuardrailHold implements TextHold {
  readonly #publish: Publish;
  readonly #facts: HoldFacts;
  /** Treats every agent as one with output guardrails, since no agent shows those of a `Runner`. */
  readonly #holdsAll: boolean;
  #held: RunEvent[] = [];
  /** No agent shows a `Runner`'s input guardrails. A run without any counts as checked by its first event. */
  #awaitsInput = true;
  /** The last event was text that did not have to wait, so the next text need not either. */
  #isTextFlowing = false;
  #poll: NodeJS.Timeout | undefined;

  constructor(publish: Publish, facts: HoldFacts, holdsAll: boolean) {
    this.#publish = publish;
    this.#facts = facts;
    this.#holdsAll = holdsAll;
  }

  readonly add: Publish = (event, audience) => {
    if (audience === "log" || (this.#isTextFlowing && event.type === "text_delta")) {
      this.#publish(event, audience);
      return;
    }
    this.check();
    if (this.#held.length > 0) this.#releaseIfNoAnswer(event);
    const mustWait = this.#mustWait(event);
    this.#isTextFlowing = !mustWait && event.type === "text_delta";
    if (!mustWait) {
      this.#publish(event, audience);
      return;
    }
    if (!audience) this.#publish(event, "log");
    this.#held.push(event);
    if (this.#awaitsInput) this.#poll ??= setInterval(() => this.check(), POLL_MS).unref();
  };

  check(): void {
    if (!this.#awaitsInput || !this.#facts.isInputChecked()) return;
    this.#awaitsInput = false;
    clearInterval(this.#poll);
    if (!this.#isOutputGuarded()) this.#release();
  }

  end(hasPassed: boolean): void {
    this.check();
    clearInterval(this.#poll);
    if (!hasPassed) {
      const withoutText = this.#held.filter((event) => !hasText(event));
      this.#held = withoutText.map((event) => this.#withoutAnswer(event));
    }
    this.#release();
  }

  #isOutputGuarded(): boolean {
    return this.#holdsAll || this.#facts.speaker().outputGuardrails.length > 0;
  }

  #mustWait(event: RunEvent): boolean {
    if (this.#held.length > 0) return true;
    if (TEXT.has(event.type)) return this.#awaitsInput || this.#isOutputGuarded();
    return this.#mayBeAnswer(event);
  }

  /** Output guardrails read only the answer. If `next` shows that the run goes on, what is held was not that. */
  #releaseIfNoAnswer(next: RunEvent): void {
    if (next.type === "step_start" || next.type === "agent_updated") {
      this.#release();
    } else if (startsLocalTool(next)) {
      const firstAnswer = this.#held.findIndex((event) => this.#mayBeAnswer(event));
      this.#release(firstAnswer < 0 ? this.#held.length : firstAnswer);
    }
  }

  #release(count = this.#held.length): void {
    for (const event of this.#held.splice(0, count)) this.#publish(event, "reader");
  }

  /** With `toolUseBehavior`, a tool's output can be the answer, and so can the text of a sub-agent behind it. */
  #mayBeAnswer(event: RunEvent): boolean {
    if (event.type !== "tool_output" && event.type !== "tool_progress") return false;
    if (event.type === "tool_progress" && !hasText(event)) return false;
    return mayEndRun(this.#facts.speaker(), event.item) && this.#isOutputGuarded();
  }

  #withoutAnswer(event: RunEvent): RunEvent {
    return event.type === "tool_output" && this.#mayBeAnswer(event) ? { ...event, output: undefined } : event;
  }
}

/** Returns whether an agent's `toolUseBehavior` can make this call's output the run's answer. */
function mayEndRun({ toolUseBehavior }: AnyAgent, call: ToolCallName): boolean {
  if (call.kind !== "function" || toolUseBehavior === "run_llm_again") return false;
  if (typeof toolUseBehavior !== "object") return true;
  const { stopAtToolNames } = toolUseBehavior;
  return stopAtToolNames.includes(call.name) || stopAtToolNames.includes(qualifiedName(call));
}

function hasText(event: RunEvent): boolean {
  return event.type === "tool_progress" && event.event ? hasText(event.event) : TEXT.has(event.type);
}

function startsLocalTool(event: RunEvent): boolean {
  if (event.type === "tool_call") return LOCAL_KINDS.has(event.item.kind);
  return event.type === "tool_progress" && event.item.kind === "shell" && event.stage === "running";
}
