import type { LiveRecord, ToolProgressRecord } from "../protocol/records.js";
import type { ToolCallName } from "../protocol/tool-calls.js";
import type { RunPart, TextPart, ToolPart, ToolState } from "./view.js";

/** The parts that an earlier run left in a view. No text is added to them. */
export type Earlier = ReadonlySet<RunPart>;

/** Deeper than any real chain of sub-agents, and shallow enough for the stack. */
const MAX_DEPTH = 100;

/** Returns the parts with one more record applied, or the same array if the record changes nothing. */
export function addRecord(parts: RunPart[], record: LiveRecord, earlier: Earlier, depth = 0): RunPart[] {
  const last = parts.at(-1);
  const current = last && !earlier.has(last) ? last : undefined;
  switch (record?.type) {
    case "message_start":
      return current?.type === "text" && isEmpty(current) ? parts : [...parts, newText()];
    case "text_delta":
    case "reasoning_delta": {
      const { delta } = record;
      if (typeof delta !== "string" || !delta) return parts;
      const type = record.type === "text_delta" ? "text" : "reasoning";
      if (current?.type === type)
        return replace(parts, parts.length - 1, { ...current, text: current.text + delta });
      return [...parts, type === "text" ? { ...newText(), text: delta } : { type, text: delta }];
    }
    case "citation": {
      if (!record.citation) return parts;
      // A source may be named before any text, and then waits in the part that the text will go into.
      const index = parts.findLastIndex((part) => part.type === "text" && !earlier.has(part));
      const part = (parts[index] as TextPart | undefined) ?? newText();
      return replace(parts, index, { ...part, citations: [...part.citations, record.citation] });
    }
    case "agent_updated":
      return record.agent ? [...parts, { type: "agent", name: record.agent.name }] : parts;
    case "tool_call":
      // Where progress has told of the call first, the part lacks only its parsed arguments.
      return changeTool(parts, record.item, [isUncalled], (part) => ({
        ...part,
        state: part.state === "finished" ? part.state : "running",
        arguments: record.item.arguments,
      }));
    case "tool_output":
      return changeTool(parts, record.item, CONTINUABLE, (part) => ({
        ...part,
        state: record.status ?? "ok",
        ...("output" in record && { output: record.output }),
        ...(part.parts && { parts: settle(part.parts) }),
      }));
    case "tool_progress":
      return depth < MAX_DEPTH ? addProgress(parts, record, earlier, depth) : parts;
    default:
      return parts;
  }
}

/**
 * Returns the parts as they stand once their run is over: nothing is under way, and nothing is empty.
 * @param awaiting gives the part in its place, for a call that awaits approval.
 */
export function settle(parts: RunPart[], awaiting?: (part: ToolPart) => ToolPart | undefined): RunPart[] {
  return mapParts(parts, (part) => {
    if (part.type === "text" && isEmpty(part) && part.citations.length === 0) return undefined;
    if (part.type !== "tool") return part;
    const isOpen = ["preparing", "running", "awaiting_approval"].includes(part.state);
    return awaiting?.(part) ?? (isOpen ? { ...part, state: "unknown" } : part);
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
export function newTool({ callId, name, namespace, kind }: ToolCallName): ToolPart {
  return { type: "tool", callId, name, ...(namespace && { namespace }), kind, state: "preparing" };
}

/** Tells whether a part is this call's, as far as an id and a name can. */
export function isCall(part: RunPart, { callId, name }: ToolCallName): part is ToolPart {
  return part.type === "tool" && part.callId === callId && part.name === name;
}

/** Returns the test for a tool in one of these states. */
export function inState(...states: ToolState[]): (part: RunPart) => part is ToolPart {
  return (part): part is ToolPart => part.type === "tool" && states.includes(part.state);
}

type Test = (part: ToolPart) => boolean;

/** A call that goes on, best match first. One that a pause or a cut left `"unknown"` can be taken up again. */
const CONTINUABLE: Test[] = [
  inState("preparing", "running", "finished", "awaiting_approval"),
  inState("unknown"),
];

/** A tool at the provider runs before its call is sent. Its arguments are then at most the text of the pieces. */
function isUncalled({ state, kind, arguments: args }: ToolPart): boolean {
  const hasRun =
    ["running", "finished", "unknown"].includes(state) && (args === undefined || kind !== "function");
  return state === "preparing" || (hasRun && typeof args !== "object");
}

function addProgress(
  parts: RunPart[],
  record: ToolProgressRecord,
  earlier: Earlier,
  depth: number,
): RunPart[] {
  const { item, stage, delta, event } = record;
  if (stage === "preparing") {
    return changeTool(parts, item, [inState("preparing")], (part) =>
      typeof delta === "string" ? { ...part, arguments: `${part.arguments ?? ""}${delta}` } : part,
    );
  }
  if (stage !== "running" && stage !== "finished") return parts;
  // Without tool_output, an earlier call with the same id stays "finished", and a new start is not its own.
  const tests =
    stage === "running"
      ? [inState("preparing", "running", "awaiting_approval"), inState("unknown")]
      : CONTINUABLE;
  return changeTool(parts, item, tests, (part) => {
    const before = part.parts ?? [];
    const added = event ? addRecord(before, event, earlier, depth + 1) : before;
    const inside = stage === "finished" ? settle(added) : added;
    if (part.state === stage && inside === before && !("data" in record)) return part;
    return {
      ...part,
      state: stage,
      ...("data" in record && { data: record.data }),
      ...(inside !== before && { parts: inside }),
    };
  });
}

/** Changes the latest part of a call that passes the first test that any passes, or else adds one. */
function changeTool(
  parts: RunPart[],
  call: ToolCallName,
  tests: Test[],
  change: (part: ToolPart) => ToolPart,
): RunPart[] {
  if (typeof call?.callId !== "string") return parts;
  for (const test of tests) {
    const index = parts.findLastIndex((part) => isCall(part, call) && test(part));
    if (index >= 0) return replace(parts, index, change(parts[index] as ToolPart));
  }
  return [...parts, change(newTool(call))];
}

/** At index -1, appends. */
function replace(parts: RunPart[], index: number, part: RunPart): RunPart[] {
  if (index < 0) return [...parts, part];
  return parts[index] === part ? parts : parts.with(index, part);
}

function newText(): TextPart {
  return { type: "text", text: "", citations: [] };
}

function isEmpty({ text }: TextPart): boolean {
  return text === "";
}
