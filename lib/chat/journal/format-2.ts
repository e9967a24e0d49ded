// Reads the entries of chat format 2 as those of format 3. They stay in their journal as they are, and newer entries
// follow them. Format 2 did not state the numbers of a turn's shared values: a reader counted them.
import type { Fact } from "../turns/facts.js";
import type { FactsEntry } from "./entries.js";
import { CHAT_FORMAT } from "./journal.js";

/** An entry of format 2. */
export interface Format2Entry {
  format?: undefined;
  turn: number;
  leaseMs?: number;
  /** Only on a turn's first entry: the earlier turn whose shared values are counted before this turn's own. */
  base?: number;
  facts: Fact[];
  shared?: unknown[];
}

type AnyEntry = Format2Entry | FactsEntry;

/**
 * Returns the entries of whole turns, all in format 3.
 * @param readTurn resolves with the entries of an earlier turn.
 */
export async function inFormat3(
  entries: AnyEntry[],
  readTurn: (turn: number) => Promise<AnyEntry[]>,
): Promise<FactsEntry[]> {
  const converted: FactsEntry[] = [];
  let sharedCount = 0;
  for (const entry of entries) {
    if (entry.format !== undefined) {
      converted.push(entry);
      continue;
    }
    const { turn, leaseMs, base, facts, shared: own = [] } = entry;
    if (turn !== converted.at(-1)?.turn) sharedCount = 0;
    const inherited = base ? valuesCountedBy(turn, (await readTurn(base)) as Format2Entry[]) : [];
    const shared = [...inherited, ...own];
    converted.push({ format: CHAT_FORMAT, turn, leaseMs, adds: facts, sharedFrom: sharedCount, shared });
    sharedCount += shared.length;
  }
  return converted;
}

/**
 * Returns the shared values of a turn's base, as the turn's writer counted them. A turn that left its base's pause was
 * written in one append with the base's last entry, and its writer did not count the values of that entry.
 */
function valuesCountedBy(turn: number, baseEntries: Format2Entry[]): unknown[] {
  const isWrittenWithTurn = (entry: Format2Entry) =>
    entry.turn === turn - 1 && entry.facts[0]?.type === "left";
  return baseEntries.filter((entry) => !isWrittenWithTurn(entry)).flatMap(({ shared = [] }) => shared);
}
