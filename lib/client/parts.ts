import type { LiveRecord, ToolProgressRecord } from "../wire/records.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, TextPart, ToolPart, ToolState } from "../wire/view.js";
import { type Draft, draftOf, findCall, put } from "./draft.js";

/** Deeper than any real chain of sub-agents, and shallow enough for the stack. */
const MAX_DEPTH = 100;

/** The states of a call that is not over. */
export const OPEN: ToolState[] = ["preparing", "running", "awaiting_approval", "awaiting_result"];

/** Applies one record. One that changes nothing leaves the draft as it was. */
export function addRecord(draft: Draft, record: LiveRecord, depth = 0): void {
  const { parts, earlier } = draft;
  const lastIndex = parts.length - 1;
  const current = lastIndex >= earlier ? parts[lastIndex] : undefined;
  switch (record?.type) {
    case "message_start":
      if (current?.type !== "text" || !isEmpty(current)) put(draft, -1, newText());
      break;
    case "text_delta":
    case "reasoning_delta": {
      const { delta } = record;
      if (typeof delta !== "string" || !delta) break;
      const type = record.type === "text_delta" ? "text" : "reasoning";
      if (current?.type === type) put(draft, lastIndex, { ...current, text: current.text + delta });
      else put(draft, -1, type === "text" ? { ...newText(), text: delta } : { type, text: delta });
      break;
    }
    case "citation": {
      if (!record.citation) break;
      // A source may be named before any text, and then waits in the part that the text will go into.
      const index = parts.findLastIndex((part, at) => part.type === "text" && at >= earlier);
      const part = (parts[index] as TextPart | undefined) ?? newText();
      put(draft, index, { ...part, citations: [...part.citations, record.citation] });
      break;
    }
    case "file": {
      const { type, mediaType, filename, callId, url } = record;
      if (typeof url === "string")
        put(draft, -1, { type, mediaType, ...(filename && { filename }), callId, url });
      break;
    }
    case "agent_updated":
      if (record.agent) put(draft, -1, { type: "agent", name: record.agent.name });
      break;
    case "tool_call":
      // Where progress has named the call first, the part lacks only its parsed arguments.
      changeTool(draft, record.item, [isUncalled], (part) => ({
        ...part,
        state: part.state === "finished" ? part.state : "running",
        arguments: record.item.arguments,
      }));
      break;
    case "tool_output":
      if (repeatsResult(draft, record)) break;
      changeTool(draft, record.item, CONTINUABLE, (part) => ({
        ...part,
        state: record.status ?? "ok",
        ...("output" in record && { output: record.output }),
        ...(part.parts && { parts: settle(part.parts) }),
      }));
      break;
    case "tool_progress":
      if (depth < MAX_DEPTH && !repeatsResult(draft, record)) addProgress(draft, record, depth);
  }
}

/**
 * Returns the parts as they stand once their run is over: nothing is under way, and nothing is empty.
 * @param awaiting gives the part in its place, for a call that the run has paused for.
 */
export function settle(parts: RunPart[], awaiting?: (part: ToolPart) => ToolPart | undefined): RunPart[] {
  return mapParts(parts, (part) => {
    if (part.type === "text" && isEmpty(part) && part.citations.length === 0) return undefined;
    if (part.type !== "tool") return part;
    return awaiting?.(part) ?? (OPEN.includes(part.state) ? { ...part, state: "unknown" } : part);
  });
}

/** Replaces or drops each part, at any depth. What does not change keeps its identity. */
export function mapParts(parts: RunPart[], change: (part: RunPart) => RunPart | undefined): RunPart[] {
  const changed = parts.flatMap((part) => {
    const inside = part.type === "tool" && part.parts ? mapParts(part.parts, change) : undefined;
    return change(part.type === "tool" && inside !== part.parts ? { ...part, parts: inside } : part) ?? [];
  });
  return changed.length === parts.length && changed.every((part, index) => part === parts[index])
    ? parts
    : changed;
}

/** Lists the parts at every depth. */
export function allParts(parts: RunPart[]): RunPart[] {
  return parts.flatMap((part) =>
    part.type === "tool" && part.parts ? [part, ...allParts(part.parts)] : part,
  );
}

/** Returns a part for a call that has not been heard of before. */
export function newTool({ callId, name, namespace, kind, inBrowser }: ToolCallName): ToolPart {
  return {
    type: "tool",
    callId,
    name,
    ...(namespace && { namespace }),
    kind,
    ...(inBrowser && { inBrowser }),
    state: "preparing",
  };
}

/** Returns the record that a sub-agent has reported, however deep, or else the record itself. */
export function innermost(record: LiveRecord): LiveRecord {
  let inner = record;
  while (inner?.type === "tool_progress" && inner.event) inner = inner.event;
  return inner;
}

/** Returns the test for a tool in one of these states. */
export function inState(...states: ToolState[]): (part: RunPart) => part is ToolPart {
  return (part): part is ToolPart => part.type === "tool" && states.includes(part.state);
}

type Test = (part: ToolPart) => boolean;

/** A call that goes on, best match first. One that a pause or a cut left `"unknown"` can be taken up again. */
const CONTINUABLE: Test[] = [
  inState(...OPEN, "finished"),
  inState("unknown"),
  // A chat's turn says that a call was rejected before the SDK gives its output.
  (part) => part.state === "not_run" && part.approvalId !== undefined && !("output" in part),
];

/** A tool at the provider runs before its call is sent. Its arguments are then at most the text of the pieces. */
function isUncalled({ state, kind, arguments: args }: ToolPart): boolean {
  const hasRun =
    ["running", "finished", "unknown"].includes(state) && (args === undefined || kind !== "function");
  return state === "preparing" || (hasRun && typeof args !== "object");
}

/** A `paused` record gives a browser call its result. The run that goes on then reports that call once more. */
function repeatsResult(draft: Draft, record: LiveRecord): boolean {
  const { item, stage, status } = innermost(record) as {
    item?: ToolCallName;
    stage?: string;
    status?: string;
  };
  const isEnding = stage ? stage !== "preparing" : status === "ok" || status === "failed";
  if (!item?.inBrowser || !isEnding) return false;
  const latest = draft.parts[findCall(draft, item, () => true)];
  return latest !== undefined && inState("ok", "failed")(latest);
}

function addProgress(draft: Draft, record: ToolProgressRecord, depth: number): void {
  const { item, stage, delta, event } = record;
  if (stage === "preparing") {
    changeTool(draft, item, [inState("preparing")], (part) =>
      typeof delta === "string" ? { ...part, arguments: `${part.arguments ?? ""}${delta}` } : part,
    );
  }
  if (stage !== "running" && stage !== "finished") return;
  // Without tool_output, an earlier call with the same id stays "finished", and a new start is not its own.
  const tests = stage === "running" ? [inState(...OPEN), inState("unknown")] : CONTINUABLE;
  changeTool(draft, item, tests, (part) => {
    const inner = draftOf(part);
    const before = inner.parts;
    if (event) addRecord(inner, event, depth + 1);
    const inside = stage === "finished" ? settle(inner.parts) : inner.parts;
    if (part.state === stage && inside === before && !("data" in record)) return part;
    return {
      ...part,
      state: stage,
      ...("data" in record && { data: record.data }),
      ...(inside !== before && { parts: inside }),
    };
  });
}

/** Changes a call's part, or adds one if it has none. Each of `tests` is tried in turn, and picks the latest match. */
function changeTool(
  draft: Draft,
  call: ToolCallName,
  tests: Test[],
  change: (part: ToolPart) => ToolPart,
): void {
  if (typeof call?.callId !== "string") return;
  let index = -1;
  for (const test of tests) if (index < 0) index = findCall(draft, call, test);
  put(draft, index, change((draft.parts[index] as ToolPart | undefined) ?? newTool(call)));
}

function newText(): TextPart {
  return { type: "text", text: "", citations: [] };
}

function isEmpty({ text }: TextPart): boolean {
  return text === "";
}
