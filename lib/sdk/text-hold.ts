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
  let held: RunEvent[] = [];
  /** No agent shows a `Runner`'s input guardrails. A run without any counts as checked by its first event. */
  let awaitsInput = true;
  /** The last event was text that did not have to wait, so the next text need not either. */
  let isFree = false;
  let poll: NodeJS.Timeout | undefined;
  const isGuarded = () => mode || facts.speaker().outputGuardrails.length > 0;

  /** With `toolUseBehavior`, a tool's output can be the answer, and so can the text of a sub-agent behind it. */
  function mayBeAnswer(event: RunEvent): boolean {
    if (event.type !== "tool_output" && !(event.type === "tool_progress" && hasText(event))) return false;
    const { toolUseBehavior: behavior } = facts.speaker();
    const { kind, name, namespace } = event.item;
    if (kind !== "function" || behavior === "run_llm_again" || !isGuarded()) return false;
    return (
      typeof behavior !== "object" ||
      behavior.stopAtToolNames.some((stop) => stop === name || stop === `${namespace}.${name}`)
    );
  }

  function release(isStillHeld?: (event: RunEvent) => boolean): void {
    const count = isStillHeld ? held.findIndex(isStillHeld) : -1;
    for (const event of held.splice(0, count < 0 ? held.length : count)) publish(event, "reader");
  }

  function check(): void {
    if (!awaitsInput || !facts.isInputChecked()) return;
    awaitsInput = false;
    clearInterval(poll);
    if (!isGuarded()) release();
  }

  return {
    add(event, audience) {
      if (audience === "log" || (isFree && event.type === "text_delta")) return publish(event, audience);
      check();
      if (held.length > 0) {
        if (event.type === "step_start" || event.type === "agent_updated") release();
        else if (startsLocalTool(event)) release(mayBeAnswer);
      }
      const mustWait =
        held.length > 0 || (TEXT.has(event.type) ? awaitsInput || isGuarded() : mayBeAnswer(event));
      isFree = !mustWait && event.type === "text_delta";
      if (!mustWait) return publish(event, audience);
      if (!audience) publish(event, "log");
      held.push(event);
      if (awaitsInput) poll ??= setInterval(check, POLL_MS).unref();
    },
    check,
    end(hasPassed) {
      check();
      clearInterval(poll);
      if (!hasPassed) {
        held = held
          .filter((event) => !hasText(event))
          .map((event) =>
            event.type === "tool_output" && mayBeAnswer(event) ? { ...event, output: undefined } : event,
          );
      }
      release();
    },
  };
}

function hasText(event: RunEvent): boolean {
  return event.type === "tool_progress" && event.event ? hasText(event.event) : TEXT.has(event.type);
}

function startsLocalTool(event: RunEvent): boolean {
  if (event.type === "tool_call") return LOCAL_KINDS.has(event.item.kind);
  return event.type === "tool_progress" && event.item.kind === "shell" && event.stage === "running";
}
