import type { CompletedRecord, LiveRecord, RunOutputRecord } from "../protocol/records.js";
import type { ToolCall } from "../protocol/tool-calls.js";
import { addRecord, allParts, type Earlier, inState, isCall, mapParts, newTool, settle } from "./parts.js";
import { readErrorRecord } from "./run-output-error.js";
import type { RunPart, RunView, ToolPart } from "./view.js";

const NONE: Earlier = new Set();
/** By view: the parts that came before its current run. Kept aside, so that a view is plain data. */
const earlierParts = new WeakMap<RunView, Earlier>();
const hasNoOutput = inState("preparing", "running", "finished", "awaiting_approval", "unknown");

/**
 * Returns the view that follows from one more record. Start from `undefined`.
 * It is pure, and returns the same view for a record that it does not know.
 */
export function reduceRun(view: RunView | undefined, record: RunOutputRecord | { type: string }): RunView {
  const known = record as RunOutputRecord;
  const before = view ?? { status: "running", parts: [] };
  if (known?.type === "error") return failRun(before, readErrorRecord(known));
  const earlier = earlierIn(before);
  if (known?.type === "completed") return remember(completeRun(before.parts, known), earlier);
  const parts = addRecord(before.parts, known, earlier);
  return parts === before.parts
    ? before
    : remember({ status: "running", parts: withoutStandIn(parts, known) }, earlier);
}

/** Returns the view of a run that has ended on an error, be it the run's own or the reader's. */
export function failRun(view: RunView | undefined, error: NonNullable<RunView["error"]>): RunView {
  const earlier = view ? earlierIn(view) : NONE;
  const isWithdrawn = (part: RunPart) =>
    error.code === "guardrail_tripped" &&
    (part.type === "text" || part.type === "reasoning") &&
    !earlier.has(part);
  const parts = mapParts(settle(view?.parts ?? []), (part) => (isWithdrawn(part) ? undefined : part));
  const status = error.code === "run_aborted" ? "stopped" : error.code === "truncated" ? "cut" : "failed";
  return remember({ status, parts, error }, earlier);
}

/** A record that follows a cut is still the same run's. After any other ending, it begins the next. */
function earlierIn(view: RunView): Earlier {
  const goesOn = view.status === "running" || view.status === "cut";
  return goesOn ? (earlierParts.get(view) ?? NONE) : new Set(allParts(view.parts));
}

function remember(view: RunView, earlier: Earlier): RunView {
  if (earlier.size > 0) earlierParts.set(view, earlier);
  return view;
}

function completeRun(before: RunPart[], record: CompletedRecord): RunView {
  const { finishReason, structuredOutput } = record;
  let parts = withStatuses(before, listOf(record.toolCalls));
  const waiting = new Map<RunPart, ToolCall>();
  for (const call of listOf(record.interruptions)) {
    const matches = allParts(parts).filter(
      (part) => isCall(part, call) && hasNoOutput(part) && !waiting.has(part),
    );
    const part = matches.at(-1) ?? newTool(call);
    if (matches.length === 0) parts = [...parts, part];
    waiting.set(part, call);
  }
  return {
    status: finishReason === "approval_required" ? finishReason : "completed",
    parts: settle(parts, (part) => {
      const call = waiting.get(part);
      if (!call) return undefined;
      return part.state === "awaiting_approval"
        ? part
        : { ...part, state: "awaiting_approval", arguments: call.arguments };
    }),
    ...(finishReason && { finishReason }),
    ...(structuredOutput !== undefined && { structuredOutput }),
  };
}

/** The last record tells how each call went, even where the server sends no `tool_output`. */
function withStatuses(parts: RunPart[], calls: CompletedRecord["toolCalls"]): RunPart[] {
  // Paired from the end, since ids are reused and a view can hold earlier runs.
  const unpaired = new Map<string, typeof calls>();
  for (const call of calls) unpaired.set(call.callId, [...(unpaired.get(call.callId) ?? []), call]);
  const update = (part: RunPart): RunPart => {
    const status = part.type === "tool" ? unpaired.get(part.callId)?.pop()?.status : undefined;
    return status && hasNoOutput(part) ? { ...part, state: status } : part;
  };
  const updated = parts.toReversed().map(update).reverse();
  return updated.every((part, index) => part === parts[index]) ? parts : updated;
}

/**
 * An approval inside a sub-agent gets a part at the top if its call was never sent. Once the sub-agent tells of
 * that call itself, the part inside it takes over.
 */
function withoutStandIn(parts: RunPart[], record: LiveRecord): RunPart[] {
  let inner = record;
  while (inner.type === "tool_progress" && inner.event) inner = inner.event;
  if (inner === record || !("item" in inner) || !inner.item) return parts;
  const { item } = inner;
  const isStandIn = (part: RunPart): part is ToolPart =>
    isCall(part, item) && part.state === "awaiting_approval";
  return parts.some(isStandIn) ? parts.filter((part) => !isStandIn(part)) : parts;
}

function listOf<T>(list: T[]): T[] {
  return Array.isArray(list) ? list.filter(Boolean) : [];
}
