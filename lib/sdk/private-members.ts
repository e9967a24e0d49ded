// The only file that reads the SDK's underscored members. `state.toJSON()` has some of these facts, but it
// validates and copies the whole conversation, turns outputs into text, and loses the identity of a call.
// A later SDK may lack any of them. Each function then does without, and says what is lost.
import type { RunItem, RunToolApprovalItem } from "@openai/agents";
import type { StreamedRun } from "./events.js";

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

/** Makes the SDK keep its queue on an error. Without it, text that we have not read yet is lost. */
export function keepQueueOnError(result: StreamedRun): void {
  (result as unknown as Undeclared)._preserveQueuedItemsOnError?.();
}

/** Returns the reason that a cancelled run's signal was aborted with. Without it, the error has no `cause`. */
export function abortReason(result: StreamedRun): unknown {
  return (result as unknown as Undeclared)._getAbortSignal?.()?.reason;
}

/** Returns the answer of a run that was not cancelled. Without the step, structured output is serialised anew. */
export function finalAnswer(result: StreamedRun): FinalAnswer | undefined {
  const step = result.state._currentStep;
  const source = result.state._finalOutputSource;
  if (step) return step.type === "next_step_final_output" ? { text: step.output, source } : undefined;
  const output = result.interruptions.length > 0 ? undefined : result.finalOutput;
  return output === undefined
    ? undefined
    : { text: typeof output === "string" ? output : JSON.stringify(output), source };
}

/** Returns whether the output guardrails may be at work, the Runner's among them. Without it, they always may. */
export function mayBeCheckingOutput({ state }: StreamedRun): boolean {
  return !("_currentStep" in state) || state._currentStep?.type === "next_step_final_output";
}

/** Returns whether every input guardrail has passed. Without it, that is known once a response has been accepted. */
export function isInputChecked({ state, rawResponses }: StreamedRun): boolean {
  return (
    (state._initialInputGuardrailsCompleted || rawResponses.length > 0) && state.pendingInput.length === 0
  );
}

/** Returns the latest response's items. Without them, an abort can lose calls that had not been read yet. */
export function latestItems({ state }: StreamedRun): RunItem[] {
  return state._lastProcessedResponse?.newItems ?? [];
}

/** Returns the very objects that the latest response's tools get. Without them, a resumed call has no progress. */
export function latestToolCalls({ state }: StreamedRun): object[] {
  const latest = state._lastProcessedResponse;
  const actions = [
    latest?.functions,
    latest?.computerActions,
    latest?.shellActions,
    latest?.applyPatchActions,
  ];
  return actions.flatMap((list) => list?.map(({ toolCall }) => toolCall) ?? []);
}

/** Returns the items of every finished call. Without them, outputs that a handoff's input filter erases are lost. */
export function finishedCallItems({ state }: StreamedRun): RunItem[] {
  const evidence = [...(state._completedToolInvocationEvidence?.values() ?? [])];
  return evidence.flatMap((byCallId) => [...byCallId.values()].flatMap(({ items }) => items ?? []));
}

/** Returns what was decided of a call, if anything. One in a namespace is filed under a key that the typings leave out. */
export function decisionOn(
  { runContext }: StreamedRun,
  request: RunToolApprovalItem,
  callId: string,
): boolean | undefined {
  const { functionToolStateKey: toolName = request.name ?? "" } = request as {
    functionToolStateKey?: string;
  };
  return runContext.isToolApproved({ toolName, callId });
}

/** Returns the namespace that `toolNamespace` has put a tool in. Without it, a browser tool there asks for approval. */
export function namespaceOf(tool: object): string | undefined {
  const key = Object.getOwnPropertySymbols(tool).find(
    ({ description }) => description === "functionToolNamespace",
  );
  return key && Reflect.get(tool, key);
}

/** Returns the id of the run's trace, if tracing is on. Without it, the log has no `traceId`. */
export function traceIdOf({ state }: StreamedRun): string | undefined {
  const id = state._trace?.traceId;
  return id === "no-op" ? undefined : id;
}
