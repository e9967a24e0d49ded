// The only file that reads the SDK's underscored members. `state.toJSON()` has some of these facts, but it
// validates and copies the whole conversation, turns outputs into text, and loses the identity of a call.
import type { FunctionCallItem, RunItem, RunToolApprovalItem } from "@openai/agents";
import type { StreamedRun } from "./events.js";

const TESTED_VERSIONS = "0.19 and 0.20";
const RESULT_METHODS = ["_preserveQueuedItemsOnError", "_getAbortSignal"];
const STATE_FIELDS = [
  "_currentStep",
  "_finalOutputSource",
  "_lastProcessedResponse",
  "_completedToolInvocationEvidence",
  "_pendingAgentToolRuns",
  "_trace",
];

/** The result's members that the SDK's typings leave out. */
interface Undeclared {
  _preserveQueuedItemsOnError(): void;
  _getAbortSignal(): AbortSignal | undefined;
}

/** @throws Error that names the first of the members below which the installed SDK lacks. */
export function checkPrivateMembers(result: StreamedRun): void {
  const absent =
    RESULT_METHODS.find((name) => typeof Reflect.get(result, name) !== "function") ??
    STATE_FIELDS.find((name) => !(name in result.state));
  if (absent) throw missing(absent);
}

/** Without this the SDK drops its queue on an error, and text that was in it is stored nowhere else. */
export function keepQueueOnError(result: StreamedRun): void {
  (result as unknown as Undeclared)._preserveQueuedItemsOnError();
}

/** Returns the reason that a cancelled run's signal was aborted with. */
export function abortReason(result: StreamedRun): unknown {
  return (result as unknown as Undeclared)._getAbortSignal()?.reason;
}

/** Returns the answer of a run that was not cancelled. `finalOutput` warns if unset, and has lost the JSON text. */
export function finalAnswer({ state }: StreamedRun): { text: string; isFallback: boolean } | undefined {
  const step = state._currentStep;
  if (!step) throw missing("_currentStep");
  if (step.type !== "next_step_final_output") return undefined;
  return { text: step.output, isFallback: state._finalOutputSource === "error_handler" };
}

/** Returns the latest response's items, which reach `newItems` only once all of its tools are done. */
export function latestItems({ state }: StreamedRun): RunItem[] {
  return state._lastProcessedResponse?.newItems ?? [];
}

/** Returns the very objects that the latest response's tools get as `details.toolCall`. */
export function latestToolCalls({ state }: StreamedRun): object[] {
  const latest = state._lastProcessedResponse;
  if (!latest) return [];
  const { functions, computerActions, shellActions, applyPatchActions } = latest;
  return [...functions, ...computerActions, ...shellActions, ...applyPatchActions].map(
    ({ toolCall }) => toolCall,
  );
}

/** A call that a sub-agent left open at a pause, with those that its own sub-agent left open. */
export interface PausedCall {
  toolCall: FunctionCallItem;
  inside: PausedCall[];
}

/** Returns the calls that are open inside the sub-agent of this call, which the SDK keeps as a serialised state. */
export function pausedInside({ state }: StreamedRun, callId: string): PausedCall[] {
  return openCallsIn([...state._pendingAgentToolRuns], callId);
}

function openCallsIn(states: [key: string, json: string][], callId: string): PausedCall[] {
  const json = states.find(([key]) => key.endsWith(`:${callId}`))?.[1];
  const { lastProcessedResponse, pendingAgentToolRuns = {} } = JSON.parse(json ?? "{}");
  return (lastProcessedResponse?.functions ?? []).map(({ toolCall }: PausedCall) => ({
    toolCall,
    inside: openCallsIn(Object.entries(pendingAgentToolRuns), toolCall.callId),
  }));
}

/** Returns the items of every finished call. The SDK keeps them to refuse a replay, even after an input filter. */
export function finishedCallItems({ state }: StreamedRun): RunItem[] {
  const evidence = state._completedToolInvocationEvidence;
  if (!evidence) throw missing("_completedToolInvocationEvidence");
  return [...evidence.values()].flatMap((byCallId) => [...byCallId.values()].flatMap(({ items }) => items));
}

/** Tells whether a call has been approved. One in a namespace is filed under a key that the typings leave out. */
export function isApproved(
  { runContext }: StreamedRun,
  request: RunToolApprovalItem,
  callId: string,
): boolean {
  const { functionToolStateKey: toolName = request.name ?? "" } = request as {
    functionToolStateKey?: string;
  };
  return runContext.isToolApproved({ toolName, callId }) === true;
}

/** Returns the id of the run's trace, if tracing is on. */
export function traceIdOf({ state }: StreamedRun): string | undefined {
  const id = state._trace?.traceId;
  return id === "no-op" ? undefined : id;
}

function missing(name: string): Error {
  return new Error(
    `The run was cancelled because the installed @openai/agents has no ${name}, which run-output-stream reads. The tested versions are ${TESTED_VERSIONS}.`,
  );
}
