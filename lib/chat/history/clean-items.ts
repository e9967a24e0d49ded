import type { AgentInputItem } from "@openai/agents";

type Item = AgentInputItem;
type ContentPart = { type: string; text?: string; refusal?: string };

const NO_OUTPUT = "The tool ran and gave no output.";
const CALL = /^(function|computer|shell|apply_patch)_call$/;
const RESULT = /_call_(result|output)$/;
const VISIBLE_CHARACTER = /[^\s\p{Cc}]/u;
/** Providers refuse these characters in a tool's name, and an empty name. */
const BAD_IN_NAME = /[^\w-]|^$/g;

/**
 * Mends what providers refuse in a history: blank text, half a surrogate pair, a call's broken arguments or
 * name, repeated ids, and an item that has lost its partner. Any other item is returned as it is. An item is
 * mended in the same way whatever later steps add, so that a provider's prompt cache holds.
 */
export function cleanItems(items: AgentInputItem[]): AgentInputItem[] {
  const cleaned: Item[] = [];
  const usedIds = new Set<string | undefined>();
  const withOwnCallId = callRenamer();

  function add(item: Item, keepsId: boolean): void {
    const losesId = usedIds.has(item.id) || (!keepsId && isIdOptional(item));
    const renamed = withOwnCallId(losesId ? withoutId(item) : item);
    if (renamed) cleaned.push(renamed);
    if (item.id !== undefined) usedIds.add(item.id);
  }

  for (const group of groupByReasoning(items)) {
    const mended = group.map((item) => mend(wellFormed(item), usedIds));
    const hasOnlyReasoning = mended.every((item) => !item || isReasoning(item));
    if (hasOnlyReasoning) continue;
    const reasoningCount = group.findIndex((item) => !isReasoning(item));
    const keepsIds = reasoningCount > 0 && canKeepIds(mended[0], mended[reasoningCount], usedIds);
    for (const item of mended) {
      if (item) add(item, keepsIds);
    }
  }
  return cleaned;
}

/** Splits items into groups. A group is reasoning with the output that follows it, or any other item alone. */
function groupByReasoning(items: Item[]): Item[][] {
  const groups: Item[][] = [];
  let group: Item[] = [];
  for (const item of items) {
    if (belongsTo(group, item)) {
      group.push(item);
    } else {
      group = [item];
      groups.push(group);
    }
  }
  return groups;
}

function belongsTo(group: Item[], item: Item): boolean {
  if (isReasoning(item)) return isReasoning(group.at(-1));
  return isReasoning(group[0]) && isOutput(item);
}

/**
 * OpenAI takes the ids of reasoning and of the item after it only together. Output that stands alone may
 * have lost its reasoning to a handoff's filter or an import, and does as well without an id.
 */
function canKeepIds(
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
  const named = withField(item, "name", item.name.replace(BAD_IN_NAME, "_"));
  if (named.type === "function_call") return withField(named, "arguments", mendArguments(named.arguments));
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
  const isBlank = text !== undefined && !VISIBLE_CHARACTER.test(text);
  return isBlank ? undefined : content;
}

/** Returns the JSON of a well-formed object, which is the only kind of arguments that every provider takes. */
function mendArguments(text: string): string {
  try {
    const parsed: unknown = JSON.parse(text);
    if (!parsed || typeof parsed !== "object" || Array.isArray(parsed)) return "{}";
    const mended = wellFormed(parsed);
    return mended === parsed ? text : JSON.stringify(mended);
  } catch {
    return "{}";
  }
}

/** Replaces every half of a surrogate pair. V8 does not scan a one-byte string for one, so a file's base64 costs no time. */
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
