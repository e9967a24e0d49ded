/// <reference lib="es2024.string" />
import type { AgentInputItem } from "@openai/agents";

type Item = AgentInputItem;
type ContentPart = { type: string; text?: string; refusal?: string };

const NO_OUTPUT = "The tool ran and gave no output.";
const CALL = /^(function|computer|shell|apply_patch)_call$/;
const RESULT = /_call_(result|output)$/;

/**
 * Mends what providers refuse in a history: blank text, half a surrogate pair, a call's broken arguments or
 * name, repeated ids, and an item that has lost its partner. A sound item is returned as it is. An item is
 * mended in the same way whatever later steps add, so that a provider's prompt cache holds.
 */
export function cleanItems(items: AgentInputItem[]): AgentInputItem[] {
  const cleaned: Item[] = [];
  const usedIds = new Set<string | undefined>();
  const withOwnCallId = callRenamer();
  for (const group of groupByReasoning(items)) {
    const mended = group.map((item) => mend(wellFormed(item), usedIds));
    if (mended.every((item) => !item || isReasoning(item))) continue;
    const reasoningCount = group.findIndex((item) => !isReasoning(item));
    const keepsIds = areIdsTied(mended[0], mended[Math.max(reasoningCount, 1)], usedIds);
    for (const item of mended) {
      if (!item) continue;
      const losesId = usedIds.has(item.id) || (!keepsIds && isIdOptional(item));
      const renamed = withOwnCallId(losesId ? withoutId(item) : item);
      if (renamed) cleaned.push(renamed);
      if (item.id !== undefined) usedIds.add(item.id);
    }
  }
  return cleaned;
}

/** Splits items into groups. A group is reasoning with the output that follows it, or any other item alone. */
function groupByReasoning(items: Item[]): Item[][] {
  const groups: Item[][] = [];
  let group: Item[] = [];
  for (const item of items) {
    const goesOn = isReasoning(item) ? isReasoning(group.at(-1)) : isReasoning(group[0]) && isOutput(item);
    if (goesOn) {
      group.push(item);
    } else {
      group = [item];
      groups.push(group);
    }
  }
  return groups;
}

/**
 * OpenAI refuses the id of reasoning without its follower's, and the other way round. Output that stands alone may
 * have lost its reasoning to a handoff's filter or an import, and does as well without an id.
 */
function areIdsTied(
  reasoning: Item | undefined,
  follower: Item | undefined,
  usedIds: Set<string | undefined>,
): boolean {
  if (!reasoning?.id || !follower) return false;
  if ("role" in follower && !follower.id) return false;
  return !usedIds.has(reasoning.id) && !usedIds.has(follower.id);
}

function isIdOptional(item: Item): boolean {
  return "role" in item ? item.role === "assistant" : isReasoning(item) || item.type === "function_call";
}

function isReasoning(item: Item | undefined): boolean {
  return item?.type === "reasoning";
}

/** Returns whether the item is something other than reasoning that a model makes. */
function isOutput(item: Item): boolean {
  return "role" in item ? item.role === "assistant" : /(_call|^program)$/.test(item.type);
}

function withoutId(item: Item): Item {
  if (item.id === undefined) return item;
  const { id: _id, ...rest } = item;
  return rest as Item;
}

/**
 * Returns a function that gives a suffix to a call whose id an earlier call has, and to its result. The SDK would
 * merge the two calls. For a result whose call a filter has removed, it gives `undefined`.
 */
function callRenamer(): (item: Item) => Item | undefined {
  /** By each id that is in use: the highest suffix that it has been given, or 1. */
  const suffixes = new Map<string, number>();
  /** By a call's own id: the ids of those calls that have had no result yet. */
  const unanswered = new Map<string, string[]>();

  function renameCall(given: string): string {
    let suffix = suffixes.get(given) ?? 1;
    let callId = given;
    while (suffixes.has(callId)) {
      suffix++;
      callId = `${given}_${suffix}`;
    }
    suffixes.set(callId, 1);
    suffixes.set(given, suffix);
    unanswered.set(given, [...(unanswered.get(given) ?? []), callId]);
    return callId;
  }

  return (item) => {
    if (!("callId" in item && typeof item.callId === "string")) return item;
    if (CALL.test(item.type)) return withField(item, "callId", renameCall(item.callId));
    if (!RESULT.test(item.type)) return item;
    const callId = unanswered.get(item.callId)?.shift();
    return callId === undefined ? undefined : withField(item, "callId", callId);
  };
}

/** Mends one item by itself. An empty message gives undefined, as does a hosted call that is a repeat. */
function mend(item: Item, usedIds: Set<string | undefined>): Item | undefined {
  if (item.type === "hosted_tool_call" && usedIds.has(item.id)) return undefined;
  if ("role" in item) {
    const content = withoutBlanks(item.content);
    return content ? withField(item, "content", content) : undefined;
  }
  if (item.type !== "function_call" && item.type !== "function_call_result") return item;
  const named = withField(item, "name", item.name.replace(/[^\w-]|^$/g, "_"));
  if (named.type === "function_call") return withField(named, "arguments", soundArguments(named.arguments));
  return withField(named, "output", withoutBlanks(named.output) ?? { type: "text", text: NO_OUTPUT });
}

/** Returns text, a part or a list of parts without what is blank, or undefined if nothing is left. */
function withoutBlanks<T extends string | ContentPart | ContentPart[]>(content: T): T | undefined {
  if (Array.isArray(content)) {
    const parts = content.filter(withoutBlanks);
    if (parts.length === 0) return undefined;
    return parts.length === content.length ? content : (parts as T);
  }
  const text = typeof content === "string" ? content : (content.text ?? content.refusal);
  return text === undefined || /[^\s\p{Cc}]/u.test(text) ? content : undefined;
}

function soundArguments(text: string): string {
  try {
    const parsed: unknown = JSON.parse(text);
    if (!parsed || typeof parsed !== "object" || Array.isArray(parsed)) return "{}";
    const mended = wellFormed(parsed);
    return mended === parsed ? text : JSON.stringify(mended);
  } catch {
    return "{}";
  }
}

/** Replaces every half of a surrogate pair. V8 does not scan a one-byte string for one, so base64 is free. */
function wellFormed<T>(value: T): T {
  if (isWellFormed(value)) return value;
  if (typeof value === "string") return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  const fields = Object.entries(value as object).map(([key, field]) => [wellFormed(key), wellFormed(field)]);
  return Object.fromEntries(fields);
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (!value || typeof value !== "object" || ArrayBuffer.isView(value)) return true;
  for (const key in value) {
    if (!key.isWellFormed() || !isWellFormed(Reflect.get(value, key))) return false;
  }
  return true;
}

/** Returns the item itself if it has this value already, and otherwise a copy that has it. */
function withField<T, K extends keyof T>(item: T, key: K, value: T[K]): T {
  return item[key] === value ? item : { ...item, [key]: value };
}
