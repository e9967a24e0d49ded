// A large value, such as a file, has an entry of its own, which is read only by a call that needs it. Everywhere else
// a placeholder stands for it: a short text with the value's digest and size.
import { randomUUID } from "node:crypto";
import { hasFields, mapFields, splitAtBase64 } from "./plain-data.js";
import { digest } from "./tags.js";

/** From this many characters on, a value is large. */
const LARGE = 16_384;

/** Every placeholder in memory has this. It is never stored or sent, so nobody's text can pass for a placeholder. */
export const MARK = randomUUID();

const PLACEHOLDER = new RegExp(`<${MARK}:(\\w+):(\\d+)>`, "g");

/** Large values by their digests. One may have the placeholders of others inside. */
export type LargeValues = Map<string, unknown>;

/**
 * Returns a value with a placeholder for each large text in it, and adds what those stand for to `large`.
 * A tool's `output` may be large for its many small fields, and is then replaced as a whole.
 */
export function withPlaceholders<T>(value: T, large: LargeValues = new Map()): T {
  function replaceIfLarge(candidate: unknown): unknown {
    if (measure(candidate, lengthAsItIs) < LARGE) return candidate;
    const name = digest(candidate, 40);
    large.set(name, candidate);
    return `<${MARK}:${name}:${sizeOf(candidate)}>`;
  }

  function visit(field: unknown, key?: string): unknown {
    if (typeof field === "string") {
      if (field.length < LARGE) return field;
      return replaceIfLarge(splitAtBase64(field).map(replaceIfLarge).join(""));
    }
    if (!hasFields(field)) return field;
    const visited = mapFields(field, visit);
    return key === "output" ? replaceIfLarge(visited) : visited;
  }

  return visit(value) as T;
}

/** Returns the digests of the placeholders in a value. */
export function digestsIn(value: unknown, found = new Set<string>()): Set<string> {
  if (typeof value === "string") {
    for (const [, name] of placeholdersIn(value)) found.add(name as string);
  } else if (hasFields(value)) {
    for (const field of Object.values(value)) digestsIn(field, found);
  }
  return found;
}

/** Returns a value with each placeholder replaced by what it stands for. `large` must have all of those. */
export function withoutPlaceholders<T>(value: T, large: LargeValues): T {
  function visit(field: unknown): unknown {
    if (hasFields(field)) return mapFields(field, visit);
    if (typeof field !== "string") return field;
    const [first] = placeholdersIn(field);
    if (!first) return field;
    if (first[0] === field) return visit(large.get(first[1] as string));
    return field.replace(PLACEHOLDER, (_, name) => asText(visit(large.get(name))));
  }

  return visit(value) as T;
}

/** Returns about how many characters a value has as JSON, with what its placeholders stand for. */
export function sizeOf(value: unknown): number {
  return measure(value, lengthOnceLoaded);
}

/** An output that has been quoted in a note is part of that note's text. */
function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function measure(value: unknown, lengthOf: (text: string) => number): number {
  if (typeof value === "string") return lengthOf(value);
  if (!hasFields(value)) return 1;
  const isList = Array.isArray(value);
  let size = 2;
  for (const key in value) size += (isList ? 1 : key.length + 4) + measure(value[key], lengthOf);
  return size;
}

function lengthAsItIs(text: string): number {
  return text.length;
}

function lengthOnceLoaded(text: string): number {
  let { length } = text;
  for (const [placeholder, , size] of placeholdersIn(text)) length += Number(size) - placeholder.length;
  return length;
}

function placeholdersIn(text: string): RegExpExecArray[] {
  return text.includes(MARK) ? [...text.matchAll(PLACEHOLDER)] : [];
}
