// Makes, tests and walks the parts of a view.
import type { MessagePhase } from "../wire/answer.js";
import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, TextPart, ToolPart, ToolState } from "../wire/view.js";

/** The states of a call that is not over. */
export const OPEN: ToolState[] = ["preparing", "running", "awaiting_approval", "awaiting_result"];

/** Returns the part of a message. */
export function newText(text: string, phase?: MessagePhase): TextPart {
  return { type: "text", text, citations: [], ...(phase && { phase }) };
}

/** Returns the part of a call that has not been heard of before. */
export function newTool({ callId, name, namespace, kind, inBrowser }: ToolCallName): ToolPart {
  const part: ToolPart = { type: "tool", callId, name, kind, state: "preparing" };
  if (namespace) part.namespace = namespace;
  if (inBrowser) part.inBrowser = true;
  return part;
}

/** Returns the test for a tool's part in one of these states. */
export function inState(...states: ToolState[]): (part: RunPart) => part is ToolPart {
  return (part): part is ToolPart => part.type === "tool" && states.includes(part.state);
}

/** Lists the parts at every depth. */
export function allParts(parts: RunPart[]): RunPart[] {
  return parts.flatMap((part) =>
    part.type === "tool" && part.parts ? [part, ...allParts(part.parts)] : part,
  );
}

/** Replaces or drops each part, at any depth and from the inside out. What does not change keeps its identity. */
export function mapParts(parts: RunPart[], change: (part: RunPart) => RunPart | undefined): RunPart[] {
  const changed = parts.map((part) => change(mapInside(part, change)));
  const kept = changed.filter((part) => part !== undefined);
  return sameIfUnchanged(parts, kept);
}

/** Returns `before` if `after` has the very same parts, so that a page need not draw them again. */
export function sameIfUnchanged(before: RunPart[], after: RunPart[]): RunPart[] {
  const isSame = after.length === before.length && after.every((part, index) => part === before[index]);
  return isSame ? before : after;
}

/** Returns the parts as they stand once their run is over: nothing is under way, and nothing is empty. */
export function settle(parts: RunPart[]): RunPart[] {
  return mapParts(parts, settlePart);
}

/** Does what {@link settle} does to one part, and not to the parts inside it. */
export function settlePart(part: RunPart): RunPart | undefined {
  if (part.type === "text" && part.text === "" && part.citations.length === 0) return undefined;
  if (part.type === "tool" && OPEN.includes(part.state)) return { ...part, state: "unknown" };
  return part;
}

function mapInside(part: RunPart, change: (part: RunPart) => RunPart | undefined): RunPart {
  if (part.type !== "tool" || !part.parts) return part;
  const inside = mapParts(part.parts, change);
  return inside === part.parts ? part : { ...part, parts: inside };
}
