import { maskedError } from "../../records/to-record.js";
import type { JournalVersion } from "../storages/storage.js";
import type { Fact } from "../turns/facts.js";
import { encodeEntry, type StoredTurn } from "./entries.js";
import type { Journal } from "./journal.js";

/** Returns whether a turn's owner has been silent for its whole lease. @param ageMs the time since the last append. */
export function isLost(turn: StoredTurn, ageMs: number): boolean {
  return !turn.end && ageMs >= (turn.leaseMs ?? 0);
}

/**
 * Ends a turn whose lease has run out. Whoever finds one does this, so that all agree on it and the owner can write
 * no more. It does nothing if the journal has grown meanwhile.
 */
export async function endAsLost(journal: Journal, version: JournalVersion, turn: StoredTurn): Promise<void> {
  const facts: Fact[] = [
    { type: "sent", lines: [[maskedError("run_lost")]] },
    { type: "end", status: "failed" },
  ];
  await journal.append(version, [encodeEntry({ turn: turn.number, facts })]);
}
