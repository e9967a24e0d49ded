// The reducer's rules for the end of a run, and for the start of the next. A view and both protocols are built by them.
import type { CompletedRecord, ErrorRecord, PausedRecord } from "../wire/records.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, RunView, TextPart, ToolPart, ToolState, ViewError } from "../wire/view.js";
import type { Draft } from "./draft.js";
import {
  allParts,
  inState,
  mapParts,
  newText,
  newTool,
  OPEN,
  sameIfUnchanged,
  settle,
  settlePart,
} from "./parts.js";
import { readErrorRecord } from "./run-output-error.js";

/** A record that ends a run. */
export type LastRecord = PausedRecord | CompletedRecord | ErrorRecord;

/** A call that a run has paused for, with the answer if its turn has gone on since. */
export type Question = PausedRecord["interruptions"][number];

/** What a run's last record adds up to. */
export interface EndedRun {
  view: RunView;
  /** The parts of `view` that the run has paused for, in the record's order. */
  questions: Map<ToolPart, Question>;
  /** The last part of `view`, if that is an answer that no delta has had. */
  unstreamed?: TextPart | undefined;
}

const hasNoOutput = inState(...OPEN, "finished", "unknown");
const isOpen = inState(...OPEN, "unknown");

/** Returns whether a record ends a run. */
export function isLastRecord(record: { type: string } | undefined): record is LastRecord {
  return record?.type === "paused" || record?.type === "completed" || record?.type === "error";
}

/** Applies a run's last record to its parts. */
export function endRun({ parts: running, earlier }: Draft, record: LastRecord): EndedRun {
  if (record.type === "error") {
    const view = failRun({ status: "running", parts: running, earlier }, readErrorRecord(record));
    if (record.usage) view.usage = record.usage;
    return { view, questions: new Map() };
  }

  const { parts, questions } = withQuestions(withStatuses(running, callsIn(record.toolCalls)), record);
  if (record.type === "paused") return { view: { status: "approval_required", parts }, questions };

  const { finishReason, structuredOutput, usage } = record;
  const unstreamed = isUnstreamed(record, parts.slice(earlier)) ? newText(record.finalOutput) : undefined;
  const view: RunView = {
    status: finishReason === "approval_required" ? finishReason : "completed",
    parts: unstreamed ? [...parts, unstreamed] : parts,
    ...(finishReason && { finishReason }),
    ...(structuredOutput !== undefined && { structuredOutput }),
    ...(usage && { usage }),
  };
  return { view, questions, unstreamed };
}

/** Returns the view of a run that has ended on an error, be it the run's own or the reader's. */
export function failRun(view: RunView | undefined, error: ViewError): RunView {
  const { parts, earlier = 0 } = beginRun(view);
  const kept = settle(error.code === "guardrail_tripped" ? withdraw(parts, earlier) : parts);
  if (error.code === "truncated")
    return { status: "cut", parts: kept, error, ...(earlier > 0 && { earlier }) };
  return { status: error.code === "run_aborted" ? "stopped" : "failed", parts: kept, error };
}

/** Returns the view as a running one. After a cut it is still the same run; after any other ending, the next. */
export function beginRun(view: RunView | undefined): RunView {
  if (view?.status === "running") return view;
  if (view?.status === "cut") return runningView(view.parts, view.earlier);
  const parts = mapParts(view?.parts ?? [], markEarlierParts);
  return runningView(parts, parts.length);
}

/** Returns the view of a run that is under way. */
export function runningView(parts: RunPart[], earlier = 0): RunView {
  return earlier > 0 ? { status: "running", parts, earlier } : { status: "running", parts };
}

/** A sub-agent that was paused goes on in the next run, in the same part. */
function markEarlierParts(part: RunPart): RunPart {
  if (part.type !== "tool" || !part.parts) return part;
  return part.state === "unknown" || part.earlier ? { ...part, earlier: part.parts.length } : part;
}

/** Removes the current run's text, reasoning and files, at any depth. */
function withdraw(parts: RunPart[], earlier: number): RunPart[] {
  return parts.flatMap((part, index): RunPart | [] => {
    const isEarlier = index < earlier;
    if (part.type === "agent") return part;
    if (part.type !== "tool") return isEarlier ? part : [];
    const hasRunNow = !isEarlier || part.earlier !== undefined;
    return part.parts && hasRunNow ? { ...part, parts: withdraw(part.parts, part.earlier ?? 0) } : part;
  });
}

/** No delta has had the answer if it is a tool's output, or if `map` has dropped the deltas. */
function isUnstreamed({ finalOutput, answeredByTool }: CompletedRecord, parts: RunPart[]): boolean {
  if (typeof finalOutput !== "string" || !finalOutput) return false;
  if (answeredByTool) return true;
  const lastAnswer = parts.findLastIndex((part) => answerTextOf(part) !== "");
  const lastCall = parts.findLastIndex((part) => part.type === "tool");
  if (lastAnswer > lastCall) return false;
  // The response that had the answer can end with a call, such as a hosted tool's.
  return !parts.map(answerTextOf).join("").endsWith(finalOutput);
}

function answerTextOf(part: RunPart): string {
  return part.type === "text" && part.phase !== "commentary" ? part.text : "";
}

/** The last record says how each call went, even where the server sends no `tool_output`. */
function withStatuses(parts: RunPart[], calls: CompletedRecord["toolCalls"]): RunPart[] {
  if (!parts.some(hasNoOutput)) return parts;
  const unpaired = groupByCall(calls);

  function withStatus(part: RunPart): RunPart {
    if (part.type !== "tool") return part;
    const sameId = unpaired.get(keyOf(part)) ?? [];
    // A call that never started may not have been sent. It is not the call of a part that has finished.
    while (!isOpen(part) && sameId.length > 1 && !sameId.at(-1)?.status) sameId.pop();
    const status = sameId.pop()?.status;
    return status && hasNoOutput(part) ? { ...part, state: status } : part;
  }

  // Paired from the end, since ids are reused and a view can hold earlier runs.
  return sameIfUnchanged(parts, parts.toReversed().map(withStatus).reverse());
}

/** Settles the parts, and gives each call that the run has paused for a part that says what was decided. */
function withQuestions(
  running: RunPart[],
  record: PausedRecord | CompletedRecord,
): { parts: RunPart[]; questions: EndedRun["questions"] } {
  const asked = callsIn<Question>(record.interruptions);
  if (asked.length === 0) return { parts: settle(running), questions: new Map() };

  // A call that has a sub-agent inside it has started, so it does not wait to be allowed to.
  const candidates = groupByCall(
    allParts(running)
      .filter(hasNoOutput)
      .filter((part) => !part.parts),
  );
  const unsent: ToolPart[] = [];
  const hasGoneOn = record.type === "paused";
  const replacements = new Map<RunPart, ToolPart>();
  const questions: EndedRun["questions"] = new Map();
  for (const question of asked) {
    const found = candidates.get(keyOf(question))?.pop();
    const part = found ?? newTool(question);
    if (!found) unsent.push(part);
    const replacement = withQuestion(part, question, hasGoneOn);
    replacements.set(part, replacement);
    questions.set(replacement, question);
  }
  const parts = mapParts([...running, ...unsent], (part) => replacements.get(part) ?? settlePart(part));
  return { parts: sameIfUnchanged(running, parts), questions };
}

function withQuestion(part: ToolPart, question: Question, hasGoneOn: boolean): ToolPart {
  const { approvalId, result } = question;
  const state = stateOf(question, hasGoneOn);
  if (part.state === state && part.approvalId === approvalId) return part;
  return {
    ...part,
    state,
    arguments: question.arguments,
    ...(approvalId && { approvalId }),
    ...(result && { output: result.error ?? result.output }),
  };
}

function stateOf({ approved, inBrowser, result }: Question, hasGoneOn: boolean): ToolState {
  if (result) return result.error === undefined ? "ok" : "failed";
  if (approved) return "running";
  if (!inBrowser) return approved === undefined ? "awaiting_approval" : "not_run";
  // The page may have run a call that it never answered.
  if (approved === false) return "unknown";
  // Only the latest pause asks the page to run a call.
  return hasGoneOn ? "running" : "awaiting_result";
}

function keyOf({ callId, name }: ToolCallName): string {
  return `${callId}\n${name}`;
}

function groupByCall<T extends ToolCallName>(calls: T[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const call of calls) {
    const group = groups.get(keyOf(call));
    if (group) group.push(call);
    else groups.set(keyOf(call), [call]);
  }
  return groups;
}

/** Returns the calls in a record's list, whatever a server's `map` has left of it. */
function callsIn<T extends ToolCallName>(list: T[]): T[] {
  return Array.isArray(list) ? list.filter((call) => typeof call?.callId === "string") : [];
}
