// The entries of chat format 3, to and from their text. An entry has either facts of one turn, or one large value.
import { randomUUID } from "node:crypto";
import { addFacts, type Fact, type Turn } from "../turns/facts.js";
import { CHAT_FORMAT, parseStored } from "./journal.js";
import { type LargeValues, MARK, withPlaceholders } from "./placeholders.js";
import { indexOf, type SharedIndex, withoutReferences, withReferences } from "./shared-values.js";

/** Facts of one turn that are saved together. */
export interface Entry {
  turn: number;
  /** The run is lost if the journal gets no further entry for this long. Unset once it has ended. */
  leaseMs?: number | undefined;
  facts: Fact[];
}

/** An {@link Entry} as it is stored. */
export interface FactsEntry extends Omit<Entry, "facts"> {
  format: typeof CHAT_FORMAT;
  /** The facts, with references. Format 2 has another name for them, so that its readers fail and do not misread. */
  adds: Fact[];
  /** The shared values that this entry is the first to have. */
  shared?: unknown[];
  /** The number of the first of those. It is stated, so that no other entry can shift what a reference means. */
  sharedFrom?: number;
}

/** A large value as it is stored. */
export interface LargeEntry {
  format: typeof CHAT_FORMAT;
  digest: string;
  value: unknown;
}

/** A turn as it was read, with what a writer needs to add to it. It has placeholders for its large values. */
export interface StoredTurn extends Turn {
  shared: unknown[];
  /** That of its latest entry. */
  leaseMs?: number | undefined;
}

/** Returns an entry's text. Its new shared values are added to `index`, and its large values to `large`. */
export function encodeEntry(
  { turn, leaseMs, facts }: Entry,
  index: SharedIndex = indexOf([]),
  large: LargeValues = new Map(),
): string {
  const light = withPlaceholders(facts, large);
  const sharedFrom = index.count;
  const { json, added } = withReferences(light, index);
  const fields = [`"format":${CHAT_FORMAT}`, `"turn":${turn}`];
  if (leaseMs !== undefined) fields.push(`"leaseMs":${leaseMs}`);
  fields.push(`"adds":${json}`);
  if (added.length > 0) fields.push(`"sharedFrom":${sharedFrom}`, `"shared":[${added.join()}]`);
  return withOwnMark(`{${fields.join()}}`);
}

/** Returns the text of a large value's entry. */
export function encodeLarge(digest: string, value: unknown): string {
  const entry: LargeEntry = { format: CHAT_FORMAT, digest, value };
  return withOwnMark(JSON.stringify(entry));
}

/** Parses an entry of the journal with this key. */
export function parseEntry<T = FactsEntry | LargeEntry>(key: string, text: string | undefined): T {
  const entry = parseStored<T & { format?: number; mark?: string }>(key, text);
  if (entry.format !== undefined) checkFormat(key, entry.format);
  if (entry.mark === undefined) return entry;
  return parseStored<T>(key, (text as string).replaceAll(entry.mark, MARK));
}

/** @throws unless this release can read a journal, or an entry, of this format. */
export function checkFormat(key: string, format: unknown): void {
  if (format === 2 || format === CHAT_FORMAT) return;
  const found = `The chat at ${key} is in format ${JSON.stringify(format)}.`;
  throw new Error(`${found} This release reads formats 1 to ${CHAT_FORMAT}.`);
}

/** Adds an entry to its turn, in place. */
export function addEntry(turn: StoredTurn, { leaseMs, adds, shared = [], sharedFrom = 0 }: FactsEntry): void {
  for (const [offset, value] of shared.entries()) turn.shared[sharedFrom + offset] = value;
  turn.leaseMs = leaseMs;
  addFacts(turn, withoutReferences(adds, turn.shared));
}

/** An entry's placeholders get a new random mark, which the entry names. No text in the entry can have known it. */
function withOwnMark(json: string): string {
  if (!json.includes(MARK)) return json;
  const mark = randomUUID();
  return `${json.slice(0, -1).replaceAll(MARK, mark)},"mark":"${mark}"}`;
}
