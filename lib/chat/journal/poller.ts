// Reads a run that another instance owns from the journal, as it grows.
import type { JournalVersion } from "../storages/storage.js";
import { addFacts, copyTurn } from "../turns/facts.js";
import { type Line, STOPPED } from "../turns/turn-lines.js";
import { addEntry, parseEntry, type StoredTurn } from "./entries.js";
import { END } from "./journal.js";
import { largeLoader } from "./large-loader.js";
import { endAsLost, isLost } from "./lost.js";
import type { Snapshot } from "./snapshot.js";

/** One read may be stale, so a chat counts as deleted only after this many in a row have not found it. */
const MOST_MISSES = 3;

/** Reads on from a snapshot, up to the end of the latest turn's current run. */
export interface Poller {
  /** The turn as far as it has been read. */
  readonly turn: StoredTurn;
  /** Reads once, and resolves with the lines that no earlier call has given, with their large values. */
  poll(): Promise<Line[]>;
}

/** Returns a poller for a snapshot whose latest turn is running. */
export function createPoller({ journal, version, latest }: Snapshot): Poller {
  const first = latest as StoredTurn;
  const turn: StoredTurn = { ...copyTurn(first), shared: [...first.shared] };
  const { incarnation } = version as JournalVersion;
  const loader = largeLoader(journal, incarnation);
  let { length } = version as JournalVersion;
  let givenLines = turn.lines.length;
  let misses = 0;

  async function poll(): Promise<Line[]> {
    if (!turn.end) await readEntries();
    const lines = await loader.load(turn.lines.slice(givenLines));
    givenLines += lines.length;
    return lines;
  }

  async function readEntries(): Promise<void> {
    const page = await journal.read(length, END);
    if (page?.incarnation !== incarnation) {
      misses++;
      if (misses === MOST_MISSES) endAsDeleted();
      return;
    }
    misses = 0;
    for (const text of page.entries) {
      const entry = parseEntry(journal.key, text);
      if ("adds" in entry) addEntry(turn, entry);
      else loader.add(entry);
      length++;
      if (turn.end) return;
    }
    if (page.length === length && isLost(turn, page.ageMs))
      await endAsLost(journal, { incarnation, length }, turn);
  }

  function endAsDeleted(): void {
    addFacts(turn, [
      { type: "sent", lines: [[STOPPED]] },
      { type: "end", status: "cancelled" },
    ]);
  }

  return { turn, poll };
}
