// Reads a journal as it stood at one moment: its tags, and the turns that are asked for, without their large values.
import type { JournalPage } from "../storages/storage.js";
import { emptyTurn } from "../turns/facts.js";
import { addEntry, checkFormat, type FactsEntry, parseEntry, type StoredTurn } from "./entries.js";
import { type Format2Entry, inFormat3 } from "./format-2.js";
import { type Journal, parseStored, readEach, StaleRead } from "./journal.js";
import { LARGE_COUNT_TAGS, POSITION_TAGS, TURN_TAGS } from "./tags.js";

/** A journal at one moment. Its methods throw a `StaleRead` if a later read does not match that moment. */
export interface JournalReader {
  /** Unset if the chat does not exist. */
  head: JournalPage | undefined;
  /** How many turns there are, on all branches. It is the number of the latest. */
  count: number;
  largeCount: number;
  /** Resolves with the number of each tag. Those that the reader was opened with cost no further read. */
  find(tags: string[]): Promise<(number | undefined)[]>;
  /** Resolves with the turns from `first` to `last`, and the characters of their entries. */
  readTurns(first: number, last: number): Promise<{ turns: StoredTurn[]; size: number }>;
}

const HEAD_TAGS = [
  TURN_TAGS.latest,
  POSITION_TAGS.latestTurn,
  LARGE_COUNT_TAGS.beforeLatestTurn,
  LARGE_COUNT_TAGS.all,
];

/** Returns the tags that say where a turn begins: its position, and how many large values come before that. */
export function startTags(turn: number): [position: string, largeCount: string] {
  return [POSITION_TAGS.turn(turn), LARGE_COUNT_TAGS.beforeTurn(turn)];
}

/** Opens a reader with one read, which also looks up `tags`. */
export async function openReader(journal: Journal, tags: string[]): Promise<JournalReader> {
  const { key } = journal;
  const asked = [...HEAD_TAGS, ...tags];
  const head = await journal.read(0, 1, asked);
  if (head) checkFormat(key, parseStored<{ format: unknown }>(key, head.entries[0]).format);
  const [count = 0, latestPosition, largeBeforeLatest, largeCount = 0] = head?.tags ?? [];
  const numbers = new Map(asked.map((tag, index) => [tag, head?.tags[index]]));
  setStart(1, 1, 0);
  setStart(count, latestPosition, largeBeforeLatest);
  setStart(count + 1, head?.length, largeCount);

  function setStart(turn: number, position: number | undefined, largeBefore: number | undefined): void {
    const [positionTag, largeTag] = startTags(turn);
    numbers.set(positionTag, position);
    numbers.set(largeTag, largeBefore);
  }

  /** Entries never change, so any read of the same incarnation that reaches as far as the first agrees with it. */
  async function read(from: number, to: number, wanted: string[] = []): Promise<JournalPage> {
    const page = await journal.read(from, to, wanted);
    if (!page || page.incarnation !== head?.incarnation || page.length < head.length) throw new StaleRead();
    return page;
  }

  async function find(wanted: string[]) {
    const unknown = wanted.filter((tag) => !numbers.has(tag));
    if (head && unknown.length > 0) {
      const page = await read(0, 0, unknown);
      for (const [index, tag] of unknown.entries()) numbers.set(tag, page.tags[index]);
    }
    return wanted.map((tag) => numbers.get(tag));
  }

  /** Reads the entries of these turns, in ranges that go around their large values. */
  async function readTexts(first: number, last: number): Promise<string[]> {
    const [from, firstLarge = 0, to, endLarge = 0] = await find([
      ...startTags(first),
      ...startTags(last + 1),
    ]);
    if (from === undefined || to === undefined)
      throw new Error(`The chat at ${key} has lost some of its turns.`);
    const largeTags = Array.from({ length: endLarge - firstLarge }, (_, at) =>
      POSITION_TAGS.large(firstLarge + at),
    );
    const ranges = rangesAround(from, to, (await find(largeTags)) as number[]);
    const pages = await readEach(ranges, (range) => read(...range));
    return pages.flatMap(({ entries }) => entries);
  }

  function parseAll(texts: string[]) {
    return texts.map((text) => parseEntry<FactsEntry | Format2Entry>(key, text));
  }

  async function readTurns(first: number, last: number) {
    const texts = await readTexts(first, last);
    const entries = await inFormat3(parseAll(texts), async (turn) => parseAll(await readTexts(turn, turn)));
    return { turns: toTurns(entries), size: texts.reduce((sum, text) => sum + text.length, 0) };
  }

  return { head, count, largeCount, find, readTurns };
}

/** Returns the ranges that cover the positions from `from` up to `to`, apart from those in `skipped`. */
function rangesAround(from: number, to: number, skipped: number[]): [from: number, to: number][] {
  const ranges: [number, number][] = [];
  let start = from;
  for (const end of [...skipped, to]) {
    if (end > start) ranges.push([start, end]);
    start = end + 1;
  }
  return ranges;
}

/** This adds to the turn and does not spread it: V8 is several times slower at adding fields to a spread copy. */
function emptyStoredTurn(number: number): StoredTurn {
  return Object.assign(emptyTurn(number), { shared: [] });
}

function toTurns(entries: FactsEntry[]): StoredTurn[] {
  const turns: StoredTurn[] = [];
  for (const entry of entries) {
    if (turns.at(-1)?.number !== entry.turn) turns.push(emptyStoredTurn(entry.turn));
    addEntry(turns.at(-1) as StoredTurn, entry);
  }
  return turns;
}
