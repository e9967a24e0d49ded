/// <reference lib="es2024.string" />
import type { AgentInputItem } from "@openai/agents";

type Item = AgentInputItem;
type Part = { type: string; text?: string; refusal?: string };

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
  const ids = new Set<string | undefined>();
  const pair = callPairer();
  for (let start = 0, end = 1; start < items.length; start = end++) {
    // A group is reasoning with the output that follows it, or any other item alone.
    while (isReasoning(items[start]) && isReasoning(items[end])) end++;
    const next = end - start;
    while (isReasoning(items[start]) && isOutput(items[end])) end++;
    const group = items.slice(start, end).map((item) => mend(wellFormed(item), ids));
    if (group.every((item) => !item || isReasoning(item))) continue;
    // OpenAI refuses the id of reasoning without its follower's, and the other way round. Output that stands
    // alone may have lost its reasoning to a handoff's filter or an import, and does as well without an id.
    const [first, follower] = [group[0], group[next]];
    const tied = first?.id && !ids.has(first.id) && follower && !("role" in follower && !follower.id);
    const keepsIds = tied && !ids.has(follower.id);
    for (const item of group) {
      if (!item) continue;
      cleaned.push(...pair(ids.has(item.id) || (!keepsIds && idIsOptional(item)) ? withoutId(item) : item));
      if (item.id !== undefined) ids.add(item.id);
    }
  }
  return cleaned;
}

const idIsOptional = (item: Item) =>
  "role" in item ? item.role === "assistant" : isReasoning(item) || item.type === "function_call";

const isReasoning = (item?: Item) => item?.type === "reasoning";

/** Whether the item is something other than reasoning that a model makes. */
const isOutput = (item?: Item) =>
  item !== undefined && ("role" in item ? item.role === "assistant" : /(_call|^program)$/.test(item.type));

function withoutId(item: Item): Item {
  if (item.id === undefined) return item;
  const { id: _id, ...rest } = item;
  return rest as Item;
}

/**
 * Gives a call whose id an earlier call has, and its result, a suffix: the SDK would merge the two calls.
 * A result whose call a filter has removed gives nothing.
 */
function callPairer(): (item: Item) => Item[] {
  const uses = new Map<string, number>();
  const unanswered = new Map<string, string[]>();
  return (item) => {
    if (!("callId" in item && typeof item.callId === "string")) return [item];
    const given = item.callId;
    if (!CALL.test(item.type)) {
      const callId = RESULT.test(item.type) ? unanswered.get(given)?.shift() : given;
      return callId === undefined ? [] : [change(item, "callId", callId)];
    }
    let [callId, count] = [given, uses.get(given) ?? 1];
    while (uses.has(callId)) callId = `${given}_${++count}`;
    uses.set(callId, 1).set(given, count);
    unanswered.set(given, [...(unanswered.get(given) ?? []), callId]);
    return [change(item, "callId", callId)];
  };
}

/** Mends one item by itself. An empty message gives undefined, as does a hosted call that is a repeat. */
function mend(item: Item, earlierIds: Set<string | undefined>): Item | undefined {
  if (item.type === "hosted_tool_call" && earlierIds.has(item.id)) return undefined;
  if ("role" in item) {
    const content = withoutBlanks(item.content);
    return content ? change(item, "content", content) : undefined;
  }
  if (item.type !== "function_call" && item.type !== "function_call_result") return item;
  const named = change(item, "name", item.name.replace(/[^\w-]|^$/g, "_"));
  if (named.type === "function_call") return change(named, "arguments", soundArguments(named.arguments));
  return change(named, "output", withoutBlanks(named.output) ?? { type: "text", text: NO_OUTPUT });
}

/** Returns text, a part or a list of parts without what is blank, or undefined if nothing is left. */
function withoutBlanks<T extends string | Part | Part[]>(content: T): T | undefined {
  if (Array.isArray(content)) {
    const parts = content.filter(withoutBlanks);
    return parts.length === 0 ? undefined : parts.length === content.length ? content : (parts as T);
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
  return Object.fromEntries(Object.entries(value as object).map((field) => field.map(wellFormed)));
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (!value || typeof value !== "object" || ArrayBuffer.isView(value)) return true;
  for (const key in value) if (!key.isWellFormed() || !isWellFormed(Reflect.get(value, key))) return false;
  return true;
}

const change = <T, K extends keyof T>(item: T, key: K, value: T[K]): T =>
  item[key] === value ? item : { ...item, [key]: value };
