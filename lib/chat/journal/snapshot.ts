// Reads a journal as it stood at one moment, and only the turns that are asked for.

import type { JournalVersion } from "../storages/storage.js";
import { addFacts, emptyTurn, type Fact, type Turn } from "../turns/facts.js";
import {
  type Entry,
  encodeEntry,
  indexOf,
  type PackedEntry,
  type SharedIndex,
  unpackFacts,
} from "./entries.js";
import { CHAT_FORMAT, type Journal, parseEntry, TAGS, type Tag } from "./journal.js";

/** A turn as it was read, with what a writer needs to add to it. */
export interface StoredTurn extends Turn {
  shared: unknown[];
  base?: number | undefined;
  leaseMs?: number | undefined;
}

/** A chat at one moment. */
export interface Snapshot {
  journal: Journal;
  /** Unset if the chat does not exist. */
  version: JournalVersion | undefined;
  ageMs: number;
  /** How many turns there are, on all branches. It is the number of the latest. */
  count: number;
  /** A later read has not matched the first, so turns are missing. The caller must begin again. */
  isStale: boolean;
  /** Resolves with the number of each tag. Those that the snapshot was opened with cost no further read. */
  find(tags: string[]): Promise<(number | undefined)[]>;
  turn(number: number | undefined): Promise<StoredTurn | undefined>;
  /** Resolves with the newest `limit` turns that pass `counts`, of the branch that ends on turn `last`, oldest first. */
  branch(last: number, limit: number, counts?: (turn: Turn) => boolean): Promise<StoredTurn[]>;
}

/** Opens a snapshot with one read, which also looks up `tags`. */
export async function openSnapshot(journal: Journal, tags: string[] = []): Promise<Snapshot> {
  const asked = [TAGS.latest, TAGS.latestStart, ...tags];
  const head = await journal.read(0, 1, asked);
  const { format } = head
    ? parseEntry<{ format: unknown }>(journal, head.entries[0] as string)
    : { format: CHAT_FORMAT };
  if (format !== CHAT_FORMAT) {
    const found = `The chat at ${journal.key} is in format ${JSON.stringify(format)}`;
    throw new Error(`${found}. This release reads formats 1 and ${CHAT_FORMAT}.`);
  }
  const [count = 0, latestStart] = head?.tags ?? [];
  const numbers = new Map(asked.map((tag, at) => [tag, head?.tags[at]]));
  numbers
    .set(TAGS.start(count), latestStart)
    .set(TAGS.start(count + 1), head?.length)
    .set(TAGS.start(1), 1);
  const turns = new Map<number, StoredTurn>();

  /** Entries never change, so any read of the same incarnation that reaches as far as the first agrees with it. */
  async function read(from: number, to: number, wanted: string[]) {
    const page = await journal.read(from, to, wanted);
    snapshot.isStale ||= page?.incarnation !== head?.incarnation || (page?.length ?? 0) < (head?.length ?? 0);
    return snapshot.isStale ? undefined : page;
  }

  async function find(wanted: string[]) {
    const unknown = head ? wanted.filter((tag) => !numbers.has(tag)) : [];
    const page = unknown.length > 0 ? await read(0, 0, unknown) : undefined;
    for (const [at, tag] of unknown.entries()) numbers.set(tag, page?.tags[at]);
    return wanted.map((tag) => numbers.get(tag));
  }

  async function load(first: number, last: number): Promise<void> {
    const [from = 0, to = 0] = await find([TAGS.start(first), TAGS.start(last + 1)]);
    for (const text of (await read(from, to, []))?.entries ?? []) {
      const entry = parseEntry<PackedEntry>(journal, text);
      let current = turns.get(entry.turn);
      if (entry.facts[0]?.type === "turn" || !current) {
        const shared = entry.base ? [...((await turn(entry.base))?.shared ?? [])] : [];
        if (snapshot.isStale) return;
        current = Object.assign(emptyTurn(entry.turn), { shared, base: entry.base });
        turns.set(entry.turn, current);
      }
      current.leaseMs = entry.leaseMs;
      addFacts(current, unpackFacts(entry, current.shared));
    }
  }

  async function turn(number: number | undefined) {
    if (number && !turns.has(number)) await load(number, number);
    return turns.get(number ?? 0);
  }

  async function branch(last: number, limit: number, counts: (turn: Turn) => boolean = () => true) {
    const found: StoredTurn[] = [];
    for (let next = last; next > 0 && found.length < limit; ) {
      // Unless the chat has branches, the turns before this one in the journal are the ones that it follows.
      if (!turns.has(next)) await load(Math.max(next - (limit - found.length) + 1, 1), next);
      const each = turns.get(next);
      if (each && counts(each)) found.push(each);
      next = each?.parent ?? 0;
    }
    return found.reverse();
  }

  const snapshot: Snapshot = {
    journal,
    version: head,
    ageMs: head?.ageMs ?? 0,
    count,
    isStale: false,
    find,
    turn,
    branch,
  };
  return snapshot;
}

/** Facts to add to the latest turn, or to a new one if the first of them begins a turn. */
export interface Addition extends Omit<Entry, "turn"> {
  /** Tags that lead to the turn, besides those of its id and its message. */
  tags?: string[];
}

/**
 * Appends one entry for each addition, all or none, unless the chat has changed since the snapshot.
 * @returns the new version, and the index of the last entry's turn.
 */
export async function appendTo(
  snapshot: Snapshot,
  additions: Addition[],
): Promise<{ version: JournalVersion; index: SharedIndex } | undefined> {
  const [entries, tags] = [[] as string[], [] as Tag[]];
  let [turn, index] = [snapshot.count, new Map() as SharedIndex];
  for (const { tags: named = [], ...entry } of additions) {
    const start = entry.facts[0]?.type === "turn" ? (entry.facts[0] as Fact & { type: "turn" }) : undefined;
    index = indexOf((await snapshot.turn(start ? entry.base : turn))?.shared ?? []);
    if (start) {
      const position = (snapshot.version?.length ?? 1) + entries.length;
      const found = start.message ? TAGS.message(start.message.id) : TAGS.appendedAfter(start.parent);
      turn++;
      tags.push([TAGS.start(turn), position], [TAGS.turn(start.id), turn], [found, turn]);
      tags.push([TAGS.latest, turn], [TAGS.latestStart, position]);
    }
    for (const tag of named) tags.push([tag, turn]);
    entries.push(encodeEntry({ turn, ...entry }, index));
  }
  if (snapshot.isStale) return undefined;
  const version = await snapshot.journal.append(snapshot.version, entries, [...new Map(tags)]);
  return version && { version, index };
}
