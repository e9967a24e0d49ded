// Reads the large values that placeholders stand for.
import { setTimeout as sleep } from "node:timers/promises";
import type { JournalPage } from "../storages/storage.js";
import { type LargeEntry, parseEntry } from "./entries.js";
import { type Journal, readEach, StaleRead } from "./journal.js";
import { digestsIn, type LargeValues, withoutPlaceholders } from "./placeholders.js";
import { POSITION_TAGS } from "./tags.js";

/** How long to wait before each repeat of a read that a replica may have answered from an old copy. */
const REPEAT_AFTER_MS = [5, 50, 250];

/** Loads large values, each at most once. */
export interface LargeLoader {
  /** Resolves with plain data that has the real values in place of its placeholders. */
  load<T>(value: T): Promise<T>;
  /** Takes a value that has been read anyway. */
  add(entry: LargeEntry): void;
}

/** Returns a loader for this incarnation of a journal. */
export function largeLoader(journal: Journal, incarnation: string | undefined): LargeLoader {
  const loaded: LargeValues = new Map();

  async function load<T>(value: T): Promise<T> {
    let wanted = [...digestsIn(value)];
    if (wanted.length === 0) return value;
    while (wanted.length > 0) {
      await fetchAll(wanted.filter((digest) => !loaded.has(digest)));
      // A large value may have the placeholders of others inside.
      wanted = [...digestsIn(wanted.map((digest) => loaded.get(digest)))];
    }
    return withoutPlaceholders(value, loaded);
  }

  async function fetchAll(digests: string[]): Promise<void> {
    if (digests.length === 0) return;
    const tags = digests.map(POSITION_TAGS.largeWithDigest);
    const index = await readWhole(0, 0, tags);
    await readEach(index.tags as number[], async (position) => {
      const { entries } = await readWhole(position, position + 1, []);
      add(parseEntry<LargeEntry>(journal.key, entries[0]));
    });
  }

  async function readWhole(from: number, to: number, tags: string[]): Promise<JournalPage> {
    const isWhole = (page: JournalPage) =>
      page.incarnation === incarnation && page.length >= to && !page.tags.includes(undefined);
    let page = await journal.read(from, to, tags);
    for (const delayMs of REPEAT_AFTER_MS) {
      if (page && isWhole(page)) break;
      await sleep(delayMs);
      page = await journal.read(from, to, tags);
    }
    if (!page || page.incarnation !== incarnation) throw new StaleRead();
    if (!isWhole(page)) throw new Error(`The chat at ${journal.key} has lost a file or another large value.`);
    return page;
  }

  function add({ digest, value }: LargeEntry): void {
    loaded.set(digest, value);
  }

  return { load, add };
}
