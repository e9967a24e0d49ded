// The reducer's rules for the records before a run's last. A view and both protocols are built by them.
// A server's `map` may have changed any field, so a record that lacks what it needs is skipped.
import type { Citation, MessagePhase } from "../wire/answer.js";
import type {
  FileRecord,
  LiveRecord,
  ToolCallRecord,
  ToolOutputRecord,
  ToolProgressRecord,
} from "../wire/records.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, TextPart, ToolPart } from "../wire/view.js";
import { append, type Draft, draftOf, editable, findCall, remove, replace } from "./draft.js";
import { inState, newText, newTool, OPEN, settle } from "./parts.js";

/** Where a record has gone. */
export interface Placement {
  /** The part that the record is about, as it is now. */
  part: RunPart;
  /** For a call's record: the part as it was. */
  before?: ToolPart;
  /** For a sub-agent's record: where it has gone inside `part`. */
  inner?: Placement | undefined;
}

/** Whose record is being applied. */
interface Nesting {
  /** 0 for the run's own agent, and one more for each sub-agent. */
  depth: number;
  /** The part at the top that has stood in for the sub-agent's call. See {@link findStandIn}. */
  standIn?: ToolPart | undefined;
}

type ToolRecord = ToolCallRecord | ToolOutputRecord | ToolProgressRecord;
type Test = (part: ToolPart) => boolean;

/** Deeper than any real chain of sub-agents, and shallow enough for the stack. */
const MAX_DEPTH = 100;
const TOP: Nesting = { depth: 0 };
/** The position of a new part. A search that finds no part gives the same number. */
const AT_END = -1;

/** Applies one record. Returns where it has gone, or `undefined` if it was skipped and the draft is as it was. */
export function addRecord(draft: Draft, record: LiveRecord): Placement | undefined {
  const position = record?.type === "tool_progress" ? findStandIn(draft, record) : -1;
  if (position < 0) return place(draft, record, TOP);

  const standIn = draft.parts[position] as ToolPart;
  const placement = place(draft, record, { depth: 0, standIn });
  if (placement && innermostPlacement(placement).before === standIn) remove(draft, position);
  return placement;
}

/** Returns the record that a sub-agent has reported, however deep, or else the record itself. */
export function innermost(record: LiveRecord): LiveRecord {
  let inner = record;
  while (inner?.type === "tool_progress" && inner.event) inner = inner.event;
  return inner;
}

/** Returns where the record of {@link innermost} has gone. */
export function innermostPlacement(placement: Placement): Placement {
  return placement.inner ? innermostPlacement(placement.inner) : placement;
}

function place(draft: Draft, record: LiveRecord, nesting: Nesting): Placement | undefined {
  switch (record?.type) {
    case "text_delta":
      return addDelta(draft, "text", record.delta);
    case "reasoning_delta":
      return addDelta(draft, "reasoning", record.delta);
    case "message_start":
      return startMessage(draft, record.phase);
    case "citation":
      return record.citation ? addCitation(draft, record.citation) : undefined;
    case "file":
      return addFile(draft, record);
    case "agent_updated":
      return record.agent ? put(draft, AT_END, { type: "agent", name: record.agent.name }) : undefined;
    case "tool_call":
    case "tool_output":
    case "tool_progress":
      return addToolRecord(draft, record, nesting);
    default:
      return undefined;
  }
}

/** Puts a part in place of the one at `position`, or adds it for `AT_END`. */
function put(draft: Draft, position: number, part: RunPart): Placement {
  if (position < 0) append(draft, part);
  else replace(draft, position, part);
  return { part };
}

/** Returns the last part, unless it belongs to an earlier run. */
function currentPart({ parts, earlier }: Draft): RunPart | undefined {
  return parts.length > earlier ? parts[parts.length - 1] : undefined;
}

function addDelta(draft: Draft, type: "text" | "reasoning", delta: unknown): Placement | undefined {
  if (typeof delta !== "string" || !delta) return undefined;
  const current = currentPart(draft);
  if (current?.type !== type) {
    return put(draft, AT_END, type === "text" ? newText(delta) : { type, text: delta });
  }
  const part = editable(draft, current);
  part.text += delta;
  return put(draft, draft.parts.length - 1, part);
}

function startMessage(draft: Draft, phase: MessagePhase | undefined): Placement {
  const current = currentPart(draft);
  if (current?.type !== "text" || current.text !== "") return put(draft, AT_END, newText("", phase));
  if (current.phase === phase) return { part: current };
  return put(draft, draft.parts.length - 1, { ...newText("", phase), citations: current.citations });
}

/** A source may be named before any text, and then waits in the part that the text will go into. */
function addCitation(draft: Draft, citation: Citation): Placement {
  const position = draft.parts.findLastIndex((part, index) => part.type === "text" && index >= draft.earlier);
  const part = position < 0 ? newText("") : (draft.parts[position] as TextPart);
  return put(draft, position, { ...part, citations: [...part.citations, citation] });
}

function addFile(
  draft: Draft,
  { type, mediaType, filename, callId, url }: FileRecord,
): Placement | undefined {
  if (typeof url !== "string") return undefined;
  return put(draft, AT_END, { type, mediaType, ...(filename && { filename }), callId, url });
}

function addToolRecord(draft: Draft, record: ToolRecord, nesting: Nesting): Placement | undefined {
  const tests = testsFor(record);
  if (!tests || typeof record.item?.callId !== "string") return undefined;
  if (nesting.depth > MAX_DEPTH || repeatsBrowserResult(draft, record)) return undefined;

  const position = findByTests(draft, record.item, tests);
  const standIn = innermost(record) === record ? nesting.standIn : undefined;
  const before = position < 0 ? (standIn ?? newTool(record.item)) : (draft.parts[position] as ToolPart);
  const { part, inner } = changeTool(draft, before, record, nesting);
  put(draft, position, part);
  return { part, before, inner };
}

const PREPARING: Test[] = [inState("preparing")];
const UNCALLED: Test[] = [awaitsToolCall];
/** A call that a pause or a cut has left `"unknown"` can be taken up again. */
const RUNNABLE: Test[] = [inState(...OPEN), inState("unknown")];
const ENDABLE: Test[] = [inState(...OPEN, "finished"), inState("unknown"), isRejectedWithoutOutput];

/** Providers reuse call ids. Returns the tests for the part that a record continues, with the best match first. */
function testsFor(record: ToolRecord): Test[] | undefined {
  if (record.type === "tool_call") return UNCALLED;
  if (record.type === "tool_output" || record.stage === "finished") return ENDABLE;
  if (record.stage === "preparing") return PREPARING;
  // Without `tool_output`, an earlier call with the same id stays "finished", and a new start is not its own.
  return record.stage === "running" ? RUNNABLE : undefined;
}

function findByTests(draft: Draft, call: ToolCallName, tests: Test[]): number {
  for (const test of tests) {
    const position = findCall(draft, call, test);
    if (position >= 0) return position;
  }
  return -1;
}

/** Whether only progress has named the call so far. A tool at the provider even runs before its `tool_call`. */
function awaitsToolCall({ state, kind, arguments: input }: ToolPart): boolean {
  if (state === "preparing") return true;
  if (state !== "running" && state !== "finished" && state !== "unknown") return false;
  if (input === undefined) return true;
  // Until then, such a tool's arguments are at most the text of their pieces.
  return kind !== "function" && typeof input !== "object";
}

/** A chat's turn says that a call was rejected before the SDK gives its output. */
function isRejectedWithoutOutput(part: ToolPart): boolean {
  return part.state === "not_run" && part.approvalId !== undefined && !("output" in part);
}

function changeTool(draft: Draft, before: ToolPart, record: ToolRecord, nesting: Nesting): Placement {
  if (record.type === "tool_progress") return withProgress(draft, before, record, nesting);
  const part = editable(draft, before);
  if (record.type === "tool_call") {
    if (part.state !== "finished") part.state = "running";
    part.arguments = record.item.arguments;
  } else {
    part.state = record.status ?? "ok";
    if ("output" in record) part.output = record.output;
    if (part.parts) part.parts = settle(part.parts);
  }
  return { part };
}

function withProgress(
  draft: Draft,
  before: ToolPart,
  record: ToolProgressRecord,
  nesting: Nesting,
): Placement {
  const { stage, delta, event } = record;
  if (stage === "preparing") {
    if (typeof delta !== "string") return { part: before };
    const part = editable(draft, before);
    part.arguments = `${part.arguments ?? ""}${delta}`;
    return { part };
  }

  const inside = draftOf(before, draft.isPrivate);
  const insideBefore = inside.parts;
  const inner = event
    ? place(inside, event, { depth: nesting.depth + 1, standIn: nesting.standIn })
    : undefined;
  const insideAfter = stage === "finished" ? settle(inside.parts) : inside.parts;
  const hasData = "data" in record;
  if (before.state === stage && insideAfter === insideBefore && !hasData) return { part: before, inner };

  const part = editable(draft, before);
  part.state = stage;
  if (hasData) part.data = record.data;
  if (insideAfter !== insideBefore) part.parts = insideAfter;
  return { part, inner };
}

/** A `paused` record gives a browser call its result. The run that goes on then reports that call once more. */
function repeatsBrowserResult(draft: Draft, outer: ToolRecord): boolean {
  const record = innermost(outer);
  if (!isRunOrResult(record) || !record.item.inBrowser) return false;
  if (record.type === "tool_output" && record.status !== "ok" && record.status !== "failed") return false;
  const latest = draft.parts[findCall(draft, record.item, () => true)];
  return latest !== undefined && inState("ok", "failed")(latest);
}

/**
 * An approval inside a sub-agent gets a part at the top if its call was never sent. Once the sub-agent reports that
 * call itself, the part moves inside it. Returns the position of the part that this record would move, or -1.
 */
function findStandIn(draft: Draft, outer: ToolProgressRecord): number {
  const record = innermost(outer);
  if (record === outer || !isRunOrResult(record)) return -1;
  return findCall(draft, record.item, (part) => {
    if (part.state === "awaiting_approval" || part.state === "awaiting_result") return true;
    return part.approvalId !== undefined && !("output" in part);
  });
}

/** Whether a record is about a call that the model has made already. */
function isRunOrResult(record: LiveRecord): record is ToolOutputRecord | ToolProgressRecord {
  const isRun = record.type === "tool_progress" && record.stage !== "preparing";
  return (isRun || record.type === "tool_output") && Boolean(record.item);
}
