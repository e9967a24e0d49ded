import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, ToolPart } from "../wire/view.js";

/** A list of parts that is being changed. It is copied at the first change, so the original stays as it was. */
export interface Draft {
  parts: RunPart[];
  /** How many of the parts an earlier run left. No text is added to those. */
  earlier: number;
  isChanged: boolean;
}

/** Up to this many parts, a search costs less than an index. */
const SHORT_LIST = 32;
/**
 * By list: where each call id may be. It only saves time, and is rebuilt for a list that has none. A copy of a list
 * shares its index, so every position is checked before it is used.
 */
const indexes = new WeakMap<RunPart[], Map<string, number[]>>();

/** Returns a draft of a view's parts, or of those inside a tool's part. */
export function draftOf({ parts = [], earlier = 0 }: { parts?: RunPart[]; earlier?: number }): Draft {
  return { parts, earlier, isChanged: false };
}

/** Replaces the part at `index`. At -1, it appends one. */
export function put(draft: Draft, index: number, part: RunPart): void {
  if (index >= 0 && draft.parts[index] === part) return;
  const positions = draft.parts.length > SHORT_LIST ? indexes.get(draft.parts) : undefined;
  if (!draft.isChanged) {
    draft.parts = index < 0 ? draft.parts.concat(part) : draft.parts.slice();
    draft.isChanged = true;
    if (positions) indexes.set(draft.parts, positions);
  } else if (index < 0) draft.parts.push(part);
  if (index >= 0) draft.parts[index] = part;
  else if (positions) addPosition(positions, part, draft.parts.length - 1);
}

/** Takes a part out. */
export function remove(draft: Draft, index: number): void {
  draft.parts = draft.parts.toSpliced(index, 1);
  draft.isChanged = true;
  if (index < draft.earlier) draft.earlier--;
}

/** Returns the index of the latest part of this call that passes `test`, or -1. */
export function findCall(
  { parts }: Draft,
  { callId, name }: ToolCallName,
  test: (part: ToolPart) => boolean,
): number {
  const matches = (part?: RunPart) =>
    part?.type === "tool" && part.callId === callId && part.name === name && test(part);
  if (parts.length <= SHORT_LIST) return parts.findLastIndex(matches);
  let positions = indexes.get(parts);
  if (!positions) {
    positions = new Map();
    for (const [index, part] of parts.entries()) addPosition(positions, part, index);
    indexes.set(parts, positions);
  }
  return (positions.get(callId) ?? []).reduce(
    (latest, index) => (index > latest && matches(parts[index]) ? index : latest),
    -1,
  );
}

function addPosition(positions: Map<string, number[]>, part: RunPart, index: number): void {
  if (part.type === "tool") positions.get(part.callId)?.push(index) ?? positions.set(part.callId, [index]);
}
