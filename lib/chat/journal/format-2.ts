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
  let convert: ReturnType<typeof turnConverter> | undefined;
  for (const entry of entries) {
    if (entry.format !== undefined) {
      converted.push(entry);
      continue;
    }
    if (!convert || entry.turn !== converted.at(-1)?.turn) {
      const baseEntries = entry.base ? await readTurn(entry.base) : [];
      convert = turnConverter(baseEntries as Format2Entry[], entry.base === entry.turn - 1);
    }
    converted.push(convert(entry));
  }
  return converted;
}

/**
 * Returns the function that converts a turn's entries, in order.
 *
 * A turn that left its base's pause was written together with the base's last entry, and its writer did not count the
 * shared values of that entry. Whoever read the turn again, to go on from its own pause, did count them.
 */
function turnConverter(baseEntries: Format2Entry[], followsBase: boolean) {
  const wasLeft = followsBase && baseEntries.at(-1)?.facts[0]?.type === "left";
  const own: unknown[] = [];
  let base = sharedValuesOf(wasLeft ? baseEntries.slice(0, -1) : baseEntries);
  let isFirst = true;

  return ({ turn, leaseMs, facts, shared = [] }: Format2Entry): FactsEntry => {
    const entry = { format: CHAT_FORMAT, turn, leaseMs, adds: facts } as const;
    const wasReadAgain = wasLeft && (facts[0]?.type === "run" || facts[0]?.type === "left");
    const sharedFrom = base.length + own.length;
    for (const value of shared) own.push(value);
    if (!isFirst && !wasReadAgain) return { ...entry, sharedFrom, shared };
    if (wasReadAgain) base = sharedValuesOf(baseEntries);
    isFirst = false;
    return { ...entry, sharedFrom: 0, shared: [...base, ...own] };
  };
}

function sharedValuesOf(entries: Format2Entry[]): unknown[] {
  return entries.flatMap(({ shared = [] }) => shared);
}
