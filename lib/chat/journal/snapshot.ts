// A chat as it stood at one moment. It reads only the turns that are asked for, and those at most once.
import type { JournalVersion } from "../storages/storage.js";
import type { Turn } from "../turns/facts.js";
import type { StoredTurn } from "./entries.js";
import type { Journal } from "./journal.js";
import { type JournalReader, openReader, startTags } from "./journal-reader.js";
import { largeLoader } from "./large-loader.js";
import { sizeOf } from "./placeholders.js";
import { TURN_TAGS } from "./tags.js";
import type { CachedChat, TurnCache } from "./turn-cache.js";

/** The most turns that `newestFirst` reads at first. Each further read takes twice as many as the one before. */
const LARGEST_FIRST_PAGE = 256;

/**
 * A chat at one moment. Its turns have placeholders for their large values, and must not be changed.
 * Its methods throw a `StaleRead` if a later read does not match that moment.
 */
export interface Snapshot extends Pick<JournalReader, "count" | "largeCount" | "find"> {
  journal: Journal;
  /** Unset if the chat does not exist. */
  version: JournalVersion | undefined;
  /** The milliseconds since the last append. */
  ageMs: number;
  latest: StoredTurn | undefined;
  /** Resolves with the turn of this number. There is none for 0. */
  turn(number: number | undefined): Promise<StoredTurn | undefined>;
  /** Resolves with the turns from `first` to `last`, on all branches. */
  range(first: number, last: number): Promise<StoredTurn[]>;
  /** Resolves with the newest `limit` turns that pass `counts`, of the branch that ends on turn `last`, oldest first. */
  branch(last: number, limit: number, counts?: (turn: Turn) => boolean): Promise<StoredTurn[]>;
  /**
   * Yields the turns of the branch that ends on turn `last`. It reads them in pages, for a caller that may stop early.
   * @param expected how many turns the caller is likely to take, at least 1.
   */
  newestFirst(last: number, expected: number): AsyncIterable<StoredTurn>;
  /** Resolves with plain data that has the real values in place of its placeholders. It reads only those. */
  load<T>(value: T): Promise<T>;
  /** Returns about how many characters of JSON `load` would give. It reads nothing. */
  sizeOf(value: unknown): number;
}

/** Opens a snapshot, with the chat's latest turn. @param tags are looked up in its first read. */
export async function openSnapshot(
  journal: Journal,
  cache: TurnCache,
  tags: string[] = [],
): Promise<Snapshot> {
  const cached = cache.get(journal.key);
  const reader = await openReader(journal, [...tags, ...tagsToCheck(cached)]);
  const { head, count, largeCount, find } = reader;
  const latest = count > 0 ? (await reader.readTurns(count, count)).turns[0] : undefined;
  const earlier = await checkCached(cached, reader, latest);
  if (earlier !== cached) cache.delete(journal.key);

  function known(number: number): StoredTurn | undefined {
    return number === count ? latest : earlier.turns.get(number);
  }

  /** Reads turn `last`, and up to `limit - 1` turns before it that are not known yet. */
  async function readBackFrom(last: number, limit: number): Promise<StoredTurn> {
    let first = last;
    while (first > Math.max(last - limit + 1, 1) && !known(first - 1)) first--;
    const { turns, size } = await reader.readTurns(first, last);
    cache.add(journal.key, earlier, turns, size);
    return turns.at(-1) as StoredTurn;
  }

  async function turn(number: number | undefined) {
    if (!number || number > count) return undefined;
    return known(number) ?? readBackFrom(number, 1);
  }

  async function range(first: number, last: number) {
    const found: StoredTurn[] = [];
    for (let next = last; next >= first; next--)
      found.push(known(next) ?? (await readBackFrom(next, next - first + 1)));
    return found.reverse();
  }

  async function branch(last: number, limit: number, counts: (turn: Turn) => boolean = () => true) {
    const found: StoredTurn[] = [];
    for (let next = last; next > 0 && found.length < limit; ) {
      // Unless the chat has branches, the turns before this one in the journal are the ones that it follows.
      const each = known(next) ?? (await readBackFrom(next, limit - found.length));
      if (counts(each)) found.push(each);
      next = each.parent;
    }
    return found.reverse();
  }

  async function* newestFirst(last: number, expected: number) {
    let next = last;
    for (let pageSize = Math.min(expected, LARGEST_FIRST_PAGE); next > 0; pageSize *= 2) {
      const page = await branch(next, pageSize);
      next = (page[0] as StoredTurn).parent;
      yield* page.reverse();
    }
  }

  return {
    journal,
    version: head && { incarnation: head.incarnation, length: head.length },
    ageMs: head?.ageMs ?? 0,
    count,
    largeCount,
    latest,
    find,
    turn,
    range,
    branch,
    newestFirst,
    load: largeLoader(journal, head?.incarnation).load,
    sizeOf,
  };
}

/** The first says whether the cached turns still hold. The others say where the next turn to read begins. */
function tagsToCheck(cached: CachedChat | undefined): string[] {
  return cached ? [TURN_TAGS.withId(cached.laterTurn.id), ...startTags(cached.laterTurn.number)] : [];
}

/** Resolves with the cached turns if they still hold, and otherwise with none. Any turn before `latest` may be added. */
async function checkCached(
  cached: CachedChat | undefined,
  { find }: JournalReader,
  latest: StoredTurn | undefined,
): Promise<CachedChat> {
  const laterTurn = { id: latest?.id ?? "", number: latest?.number ?? 0 };
  const empty = { laterTurn, turns: new Map(), size: 0 };
  if (!cached) return empty;
  const [number] = await find([TURN_TAGS.withId(cached.laterTurn.id)]);
  if (number !== cached.laterTurn.number) return empty;
  if (laterTurn.number > number) cached.laterTurn = laterTurn;
  return cached;
}
