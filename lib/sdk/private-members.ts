// The only file that reads the SDK's underscored members. `state.toJSON()` has some of these facts, but it
// validates and copies the whole conversation, turns outputs into text, and loses the identity of a call.
import type { RunItem, RunToolApprovalItem } from "@openai/agents";
import type { StreamedRun } from "./events.js";
import { unsupportedSdk, warnOfSdk } from "./versions.js";

/** The result's members that the SDK's typings leave out. */
interface Undeclared {
  _preserveQueuedItemsOnError?(): void;
  _getAbortSignal?(): AbortSignal | undefined;
}

/** A run's answer, and where it came from if that is not the model's own message. */
export interface FinalAnswer {
  text: string;
  source?: "error_handler" | "tool_result" | "turn_resolution" | undefined;
}

/** The members of a run's state that a promise rests on, each with what it tells us. An SDK without one is refused. */
const NEEDED = Object.entries({
  _currentStep: "whether a response is the answer or starts tools",
  _finalOutputSource: "which text the output guardrails have read",
  _initialInputGuardrailsCompleted: "when the input guardrails have passed",
  _lastProcessedResponse: "which tools a stopped or resumed run has started",
  _completedToolInvocationEvidence: "which tools ran before a handoff's input filter",
});

/** The members of a result or its state that we can do without, each with what is lost. */
const OPTIONAL = Object.entries({
  _preserveQueuedItemsOnError: "the last text before an error may be missing",
  _getAbortSignal: "an abort has neither a cause nor a reason",
  _trace: "a log has no traceId",
});

const UNFINISHED_STEPS = new Set<unknown>(["next_step_run_again", "next_step_handoff"]);
const ANSWER_SOURCES = new Set<unknown>([undefined, "error_handler", "tool_result", "turn_resolution"]);

/**
 * Checks that the SDK which made `result` has the members that this file reads.
 * @throws an `UnsupportedSdkError` if it lacks one that we need.
 */
export function checkMembers(result: StreamedRun): void {
  const { state } = result;
  for (const [member, fact] of NEEDED) {
    if (!(member in state)) throw unsupportedSdk(`has no ${member}, which tells us ${fact}`);
  }
  for (const [member, loss] of OPTIONAL) {
    if (!(member in result || member in state)) warnOfSdk(`has no ${member}, so ${loss}`);
  }
}

/** Makes the SDK keep the events that we have not read yet when the run fails. */
export function keepQueueOnError(result: StreamedRun): void {
  (result as unknown as Undeclared)._preserveQueuedItemsOnError?.();
}

/** Returns the reason that a cancelled run's signal was aborted with. */
export function abortReason(result: StreamedRun): unknown {
  return (result as unknown as Undeclared)._getAbortSignal?.()?.reason;
}

/**
 * Returns the answer of a run that was not cancelled, if it has one.
 * @throws an `UnsupportedSdkError` if the members hold what we do not know. Only a run's end shows that.
 */
export function finalAnswer(result: StreamedRun): FinalAnswer | undefined {
  checkItemLists(result);
  const step = result.state._currentStep;
  if (!step || UNFINISHED_STEPS.has(step.type) || result.interruptions.length > 0) return undefined;
  if (step.type !== "next_step_final_output" || typeof step.output !== "string") {
    throw unsupportedSdk(`ends a run on a step that we cannot read, of the type "${step.type}"`);
  }
  const source = result.state._finalOutputSource;
  if (!ANSWER_SOURCES.has(source)) {
    throw unsupportedSdk(
      `has an answer from "${source}", so we cannot tell which text its guardrails have read`,
    );
  }
  return { text: step.output, source };
}

/** The functions below take a missing list for an empty one, since their callers cannot fail the run. */
function checkItemLists({ state }: StreamedRun): void {
  const latest = state._lastProcessedResponse;
  const lists = [...(latest ? [latest.newItems, latest.functions] : []), ...itemsByFinishedCall(state)];
  if (!lists.every(Array.isArray)) throw unsupportedSdk("keeps a run's calls where we do not find them");
}

/** Returns whether the output guardrails may be at work, the Runner's among them. At any step with an output they may. */
export function mayBeCheckingOutput({ state }: StreamedRun): boolean {
  const step = state._currentStep;
  if (!step) return false;
  return step.type === "next_step_final_output" || "output" in step;
}

/** Returns whether every input guardrail has passed. */
export function isInputChecked({ state, rawResponses }: StreamedRun): boolean {
  // The SDK accepts no response before they have passed, and a state that an older SDK saved lacks the flag.
  const hasFirstInputPassed = state._initialInputGuardrailsCompleted || rawResponses.length > 0;
  return hasFirstInputPassed && state.pendingInput.length === 0;
}

/** Returns the latest response's items, also those that an abort has kept out of the stream. */
export function latestItems({ state }: StreamedRun): RunItem[] {
  return state._lastProcessedResponse?.newItems ?? [];
}

/** Returns the very objects that the latest response's tools get, and that their hooks know them by. */
export function latestToolCalls({ state }: StreamedRun): object[] {
  const latest = state._lastProcessedResponse;
  if (!latest) return [];
  const lists = [latest.functions, latest.computerActions, latest.shellActions, latest.applyPatchActions];
  return lists.flatMap((actions) => actions?.map(({ toolCall }) => toolCall) ?? []);
}

/** Returns the items of every finished call, also those that a handoff's input filter has erased. */
export function finishedCallItems({ state }: StreamedRun): RunItem[] {
  return itemsByFinishedCall(state).flatMap((items) => items ?? []);
}

function itemsByFinishedCall(state: StreamedRun["state"]): (RunItem[] | undefined)[] {
  const lists: (RunItem[] | undefined)[] = [];
  for (const callsOfAgent of state._completedToolInvocationEvidence.values()) {
    for (const { items } of callsOfAgent.values()) lists.push(items);
  }
  return lists;
}

/**
 * Returns whether a call was approved, or `undefined` if no decision is known. The SDK looks a tool in a namespace
 * up by a key that the typings leave out.
 */
export function decisionOn(
  { runContext }: StreamedRun,
  request: RunToolApprovalItem,
  callId: string,
): boolean | undefined {
  const { functionToolStateKey } = request as { functionToolStateKey?: string };
  const toolName = functionToolStateKey ?? request.name ?? "";
  // Without the agent, a decision on another agent's call with the same id would count too.
  const agent = request.rawItem.type === "function_call" ? request.agent : undefined;
  const question = { toolName, callId, agent };
  return runContext.isToolApproved(question);
}

/**
 * Returns the namespace that `toolNamespace` has put a tool in. Without the SDK's symbol, a browser tool in a
 * namespace asks for approval as a server's tool does, and a page's result is not taken for it.
 */
export function namespaceOf(tool: object): string | undefined {
  const symbols = Object.getOwnPropertySymbols(tool);
  const key = symbols.find(({ description }) => description === "functionToolNamespace");
  return key && Reflect.get(tool, key);
}

/** Returns the id of the run's trace, if tracing is on. */
export function traceIdOf({ state }: StreamedRun): string | undefined {
  const id = state._trace?.traceId;
  return id === "no-op" ? undefined : id;
}
