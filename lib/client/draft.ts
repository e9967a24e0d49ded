import type { ToolCallName } from "../wire/tool-calls.js";
import type { RunPart, ToolPart } from "../wire/view.js";

/** A list of parts that is being changed. It is copied at the first change, so the original stays as it was. */
export interface Draft {
  parts: RunPart[];
  /** How many of the parts an earlier run left. No text is added to those. */
  earlier: number;
  isChanged: boolean;
  /** No view shares these parts, so they are changed in place. A protocol's are like that. */
  isPrivate: boolean;
}

/** For each call id, the positions in a list at which a part with that id may be. */
type CallIndex = Map<string, number[]>;

/** Up to this many parts, a search costs less than an index. */
const SHORT_LIST = 32;

/**
 * The index of each long list. It only saves time, and is built again for a list that has none. A copy of a list
 * shares the original's index, so every position is checked before it is used.
 */
const indexes = new WeakMap<RunPart[], CallIndex>();

/** Returns a draft of a view's parts, or of those inside a tool's part. */
export function draftOf(
  { parts = [], earlier = 0 }: { parts?: RunPart[]; earlier?: number },
  isPrivate = false,
): Draft {
  return { parts, earlier, isChanged: false, isPrivate };
}

/** Returns a part that may be changed and then given to {@link replace}: a copy, unless the draft is private. */
export function editable<TPart extends RunPart>(draft: Draft, part: TPart): TPart {
  return draft.isPrivate ? part : { ...part };
}

/** Adds a part at the end. */
export function append(draft: Draft, part: RunPart): void {
  if (draft.isChanged) draft.parts.push(part);
  else adoptCopy(draft, draft.parts.concat(part));
  const index = existingIndex(draft.parts);
  if (index) addPosition(index, part, draft.parts.length - 1);
}

/** Puts a part in the place of the one at `position`. */
export function replace(draft: Draft, position: number, part: RunPart): void {
  if (draft.parts[position] === part) return;
  if (!draft.isChanged) adoptCopy(draft, draft.parts.slice());
  draft.parts[position] = part;
}

/** Takes out the part at `position`. */
export function remove(draft: Draft, position: number): void {
  draft.parts = draft.parts.toSpliced(position, 1);
  draft.isChanged = true;
  if (position < draft.earlier) draft.earlier--;
}

/** Returns the position of the latest part of this call that passes `test`, or -1. */
export function findCall(
  { parts }: Draft,
  { callId, name }: ToolCallName,
  test: (part: ToolPart) => boolean,
): number {
  const matches = (part: RunPart | undefined) =>
    part?.type === "tool" && part.callId === callId && part.name === name && test(part);
  if (parts.length <= SHORT_LIST) return parts.findLastIndex(matches);

  const index = existingIndex(parts) ?? buildIndex(parts);
  let latest = -1;
  for (const position of index.get(callId) ?? []) {
    if (position > latest && matches(parts[position])) latest = position;
  }
  return latest;
}

function adoptCopy(draft: Draft, copy: RunPart[]): void {
  const index = existingIndex(draft.parts);
  if (index) indexes.set(copy, index);
  draft.parts = copy;
  draft.isChanged = true;
}

function existingIndex(parts: RunPart[]): CallIndex | undefined {
  return parts.length > SHORT_LIST ? indexes.get(parts) : undefined;
}

function buildIndex(parts: RunPart[]): CallIndex {
  const index: CallIndex = new Map();
  for (const [position, part] of parts.entries()) addPosition(index, part, position);
  indexes.set(parts, index);
  return index;
}

function addPosition(index: CallIndex, part: RunPart, position: number): void {
  if (part.type !== "tool") return;
  const positions = index.get(part.callId);
  if (positions) positions.push(position);
  else index.set(part.callId, [position]);
}
