// Adds facts to a journal, with their large values and the tags that lead to both.
import type { JournalVersion } from "../storages/storage.js";
import type { Fact, TurnStart } from "../turns/facts.js";
import { type Entry, encodeEntry, encodeLarge } from "./entries.js";
import type { Journal } from "./journal.js";
import { startTags } from "./journal-reader.js";
import type { LargeValues } from "./placeholders.js";
import { indexOf, type SharedIndex } from "./shared-values.js";
import type { Snapshot } from "./snapshot.js";
import { LARGE_COUNT_TAGS, POSITION_TAGS, type Tag, TURN_TAGS } from "./tags.js";

/** Facts to add to the latest turn, or to a new one if the first of them begins a turn. */
export interface Addition extends Omit<Entry, "turn"> {
  /** Tags that lead to the turn, besides those of its id and its message. */
  tags?: string[];
}

/** The end of a journal, as a writer knows it. */
export interface JournalEnd {
  version: JournalVersion;
  /** How many large values the journal has. */
  largeCount: number;
}

/** What the writer of an append needs to go on with its last turn. */
export interface Appended extends JournalEnd {
  index: SharedIndex;
}

/** The entries and tags of one append. */
export interface Batch {
  entries: string[];
  tags: Tag[];
  /** How many large values the journal has after it. */
  largeCount: number;
}

/** Appends one entry for each addition, all or none. Resolves with `undefined` if the chat has changed since the snapshot. */
export async function appendTo(
  chat: Pick<Snapshot, "journal" | "version" | "count" | "largeCount" | "latest">,
  additions: Addition[],
): Promise<Appended | undefined> {
  const { journal, version } = chat;
  const large: LargeValues = new Map();
  let turn = chat.count;
  let index: SharedIndex | undefined;
  const encoded = additions.map(({ facts, leaseMs, tags = [] }) => {
    const start = startIn(facts);
    if (start) turn++;
    index = start ? indexOf([]) : (index ?? indexOf(chat.latest?.shared ?? []));
    return { turn, start, tags, text: encodeEntry({ turn, leaseMs, facts }, index, large) };
  });

  // A new journal begins with the entry that names its format.
  const length = version?.length ?? 1;
  const batch = batchOfLarge(await notYetStored(journal, version, large), length, chat.largeCount);
  for (const { turn, start, tags, text } of encoded) {
    if (start) {
      batch.tags.push(...tagsOfNewTurn(turn, start, length + batch.entries.length, batch.largeCount));
    }
    for (const tag of tags) batch.tags.push([tag, turn]);
    batch.entries.push(text);
  }

  // A storage takes each tag once in an append, so only its last number is passed.
  const next = await journal.append(version, batch.entries, [...new Map(batch.tags)]);
  return next && { version: next, largeCount: batch.largeCount, index: index as SharedIndex };
}

/** Resolves with those of the large values that this incarnation of the journal does not have yet. */
export async function notYetStored(
  journal: Journal,
  version: JournalVersion | undefined,
  large: LargeValues,
): Promise<LargeValues> {
  if (!version || large.size === 0) return large;
  const page = await journal.read(0, 0, [...large.keys()].map(POSITION_TAGS.largeWithDigest));
  if (page?.incarnation !== version.incarnation) return large;
  return new Map([...large].filter((_, at) => page.tags[at] === undefined));
}

/** Begins a batch with large values, for a journal that has `length` entries and `largeCount` large values. */
export function batchOfLarge(large: LargeValues, length: number, largeCount: number): Batch {
  const batch: Batch = { entries: [], tags: [], largeCount };
  for (const [digest, value] of large) {
    const position = length + batch.entries.length;
    batch.entries.push(encodeLarge(digest, value));
    batch.tags.push([POSITION_TAGS.large(batch.largeCount), position]);
    batch.tags.push([POSITION_TAGS.largeWithDigest(digest), position]);
    batch.largeCount++;
  }
  if (large.size > 0) batch.tags.push([LARGE_COUNT_TAGS.all, batch.largeCount]);
  return batch;
}

function startIn([first]: Fact[]): TurnStart | undefined {
  return first?.type === "turn" ? first : undefined;
}

function tagsOfNewTurn(
  turn: number,
  { id, message, parent }: TurnStart,
  position: number,
  largeCount: number,
): Tag[] {
  const [positionTag, largeTag] = startTags(turn);
  const tags: Tag[] = [
    [positionTag, position],
    [TURN_TAGS.withId(id), turn],
    [message ? TURN_TAGS.withMessage(message.id) : TURN_TAGS.appendedAfter(parent), turn],
    [TURN_TAGS.latest, turn],
    [POSITION_TAGS.latestTurn, position],
  ];
  if (largeCount > 0) tags.push([largeTag, largeCount], [LARGE_COUNT_TAGS.beforeLatestTurn, largeCount]);
  return tags;
}
