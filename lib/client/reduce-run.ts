import type { CompletedRecord, LiveRecord, PausedRecord, RunOutputRecord } from "../wire/records.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, RunView, ToolPart, ToolState, ViewError } from "../wire/view.js";
import { type Draft, draftOf, findCall, remove } from "./draft.js";
import { addRecord, allParts, innermost, inState, mapParts, newTool, OPEN, settle } from "./parts.js";
import { readErrorRecord } from "./run-output-error.js";

type Asked = PausedRecord["interruptions"][number];

const hasNoOutput = inState(...OPEN, "finished", "unknown");

/**
 * Returns the view that follows from one more record. Start from `undefined`.
 * It is pure, and returns the same view for a record that it does not know.
 */
export function reduceRun<TOutput = unknown>(
  view: RunView<TOutput> | undefined,
  record: RunOutputRecord | { type: string },
): RunView<TOutput> {
  return applyRecords(view, [record as RunOutputRecord]) as RunView<TOutput>;
}

/** Applies several records, and copies the parts only once for all of them. */
export function applyRecords(given: RunView | undefined, records: RunOutputRecord[]): RunView {
  let view = given ?? beginRun(given);
  let running = beginRun(view);
  let draft = draftOf(running);
  for (let index = 0; index < records.length; index++) {
    let record = records[index] as RunOutputRecord;
    if (record?.type === "completed" || record?.type === "error" || record?.type === "paused") {
      view = endRun({ ...running, parts: draft.parts, earlier: draft.earlier }, record);
      running = beginRun(view);
      draft = draftOf(running);
      continue;
    }
    for (let next = records[index + 1]; isText(record) && isText(next); next = records[++index + 1]) {
      record = { type: "text_delta", delta: record.delta + next.delta };
    }
    addRecord(draft, record);
    removeStandIn(draft, record);
  }
  if (!draft.isChanged) return view;
  const { parts, earlier } = draft;
  return earlier > 0 ? { status: "running", parts, earlier } : { status: "running", parts };
}

/** Returns the view as a running one. After a cut it is still the same run; after any other ending, the next. */
export function beginRun(view: RunView | undefined): RunView {
  if (view?.status === "running") return view;
  if (view?.status === "cut")
    return { status: "running", parts: view.parts, ...(view.earlier && { earlier: view.earlier }) };
  // A sub-agent that was paused goes on in the next run, in the same part.
  const parts = mapParts(view?.parts ?? [], (part) =>
    part.type === "tool" && part.parts && (part.state === "unknown" || part.earlier)
      ? { ...part, earlier: part.parts.length }
      : part,
  );
  return { status: "running", parts, ...(parts.length > 0 && { earlier: parts.length }) };
}

/** Returns the view of a run that has ended on an error, be it the run's own or the reader's. */
export function failRun(view: RunView | undefined, error: ViewError): RunView {
  const { parts, earlier = 0 } = beginRun(view);
  const kept = settle(error.code === "guardrail_tripped" ? withdraw(parts, earlier) : parts);
  if (error.code === "truncated")
    return { status: "cut", parts: kept, error, ...(earlier > 0 && { earlier }) };
  return { status: error.code === "run_aborted" ? "stopped" : "failed", parts: kept, error };
}

function endRun(view: RunView, record: Exclude<RunOutputRecord, LiveRecord>): RunView {
  if (record.type === "error") return failRun(view, readErrorRecord(record));
  const parts = withApprovals(
    withStatuses(view.parts, listOf(record.toolCalls)),
    listOf(record.interruptions),
    record.type === "paused",
  );
  if (record.type === "paused") return beginRun({ status: "approval_required", parts });
  const { finishReason, structuredOutput, usage } = record;
  const isUnseen = isAnswerUnseen(parts.slice(view.earlier), record);
  return {
    status: finishReason === "approval_required" ? finishReason : "completed",
    parts: isUnseen ? [...parts, { type: "text", text: record.finalOutput, citations: [] }] : parts,
    ...(finishReason && { finishReason }),
    ...(structuredOutput !== undefined && { structuredOutput }),
    ...(usage && { usage }),
  };
}

/** Removes the current run's text, reasoning and files, at any depth. */
function withdraw(parts: RunPart[], earlier: number): RunPart[] {
  return parts.flatMap((part, index): RunPart | [] => {
    if (part.type === "text" || part.type === "reasoning" || part.type === "file")
      return index < earlier ? part : [];
    if (part.type !== "tool" || !part.parts || (index < earlier && part.earlier === undefined)) return part;
    return { ...part, parts: withdraw(part.parts, part.earlier ?? 0) };
  });
}

/** No delta has had the answer if it is a tool's output, or if `map` has dropped the deltas. */
function isAnswerUnseen(parts: RunPart[], { finalOutput, answeredByTool }: CompletedRecord): boolean {
  if (typeof finalOutput !== "string" || !finalOutput) return false;
  const last = parts.findLast((part) => part.type === "tool" || (part.type === "text" && part.text));
  if (answeredByTool || last?.type === "text") return answeredByTool === true;
  return !parts
    .map((part) => (part.type === "text" ? part.text : ""))
    .join("")
    .endsWith(finalOutput);
}

/** Settles the parts, and gives each call that was asked about a part that says what was decided. */
function withApprovals(before: RunPart[], interruptions: Asked[], hasGoneOn: boolean): RunPart[] {
  const open = groupBy(allParts(before).filter(hasNoOutput));
  const parts = interruptions.length > 0 ? [...before] : before;
  const asked = new Map<RunPart, Asked>();
  for (const call of interruptions) {
    const found = open.get(keyOf(call))?.pop();
    asked.set(found ?? (parts[parts.push(newTool(call)) - 1] as ToolPart), call);
  }
  return settle(parts, (part) => {
    const call = asked.get(part);
    if (!call) return undefined;
    const { approvalId, result } = call;
    const state = stateOf(call, hasGoneOn);
    if (part.state === state && part.approvalId === approvalId) return part;
    return {
      ...part,
      state,
      arguments: call.arguments,
      ...(approvalId && { approvalId }),
      ...(result && { output: result.error ?? result.output }),
    };
  });
}

function stateOf({ approved, inBrowser, result }: Asked, hasGoneOn: boolean): ToolState {
  if (result) return result.error === undefined ? "ok" : "failed";
  if (approved) return "running";
  if (!inBrowser) return approved === undefined ? "awaiting_approval" : "not_run";
  // The page may have run a call that it never answered. Only the latest pause asks it to run one.
  return approved === false ? "unknown" : hasGoneOn ? "running" : "awaiting_result";
}

/** The last record says how each call went, even where the server sends no `tool_output`. */
function withStatuses(parts: RunPart[], calls: CompletedRecord["toolCalls"]): RunPart[] {
  // Paired from the end, since ids are reused and a view can hold earlier runs.
  const unpaired = groupBy(calls);
  const update = (part: RunPart): RunPart => {
    const status = part.type === "tool" ? unpaired.get(keyOf(part))?.pop()?.status : undefined;
    return status && hasNoOutput(part) ? { ...part, state: status } : part;
  };
  const updated = parts.toReversed().map(update).reverse();
  return updated.every((part, index) => part === parts[index]) ? parts : updated;
}

/**
 * An approval inside a sub-agent gets a part at the top if its call was never sent. Once the sub-agent reports
 * that call itself, the part inside it takes over.
 */
function removeStandIn(draft: Draft, record: LiveRecord): void {
  const inner = innermost(record);
  const { item } = (inner ?? {}) as { item?: ToolCallName };
  if (inner === record || !item) return;
  const isStandIn = (part: ToolPart) =>
    part.state === "awaiting_approval" ||
    part.state === "awaiting_result" ||
    (part.approvalId !== undefined && !("output" in part));
  const index = findCall(draft, item, isStandIn);
  if (index >= 0) remove(draft, index);
}

function isText(record: RunOutputRecord | undefined): record is Extract<LiveRecord, { type: "text_delta" }> {
  return record?.type === "text_delta" && typeof record.delta === "string";
}

function keyOf({ callId, name }: ToolCallName): string {
  return `${callId}\n${name}`;
}

function groupBy<T extends ToolCallName>(items: T[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

function listOf<T>(list: T[]): T[] {
  return Array.isArray(list)
    ? list.filter((call) => typeof (call as { callId?: unknown })?.callId === "string")
    : [];
}
